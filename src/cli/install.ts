import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "../kube/client.ts";
import { explain } from "../kube/errors.ts";
import { applyManifest } from "../kube/install.ts";
import { manifestsIn } from "../operands/manifests/documents.ts";
import type { Manifest } from "../resource/policy.ts";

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

/** Each source is an object, or a folder of them. */
export function manifestsFrom(sources: readonly (Manifest | string)[]): Manifest[] {
  return sources.flatMap((source) =>
    typeof source === "string" ? manifestFilesIn(source).flatMap(readManifestFile) : source,
  );
}

/** Returns the objects as `kind/name`. */
export async function applyAll(client: Client, manifests: readonly Manifest[], source: string): Promise<string[]> {
  for (const manifest of manifests) {
    const { apiVersion, kind, metadata } = manifest;
    await applyManifest(client, { apiVersion, kind }, manifest).catch((error: unknown) => {
      throw new Error(`Cannot apply ${kind} ${metadata.name} from ${source}: ${explain(error)}`);
    });
  }
  return manifests.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`);
}
