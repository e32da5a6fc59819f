import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Logger } from "pino";
import { messageOf } from "../resource/errors.ts";
import type { Election } from "../runtime/election/election.ts";
import { createMetrics, type Metrics } from "../runtime/metrics.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Address } from "./flags.ts";

export interface PortFlags {
  metricsBindAddress?: Address | false;
  healthProbeBindAddress?: Address | false;
}

/** The ports open first, so that probes are answered during a slow start. These are filled in later. */
export interface Served {
  runtime?: Runtime;
  election?: Election | undefined;
}

type Answer = [status: number, text: string, type?: string];
type Routes = Record<string, () => Answer | Promise<Answer>>;

/** Starts the servers that the flags ask for. Returns the metrics, if those are served. */
export async function openPorts(
  flags: PortFlags,
  own: Served,
  log: Logger,
  signal: AbortSignal,
): Promise<Metrics | undefined> {
  const { healthProbeBindAddress: health, metricsBindAddress: scraped } = flags;
  const metrics = scraped ? await createMetrics() : undefined;
  const { probes, scrapes } = routesOf(own, metrics);
  if (health) await serve("--health-probe-bind-address", health, probes, log, signal);
  if (scraped) await serve("--metrics-bind-address", scraped, scrapes, log, signal);
  return metrics;
}

export function routesOf(own: Served, metrics: Metrics | undefined): { probes: Routes; scrapes: Routes } {
  const readiness = (): Answer => {
    const faults = [...(own.runtime?.faults() ?? ["The controllers are starting."]), own.election?.fault].filter(
      Boolean,
    );
    return faults.length > 0 ? [503, `${faults.join("\n")}\n`] : [200, "ok"];
  };
  const scrape = async ({ registry }: Metrics): Promise<Answer> => {
    own.runtime?.measure();
    return [200, await registry.metrics(), registry.contentType];
  };
  return {
    probes: { "/healthz": () => [200, "ok"], "/readyz": readiness },
    scrapes: metrics ? { "/metrics": () => scrape(metrics) } : {},
  };
}

/** Serves text on the address that `flag` gave, until the signal is aborted. */
async function serve(flag: string, address: Address, routes: Routes, log: Logger, signal: AbortSignal): Promise<void> {
  const table = new Map(Object.entries(routes));
  const answerTo = async (url: string = ""): Promise<Answer> =>
    table.get(url.split("?")[0] ?? "")?.() ?? [404, "Not found.\n"];
  const server = createServer((request, response) => {
    void answerTo(request.url)
      .catch((error: unknown): Answer => [500, messageOf(error)])
      .then(([status, text, type = "text/plain; charset=utf-8"]) =>
        response.writeHead(status, { "content-type": type }).end(text),
      );
  });
  // With no host, Node listens on IPv6 too, as a Go program does for this one.
  const host = address.host === "0.0.0.0" ? undefined : address.host;
  try {
    await once(server.listen({ host, port: address.port, signal }), "listening");
  } catch (error) {
    throw new Error(
      `Cannot listen on ${flag} ${address.host}:${address.port}: ${messageOf(error)}. Choose another address.`,
    );
  }
  const bound = server.address() as AddressInfo;
  log.info({ address: bound.address, port: bound.port }, `Serving ${[...table.keys()].join(" and ")}.`);
}
