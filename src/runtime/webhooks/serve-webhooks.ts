import { once } from "node:events";
import type { AddressInfo } from "node:net";
import type { Logger } from "pino";
import type { Client } from "../../kube/client/client.ts";
import { CRD, formatCrdName } from "../../resource/crd/crd.ts";
import { messageOf } from "../../resource/errors.ts";
import { DedupLogger } from "../observability/dedup-logger.ts";
import type { Metrics } from "../observability/metrics.ts";
import { nameConfiguration, nameSecret, type WebhookAddress } from "./address.ts";
import { CertificateRotator } from "./certificate-rotator.ts";
import { WEBHOOK_CONFIGURATION } from "./configuration.ts";
import type { WebhookNeeds } from "./needs.ts";
import { buildWebhookRoutes } from "./routes.ts";
import { closeWebhookServer, createWebhookServer, type WebhookServerOptions } from "./server.ts";

interface ServingOptions {
  client: Client;
  log: Logger;
  metrics: Metrics | undefined;
  address: WebhookAddress;
  /** Where to listen. With no host, that is every interface. */
  listen: { host: string | undefined; port: number };
  /** Where the certificate is kept, if the address is a URL. */
  namespace: string;
  certificateLifetime: number;
}

export interface ServedWebhooks {
  /** Why the process is not ready, until it has a certificate. */
  readonly fault: string | undefined;
  close(): Promise<void>;
}

const LATENCY_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

/**
 * Serves an operator's webhooks, and keeps their certificate in order. It needs neither a cache nor a Lease, so a standby
 * answers too, and so does a process whose caches are waiting for a conversion.
 */
export async function serveWebhooks(needs: WebhookNeeds, options: ServingOptions): Promise<ServedWebhooks> {
  const { client, log, metrics, address, listen } = options;
  const { environment } = client.rest;
  const dedupLog = new DedupLogger(log, environment.clock);
  const routes = buildWebhookRoutes(needs, client);
  const measure = metrics && (await createMeter(metrics));
  const server = createWebhookServer({
    findRoute: (path) => routes.get(path),
    onAnswer(answer) {
      measure?.(answer);
      if (answer.status === 500) dedupLog.error(answer.path, `The webhook ${answer.path} failed: ${answer.body}`);
    },
  });
  try {
    await once(server.listen(listen), "listening");
  } catch (error) {
    throw new Error(
      `Cannot listen for webhooks on ${listen.host ?? ""}:${listen.port}: ${messageOf(error)}. Choose another address with --webhook-bind-address.`,
    );
  }

  const stop = new AbortController();
  let hasCertificate = false;
  new CertificateRotator({
    client,
    environment,
    dedupLog,
    stopped: stop.signal,
    address,
    secret: nameSecret(address, needs, options.namespace),
    callers: [
      { kind: WEBHOOK_CONFIGURATION, name: nameConfiguration(address, needs) },
      ...needs.converted.map((kind) => ({ kind: CRD, name: formatCrdName(kind) })),
    ],
    lifetime: options.certificateLifetime,
    serve(identity) {
      server.setSecureContext(identity);
      const { address: host, port } = server.address() as AddressInfo;
      log.info({ address: host, port }, hasCertificate ? "The webhooks have a new certificate." : "Serving webhooks.");
      hasCertificate = true;
    },
  }).start();
  return {
    get fault(): string | undefined {
      return hasCertificate ? undefined : "The webhook server has no certificate yet.";
    },
    close(): Promise<void> {
      stop.abort();
      return closeWebhookServer(server);
    },
  };
}

/** The series have controller-runtime's names. */
async function createMeter({ registry }: Metrics): Promise<NonNullable<WebhookServerOptions["onAnswer"]>> {
  const { Counter, Histogram } = await import("prom-client");
  const registers = [registry];
  const latency = new Histogram({
    name: "controller_runtime_webhook_latency_seconds",
    help: "How long a webhook took to answer.",
    labelNames: ["webhook"],
    buckets: LATENCY_BUCKETS,
    registers,
  });
  const requests = new Counter({
    name: "controller_runtime_webhook_requests_total",
    help: "Requests to a webhook, by the HTTP status of the answer.",
    labelNames: ["webhook", "code"],
    registers,
  });
  return ({ path: webhook, status: code, seconds }) => {
    latency.observe({ webhook }, seconds);
    requests.inc({ webhook, code });
  };
}
