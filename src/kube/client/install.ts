import { CRD, type Crd } from "../../resource/crd/crd.ts";
import type { Condition, Kind, KubeObject } from "../../resource/object.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { Client } from "./client.ts";
import { explainError, hasStatus } from "../errors.ts";
import { sleep } from "../time.ts";

const ESTABLISH_TIMEOUT = 30_000;

/**
 * Installs or updates an object by a forced server-side apply. The namespace is `default` unless the manifest names
 * one.
 */
export function applyManifest(client: Client, kind: Kind, manifest: Manifest | Crd): Promise<KubeObject> {
  const query = { fieldManager: "kubactor-dev", force: "true", fieldValidation: "Strict" };
  const name = { namespace: "default", ...manifest.metadata };
  return client.request(kind, name, { method: "PATCH", patch: "apply", query, body: manifest });
}

interface InstalledCrd {
  spec: { group: string; names: { kind: string }; versions: { name: string; served: boolean }[] };
  status?: { conditions?: Condition[] | null };
}

/** Discovery lists a kind a moment after its CRD is established. */
async function isDiscovered({ discovery }: Client, { group, names, versions }: InstalledCrd["spec"]): Promise<boolean> {
  const found = versions
    .filter(({ served }) => served)
    .map(({ name }) => discovery.describe({ apiVersion: `${group}/${name}`, kind: names.kind }));
  try {
    await Promise.all(found);
    return true;
  } catch (error) {
    if (hasStatus(error, 404)) return false;
    throw error;
  }
}

/** Applies a CRD, and resolves once the server serves its kind. */
export async function installCrd(client: Client, crd: Crd): Promise<void> {
  const { clock } = client.rest.environment;
  const { name } = crd.metadata;
  let stored = await applyManifest(client, CRD, crd).catch((error: unknown) => {
    throw new Error(`Cannot install the CRD ${name}: ${explainError(error)}`);
  });
  for (const deadline = clock.now() + ESTABLISH_TIMEOUT; ; stored = await client.request(CRD, { name })) {
    const { spec, status: reported } = stored as unknown as InstalledCrd;
    const conditions = reported?.conditions ?? [];
    const established = conditions.some(({ type, status }) => type === "Established" && status === "True");
    if (established && (await isDiscovered(client, spec))) return;
    const clash = conditions.find(({ type, status }) => type === "NamesAccepted" && status === "False");
    if (clash || clock.now() > deadline) {
      const cause = clash?.message ?? (established ? "discovery never listed it" : "it never became established");
      throw new Error(`The API server does not serve the CRD ${name}: ${cause}.`);
    }
    await sleep(clock, 25);
  }
}
