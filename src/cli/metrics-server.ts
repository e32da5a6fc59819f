import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Logger } from "pino";
import { messageOf } from "../resource/errors.ts";
import { createMetrics, type Metrics } from "../runtime/metrics.ts";

/** Serves `/metrics` until the signal is aborted. */
export async function serveMetrics(address: string, log: Logger, signal: AbortSignal): Promise<Metrics> {
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(address) ?? [];
  if (!port) throw new Error(`--metrics-bind-address must be like :8080 or 0.0.0.0:8080, not "${address}".`);
  const metrics = await createMetrics();
  const server = createServer((request, response) => {
    if (request.url?.split("?")[0] !== "/metrics") return void response.writeHead(404).end();
    metrics.registry.metrics().then(
      (text) => response.writeHead(200, { "content-type": metrics.registry.contentType }).end(text),
      (error: unknown) => response.writeHead(500).end(messageOf(error)),
    );
  });
  try {
    await once(server.listen({ host: host || "127.0.0.1", port: Number(port), signal }), "listening");
  } catch (error) {
    throw new Error(`Cannot listen on --metrics-bind-address ${address}: ${messageOf(error)}. Choose another address.`);
  }
  const bound = server.address() as AddressInfo;
  log.info({ address: bound.address, port: bound.port }, "Serving /metrics.");
  return metrics;
}
