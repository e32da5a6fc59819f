import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseManifests } from "../operands/manifests/documents.ts";
import type { Manifest } from "../resource/crd/admission-policy.ts";

/** Matches the name of a YAML or JSON file that is not a kustomization. */
export const MANIFEST: RegExp = /(?<!\bkustomization)\.(ya?ml|json)$/;

export function exampleFolderOf({ folder }: { folder: string }): string {
  return join(folder, "examples");
}

/** Lists the manifest files directly in a folder. A missing folder has none. */
export function listManifestFiles(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names.map((name) => join(folder, name)).filter((file) => MANIFEST.test(file));
}

export function readManifestFile(file: string): Manifest[] {
  return parseManifests(readFileSync(file), file).map(({ object }) => object);
}

/** Reads the objects in the manifest files of these folders. */
export function readManifestFolders(folders: readonly string[]): Manifest[] {
  return folders.flatMap(listManifestFiles).flatMap(readManifestFile);
}
