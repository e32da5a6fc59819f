import { Counter, Gauge, Histogram, type Registry } from "prom-client";
import { withPort } from "../plan/address.ts";
import type { ProberSettings, ProbedResource } from "./prober.ts";

type ProbedTarget = ProbedResource["entries"][number];

const COUNTERS: [name: string, help: string, valueOf: (entry: ProbedTarget) => number | undefined][] = [
  [
    "cep_num_checked",
    "Probes sent.",
    ({ check, counts }) => check.probe && counts.totalSuccesses + counts.totalFailures,
  ],
  ["cep_num_check_successful", "Probes that succeeded.", ({ counts }) => counts.totalSuccesses],
  ["cep_num_check_failed", "Probes that failed.", ({ check, counts }) => check.probe && counts.totalFailures],
];

/**
 * Registers the probe metrics, and returns the callback that records a probe's duration. The counters are read from the
 * prober at each scrape, so no series outlives its host or its resource.
 */
export function registerMetrics(
  registry: Registry,
  listResources: () => ReadonlySet<ProbedResource>,
): ProberSettings["onProbe"] {
  const registers = [registry];
  for (const [name, help, valueOf] of COUNTERS) {
    new Counter({
      name,
      help,
      labelNames: ["name", "namespaces", "instance", "probe"],
      registers,
      collect(): void {
        this.reset();
        for (const { metadata, entries } of listResources()) {
          for (const entry of entries) {
            const instance = withPort(entry.target.host, entry.target.port.targetPort);
            const probe = entry.check.probe?.kind ?? "";
            const value = valueOf(entry);
            if (value !== undefined) {
              this.inc({ name: metadata.name, namespaces: metadata.namespace, instance, probe }, value);
            }
          }
        }
      },
    });
  }
  new Gauge({
    name: "cep_num_cpes",
    help: "ClusterEndpoints being served.",
    registers,
    collect(): void {
      this.set(listResources().size);
    },
  });
  const durations = new Histogram({
    name: "cep_check_duration_seconds",
    help: "How long one probe took.",
    labelNames: ["probe"],
    registers,
  });
  return (probe, seconds) => durations.observe({ probe }, seconds);
}
