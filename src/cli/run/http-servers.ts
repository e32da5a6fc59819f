import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo, Server } from "node:net";
import type { Logger } from "pino";
import { messageOf } from "../../resource/errors.ts";
import type { LeaderElector } from "../../runtime/leader-election/leader-elector.ts";
import { createMetrics, type Metrics } from "../../runtime/observability/metrics.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { ServedWebhooks } from "../../runtime/webhooks/serve-webhooks.ts";
import { type Address, parseAddress } from "../flags/parse.ts";
import { type Authorize, createAuthorizer } from "./secure-metrics.ts";
import type { ConnectionFlags } from "../target.ts";

export interface HttpServerFlags extends Pick<ConnectionFlags, "kubeconfig" | "context"> {
  metricsSecure?: boolean;
  metricsRequireRbac?: boolean;
  enableHttp2?: boolean;
  metricsBindAddress?: Address | false;
  healthProbeBindAddress?: Address | false;
}

/**
 * What the probes and metrics report on. The servers start first, so that probes are answered during a slow start, and
 * these fields are set later.
 */
export interface ProbeTargets {
  runtime?: Runtime;
  election?: LeaderElector | undefined;
  webhooks?: ServedWebhooks | undefined;
}

type HttpReply = [status: number, text: string, type?: string];
type Routes = Record<string, () => HttpReply | Promise<HttpReply>>;
type Listener = (
  request: { url?: string | undefined; headers: IncomingHttpHeaders },
  response: { writeHead(status: number, headers: Record<string, string>): { end(text: string): unknown } },
) => void;

/** The TLS and authorization of a server. Without them, it serves plain HTTP to anyone. */
interface Protection {
  createServer?: (listener: Listener) => Server;
  authorize?: Authorize | undefined;
}

/** Where controller-runtime serves secure metrics unless it is told otherwise. */
const SECURE_ADDRESS = ":8443";
const REFUSALS = {
  401: "Unauthorized. Send a bearer token of the cluster.\n",
  403: "Forbidden. Ask for the right to get the URL /metrics.\n",
  503: "The caller could not be checked. The log of this process says why.\n",
};

/** Starts the servers for probes and metrics that the flags ask for. It returns the metrics, if those are served. */
export async function startHttpServers(
  flags: HttpServerFlags,
  targets: ProbeTargets,
  log: Logger,
  signal: AbortSignal,
): Promise<Metrics | undefined> {
  const { healthProbeBindAddress: health, metricsSecure } = flags;
  const scraped = flags.metricsBindAddress ?? (metricsSecure && parseAddress(SECURE_ADDRESS));
  const protection = scraped ? await protectMetrics(flags, log, signal) : {};
  const metrics = scraped ? await createMetrics() : undefined;
  const { probes, scrapes } = buildRoutes(targets, metrics);
  if (health) await serve("--health-probe-bind-address", health, probes, log, signal);
  if (scraped) await serve("--metrics-bind-address", scraped, scrapes, log, signal, protection);
  return metrics;
}

async function protectMetrics(flags: HttpServerFlags, log: Logger, signal: AbortSignal): Promise<Protection> {
  if (flags.metricsRequireRbac && !flags.metricsSecure) {
    throw new Error("--metrics-require-rbac would have clients send their tokens unencrypted. Add --metrics-secure.");
  }
  if (!flags.metricsSecure) return {};
  const { createLoopbackIdentity } = await import("../../kube/transport/self-signed.ts");
  const [identity, http2, https] = await Promise.all([
    createLoopbackIdentity(),
    import("node:http2"),
    import("node:https"),
  ]);
  return {
    createServer: (listener) =>
      flags.enableHttp2
        ? http2.createSecureServer({ ...identity, allowHTTP1: true }, listener)
        : https.createServer(identity, listener),
    authorize: flags.metricsRequireRbac === false ? undefined : await createAuthorizer(flags, log, signal),
  };
}

export function buildRoutes(targets: ProbeTargets, metrics: Metrics | undefined): { probes: Routes; scrapes: Routes } {
  const readiness = (): HttpReply => {
    const faults = [
      ...(targets.runtime?.readinessFaults() ?? ["The controllers are starting."]),
      targets.election?.fault,
      targets.webhooks?.fault,
    ].filter(Boolean);
    return faults.length > 0 ? [503, `${faults.join("\n")}\n`] : [200, "ok"];
  };
  const scrape = async ({ registry }: Metrics): Promise<HttpReply> => {
    targets.runtime?.updateGauges();
    return [200, await registry.metrics(), registry.contentType];
  };
  return {
    probes: { "/healthz": () => [200, "ok"], "/readyz": readiness },
    scrapes: metrics ? { "/metrics": () => scrape(metrics) } : {},
  };
}

/** Serves text on the address that `flag` gave, until the signal is aborted. */
async function serve(
  flag: string,
  address: Address,
  routes: Routes,
  log: Logger,
  signal: AbortSignal,
  protection: Protection = {},
): Promise<void> {
  const table = new Map(Object.entries(routes));
  const replyTo = async (url: string = "", authorization?: string): Promise<HttpReply> => {
    const [path = ""] = url.split("?");
    const route = table.get(path);
    if (!route) return [404, "Not found.\n"];
    const refusal = await protection.authorize?.(authorization, path);
    return refusal ? [refusal, REFUSALS[refusal]] : route();
  };
  const listener: Listener = (request, response) => {
    void replyTo(request.url, request.headers.authorization)
      .catch((error: unknown): HttpReply => [500, messageOf(error)])
      .then(([status, text, type = "text/plain; charset=utf-8"]) =>
        response.writeHead(status, { "content-type": type }).end(text),
      );
  };
  const server = protection.createServer?.(listener) ?? createServer(listener);
  // With no host, Node listens on IPv6 too, as a Go program does when it is given 0.0.0.0.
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
