import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "../kube/client/client.ts";
import { explainError, hasStatus } from "../kube/errors.ts";
import { applyManifest } from "../kube/client/install.ts";
import { manifestsIn } from "../operands/manifests/documents.ts";
import { isRecord } from "../resource/object.ts";
import type { Manifest } from "../resource/crd/admission-policy.ts";

export const MANIFEST: RegExp = /(?<!\bkustomization)\.(ya?ml|json)$/;

export function exampleFolderOf({ folder }: { folder: string }): string {
  return join(folder, "examples");
}

/** A folder that is missing has none. */
export function manifestFilesIn(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names.map((name) => join(folder, name)).filter((file) => MANIFEST.test(file));
}

export function readManifestFile(file: string): Manifest[] {
  return manifestsIn(readFileSync(file), file).map(({ object }) => object);
}

/** The objects in the files of these folders. */
export function manifestsFrom(folders: readonly string[]): Manifest[] {
  return folders.flatMap(manifestFilesIn).flatMap(readManifestFile);
}

/** Returns the objects as `kind/name`. */
export async function applyAll(client: Client, manifests: readonly Manifest[], source: string): Promise<string[]> {
  for (const manifest of manifests) {
    const { apiVersion, kind, metadata } = manifest;
    const apply = (body: Manifest): Promise<unknown> => applyManifest(client, { apiVersion, kind }, body);
    // A field with nothing after its colon is null. kubectl's create has the server drop it, but an apply is refused.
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
