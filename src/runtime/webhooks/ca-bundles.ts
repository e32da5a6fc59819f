import type { Client } from "../../kube/client/client.ts";
import type { WebhookClient } from "../../resource/crd/crd.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import { pointsTo, type WebhookAddress } from "./address.ts";

/** A CRD or a webhook configuration that should call the webhook server. */
export interface WebhookCaller {
  kind: Kind;
  name: string;
}

/** The places in which a caller says which certificates of the server it trusts. */
export interface CaBundles extends WebhookCaller {
  resourceVersion: string | undefined;
  /** Each bundle as PEM, by its JSON pointer. There is none if the caller is missing, or calls another address. */
  bundles: Map<string, string>;
}

type StoredCaller = KubeObject & {
  webhooks?: { clientConfig: WebhookClient }[];
  spec?: { conversion?: { webhook?: { clientConfig?: WebhookClient } } };
};

/** Only what points to `address` counts. So a copy of the operator on a laptop never replaces the deployed one's bundle. */
export async function readCaBundles(
  client: Client,
  caller: WebhookCaller,
  address: WebhookAddress,
  signal: AbortSignal,
): Promise<CaBundles> {
  const stored = await client.get<StoredCaller>(caller.kind, caller, signal);
  const clients: [pointer: string, WebhookClient | undefined][] = [
    ["/spec/conversion/webhook", stored?.spec?.conversion?.webhook?.clientConfig],
    ...(stored?.webhooks ?? []).map(({ clientConfig }, index): [string, WebhookClient] => [
      `/webhooks/${index}`,
      clientConfig,
    ]),
  ];
  const bundles = new Map<string, string>();
  for (const [pointer, config] of clients) {
    if (config && pointsTo(config, address)) {
      bundles.set(`${pointer}/clientConfig/caBundle`, atob(config.caBundle ?? ""));
    }
  }
  return { ...caller, resourceVersion: stored?.metadata.resourceVersion, bundles };
}

/** Makes a caller trust just this bundle. It fails with a conflict if the caller has changed since it was read. */
export async function writeCaBundles(
  client: Client,
  read: CaBundles,
  bundle: string,
  signal: AbortSignal,
): Promise<void> {
  const edits = [...read.bundles].flatMap(([path, stored]) =>
    stored === bundle ? [] : { op: "add", path, value: btoa(bundle) },
  );
  if (edits.length === 0) return;
  const body = [{ op: "replace", path: "/metadata/resourceVersion", value: read.resourceVersion }, ...edits];
  await client.request(read.kind, read, {
    method: "PATCH",
    patch: "json",
    query: { fieldManager: "kubactor-webhook" },
    body,
    signal,
  });
}
