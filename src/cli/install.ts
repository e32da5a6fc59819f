import { existsSync, readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import type { Client } from "../kube/client.ts";
import { explain } from "../kube/errors.ts";
import { applyManifest } from "../kube/install.ts";
import { isRecord } from "../resource/object.ts";
import type { Manifest } from "../resource/policy.ts";

export const MANIFEST: RegExp = /\.(ya?ml|json)$/;

/** The files in the `examples/` beside these modules. */
export function exampleFilesOf(modules: readonly { folder: string }[]): string[] {
  return modules
    .map(({ folder }) => join(folder, "examples"))
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder)
        .sort()
        .map((name) => join(folder, name)),
    )
    .filter((file) => MANIFEST.test(file));
}

export async function examplesOf(modules: readonly { folder: string }[]): Promise<Manifest[]> {
  const read = async (file: string): Promise<Manifest[]> => readManifests(await readFile(file, "utf8"), file);
  return (await Promise.all(exampleFilesOf(modules).map(read))).flat();
}

/** Applies every object in a YAML or JSON file. */
export async function applyFile(client: Client, file: string): Promise<string[]> {
  return applyAll(client, readManifests(await readFile(file, "utf8"), file), file);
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

export function readManifests(text: string, file: string): Manifest[] {
  return parseAllDocuments(text, { version: "1.1" }).flatMap((document, index) => {
    const [fault] = document.errors;
    if (fault) throw new Error(`${file} is not valid YAML: ${fault.message.split("\n")[0]?.replace(/:$/, "")}.`);
    const value: unknown = document.toJS();
    if (value === null) return [];
    const { apiVersion, kind, metadata } = isRecord(value) ? value : {};
    if (
      typeof apiVersion !== "string" ||
      typeof kind !== "string" ||
      !isRecord(metadata) ||
      typeof metadata.name !== "string"
    ) {
      throw new Error(`Document ${index + 1} of ${file} needs an apiVersion, a kind and a metadata.name.`);
    }
    return [value as Manifest];
  });
}
