import type { WebhookClient } from "../../resource/crd/crd.ts";
import type { ObjectName } from "../../resource/object.ts";
import type { WebhookNeeds } from "./needs.ts";

/** Where the API server finds the webhook server: behind a Service, or at a URL such as `https://10.0.0.5:9443`. */
export type WebhookAddress = { service: { name: string; namespace: string } } | { url: string; caBundle?: string };

export const SERVICE_PORT = 443;
export const CONVERSION_PATH = "/convert";

export function formatValidationPath(controller: string): string {
  return `/validate/${controller}`;
}

export function toWebhookClient(address: WebhookAddress, path: string): WebhookClient {
  return "url" in address
    ? { ...address, url: address.url + path }
    : { service: { ...address.service, path, port: SERVICE_PORT } };
}

export function pointsTo({ url, service }: WebhookClient, address: WebhookAddress): boolean {
  if ("url" in address) return url?.startsWith(`${address.url}/`) === true;
  return service?.name === address.service.name && service.namespace === address.service.namespace;
}

/** The name or IP address that the server's certificate must have. */
export function findHost(address: WebhookAddress): string {
  if ("url" in address) return new URL(address.url).hostname.replace(/^\[|\]$/g, "");
  return `${address.service.name}.${address.service.namespace}.svc`;
}

/** The name of the ValidatingWebhookConfiguration. Two installations of one operator have one each. */
export function nameConfiguration(address: WebhookAddress, { validating }: WebhookNeeds): string {
  const owner = "url" in address ? validating[0]?.name : `${address.service.name}.${address.service.namespace}`;
  return `${owner}.kubactor.dev`;
}

/** Names the Secret with the certificate. With a URL, it is kept in `namespace`. */
export function nameSecret(address: WebhookAddress, { validating }: WebhookNeeds, namespace: string): ObjectName {
  return "url" in address
    ? { name: `${validating[0]?.name}-webhook-tls`, namespace }
    : { name: `${address.service.name}-tls`, namespace: address.service.namespace };
}
