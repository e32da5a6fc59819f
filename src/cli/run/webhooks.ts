import type { Logger } from "pino";
import { type Controller, getCompiled } from "../../core/controller.ts";
import type { Client } from "../../kube/client/client.ts";
import type { Metrics } from "../../runtime/observability/metrics.ts";
import { explainWebhookNeed, findWebhookNeeds } from "../../runtime/webhooks/needs.ts";
import type { ServedWebhooks } from "../../runtime/webhooks/serve-webhooks.ts";
import { type Address, parseAddress } from "../flags/parse.ts";

export interface WebhookFlags {
  webhookUrl?: string;
  webhookService?: string;
  webhookBindAddress?: Address | false;
  webhookCertificateLifetime?: number;
}

/** The port on which controller-runtime serves webhooks. */
export const WEBHOOK_PORT = 9443;
const SHORTEST_LIFETIME = 10_000;

/** Serves the webhooks that the controllers need, if the flags say where the API server looks for them. */
export async function startWebhooks(
  controllers: readonly Controller[],
  flags: WebhookFlags,
  context: { client: Client; log: Logger; metrics: Metrics | undefined; namespace: string },
): Promise<ServedWebhooks | undefined> {
  const { webhookUrl: url, webhookService: name, webhookCertificateLifetime: certificateLifetime = 0 } = flags;
  const compiled = controllers.map(getCompiled);
  const address = url ? { url } : name && { service: { name, namespace: context.namespace } };
  const { webhookBindAddress: bindAddress } = flags;
  if (bindAddress && !address) throw new Error("--webhook-bind-address needs --webhook-url or --webhook-service.");
  if (bindAddress === false) return undefined;
  if (!address) {
    for (const need of compiled.flatMap((controller) => explainWebhookNeed(controller) ?? [])) {
      context.log.warn(`${need}, and this process serves none. Unless another does, give it --webhook-url.`);
    }
    return undefined;
  }
  if (certificateLifetime < SHORTEST_LIFETIME) throw new Error("--webhook-certificate-lifetime must be at least 10s.");
  const needs = findWebhookNeeds(compiled);
  if (!needs) return undefined;
  const { host, port } = bindAddress ?? findListenAddress(url);
  const { serveWebhooks } = await import("../../runtime/webhooks/serve-webhooks.ts");
  // With no host, Node listens on IPv6 too.
  const listen = { host: host === "0.0.0.0" ? undefined : host, port };
  return serveWebhooks(needs, { ...context, address, listen, certificateLifetime });
}

function findListenAddress(url: string | undefined): Address {
  if (!url) return parseAddress(`:${WEBHOOK_PORT}`) as Address;
  const { hostname, port } = new URL(url);
  return parseAddress(`${hostname}:${port || 443}`) as Address;
}
