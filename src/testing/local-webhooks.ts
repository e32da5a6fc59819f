import { once } from "node:events";
import type { AddressInfo } from "node:net";
import type { Client } from "../kube/client/client.ts";
import { applyManifest } from "../kube/client/install.ts";
import { hasStatus, ifMissing } from "../kube/errors.ts";
import { sleep } from "../kube/time.ts";
import { ConfigMap } from "../resource/built-in.ts";
import type { WebhookClient } from "../resource/crd/crd.ts";
import { CONVERSION_PATH, toWebhookClient, type WebhookAddress } from "../runtime/webhooks/address.ts";
import { buildWebhookConfiguration, WEBHOOK_CONFIGURATION } from "../runtime/webhooks/configuration.ts";
import type { WebhookNeeds } from "../runtime/webhooks/needs.ts";
import { buildAdmissionAnswer, buildWebhookRoutes, type WebhookRoute } from "../runtime/webhooks/routes.ts";
import { createWebhookServer } from "../runtime/webhooks/server.ts";

// The webhooks of `kubactor dev` and of tests on a control plane. A process has one server for them, on loopback, with
// a certificate in memory. It lasts as long as the process, since a CRD that points to it outlasts a test.

export interface LocalWebhooks {
  /** For the CRDs of kinds with previous versions. */
  conversion: WebhookClient;
  /** Has the objects of a namespace validated, or all objects. Resolves once the API server does so. */
  enforce(namespace: string | undefined): Promise<void>;
}

interface LocalServer {
  url: string;
  caBundle: string;
  routes: Map<string, WebhookRoute>;
}

const PROBE = { path: "/probe", label: "kubactor.dev/webhook-probe", timeout: 30_000 } as const;

let localServer: Promise<LocalServer> | undefined;

/** Serves these webhooks under `name`, in place of any earlier ones of that name. Validation fails while `isUp` is false. */
export async function serveLocalWebhooks(
  name: string,
  needs: WebhookNeeds,
  { client, isUp }: { client: Client; isUp(this: void): boolean },
): Promise<LocalWebhooks> {
  const { url, caBundle, routes } = await (localServer ??= startServer());
  const address: WebhookAddress = { url: `${url}/${name}`, caBundle };
  for (const [path, route] of buildWebhookRoutes(needs, client)) {
    routes.set(`/${name}${path}`, path === CONVERSION_PATH ? route : failUnless(isUp, route));
  }
  routes.set(`/${name}${PROBE.path}`, (body) =>
    buildAdmissionAnswer((JSON.parse(body) as { request: { uid: string } }).request.uid, url),
  );
  return {
    conversion: toWebhookClient(address, CONVERSION_PATH),
    async enforce(namespace) {
      const built = buildWebhookConfiguration(needs, address, { namespaces: namespace ? [namespace] : undefined });
      const webhooks = [...built.webhooks, buildProbeWebhook(name, address)];
      await applyManifest(client, WEBHOOK_CONFIGURATION, { ...built, metadata: { name }, webhooks });
      await waitForProbe(client, name, url);
    },
  };
}

/** Ends the validation. Conversion goes on, for the CRDs that still point to it. */
export async function removeLocalWebhooks(name: string, client: Client): Promise<void> {
  const routes = (await localServer)?.routes;
  for (const path of routes?.keys() ?? []) {
    if (path.startsWith(`/${name}/`) && path !== `/${name}${CONVERSION_PATH}`) routes?.delete(path);
  }
  await client.request(WEBHOOK_CONFIGURATION, { name }, { method: "DELETE" }).catch(ifMissing);
}

function failUnless(isUp: () => boolean, route: WebhookRoute): WebhookRoute {
  return (body) => {
    if (!isUp()) throw new Error("The controllers are down.");
    return route(body);
  };
}

async function startServer(): Promise<LocalServer> {
  const identity = await (await import("../kube/transport/self-signed.ts")).createLoopbackIdentity();
  const routes = new Map<string, WebhookRoute>();
  const server = createWebhookServer({ findRoute: (path) => routes.get(path) });
  server.setSecureContext(identity);
  server.on("secureConnection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, caBundle: btoa(identity.cert), routes };
}

/** Nothing shows when the API server has loaded a configuration. So each has a webhook that refuses one dry run. */
function buildProbeWebhook(name: string, address: WebhookAddress): object {
  return {
    name: "probe.kubactor.dev",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    failurePolicy: "Ignore",
    clientConfig: toWebhookClient(address, PROBE.path),
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
    objectSelector: { matchLabels: { [PROBE.label]: name } },
  };
}

async function waitForProbe(client: Client, name: string, url: string): Promise<void> {
  const { clock } = client.rest.environment;
  const metadata = { name: "kubactor-webhook-probe", namespace: "default", labels: { [PROBE.label]: name } };
  const request = { method: "POST", query: { dryRun: "All" }, body: { metadata } } as const;
  for (const deadline = clock.now() + PROBE.timeout; clock.now() < deadline; await sleep(clock, 10)) {
    try {
      await client.request(ConfigMap, metadata, request);
    } catch (error) {
      if (hasStatus(error, 422) && error.message.includes(url)) return;
      throw error;
    }
  }
  throw new Error(`The API server does not call the webhooks at ${url}.`);
}
