import type { Client } from "../../kube/client/client.ts";
import { applyManifest } from "../../kube/client/install.ts";
import { explainError, hasStatus } from "../../kube/errors.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { isRecord } from "../../resource/object.ts";

/** Applies the manifests in order, and returns their names as `kind/name`. `source` is named in errors. */
export async function applyManifests(
  client: Client,
  manifests: readonly Manifest[],
  source: string,
): Promise<string[]> {
  for (const manifest of manifests) {
    const { apiVersion, kind, metadata } = manifest;
    const apply = (body: Manifest): Promise<unknown> => applyManifest(client, { apiVersion, kind }, body);
    // A field with nothing after its colon is null. The server drops such a field on `kubectl create`, but refuses it
    // in an apply, so a refused manifest is tried again without its nulls.
    await apply(manifest)
      .catch((error: unknown) => {
        if (!hasStatus(error, 400, 422, 500)) throw error;
        return apply(withoutNulls(manifest) as Manifest);
      })
      .catch((error: unknown) => {
        throw new Error(`Cannot apply ${kind} ${metadata.name} from ${source}: ${explainError(error)}`);
      });
  }
  return manifests.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`);
}

function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, inner]) => (inner === null ? [] : [[key, withoutNulls(inner)]])),
  );
}
