import { createRequire } from "node:module";
import { Gauge, Histogram, type Registry } from "prom-client";
import type { RunPlaybook } from "../run/runner.ts";

/** Registers the metrics that operator-sdk's Ansible operator has, and wraps `run` so that it updates them. */
export function withRunMetrics(run: RunPlaybook, registry: Registry): RunPlaybook {
  const registers = [registry];
  const { version } = createRequire(import.meta.url)("kubactor/package.json") as { version: string };
  new Gauge({
    name: "ansible_operator_build_info",
    help: "The version of kubactor.",
    labelNames: ["commit", "version"],
    registers,
  }).set({ commit: "", version }, 1);
  const results = new Gauge({
    name: "ansible_operator_reconcile_result",
    help: "How many runs have succeeded and failed.",
    labelNames: ["GVK", "result"],
    registers,
  });
  const durations = new Histogram({
    name: "ansible_operator_reconciles",
    help: "How many seconds a run took, from its start to its end.",
    labelNames: ["GVK"],
    buckets: [1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600],
    registers,
  });

  return async (request) => {
    const { group, version: served, kind } = request.settings;
    const GVK = `${group}/${served}, Kind=${kind}`;
    const stop = durations.startTimer({ GVK });
    const result = await run(request);
    stop();
    results.inc({ GVK, result: result.failure === undefined ? "succeeded" : "failed" });
    return result;
  };
}
