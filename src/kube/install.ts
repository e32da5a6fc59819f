import { CRD, type Crd } from "../resource/crd.ts";
import type { Condition, Kind, KubeObject } from "../resource/object.ts";
import type { Manifest } from "../resource/policy.ts";
import type { Client } from "./client.ts";
import { explain } from "./errors.ts";
import { sleep } from "./time.ts";

const PATIENCE = 30_000;

export function applyManifest(client: Client, kind: Kind, manifest: Manifest | Crd): Promise<KubeObject> {
  const query = { fieldManager: "kubactor-dev", force: "true", fieldValidation: "Strict" };
  const name = { namespace: "default", ...manifest.metadata };
  return client.request(kind, name, { method: "PATCH", patch: "apply", query, body: manifest });
}

/** Resolves once the server serves the kind. */
export async function installCrd(client: Client, crd: Crd): Promise<void> {
  const { clock } = client.api.environment;
  const { name } = crd.metadata;
  let stored = await applyManifest(client, CRD, crd).catch((error: unknown) => {
    throw new Error(`Cannot install the CRD ${name}: ${explain(error)}`);
  });
  for (const deadline = clock.now() + PATIENCE; ; stored = await client.request(CRD, { name })) {
    const conditions = (stored as { status?: { conditions?: Condition[] | null } }).status?.conditions ?? [];
    if (conditions.some(({ type, status }) => type === "Established" && status === "True")) return;
    const clash = conditions.find(({ type, status }) => type === "NamesAccepted" && status === "False");
    if (clash || clock.now() > deadline) {
      throw new Error(
        `The API server does not serve the CRD ${name}: ${clash?.message ?? "it never became established"}.`,
      );
    }
    await sleep(clock, 25);
  }
}
