import { existsSync } from "node:fs";
import { basename } from "node:path";
import type { Client } from "../../kube/client/client.ts";
import { installCrd } from "../../kube/client/install.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import { messageOf } from "../../resource/errors.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { readCrds } from "../import/read-crds.ts";
import { applyManifests } from "./apply-manifests.ts";
import { listManifestFiles, readManifestFile } from "../manifest-files.ts";
import { print } from "../terminal.ts";

// This file applies the CRDs and examples of `kubactor dev`. Real projects have outdated samples, so each failure is
// printed and the rest is still applied.

/** Each source is an object, or the path of a folder of them. */
type ManifestSource = Manifest | string;

export async function installCrds(client: Client, sources: readonly ManifestSource[]): Promise<void> {
  for (const source of sources) {
    const read = (folder: string): object[] => (existsSync(folder) ? readCrds(folder).map(({ object }) => object) : []);
    const crds = typeof source === "string" ? await orReport(() => read(source)) : [source];
    for (const crd of crds ?? []) await orReport(() => installCrd(client, crd as Crd));
  }
}

/** Applies the examples that an operator offers, and names them in one line. */
export async function applyExamples(client: Client, sources: readonly ManifestSource[]): Promise<void> {
  const names: string[] = [];
  for (const source of sources) {
    if (typeof source !== "string") names.push(...(await applyEach(client, [source], "the operator's examples")));
    else for (const file of listManifestFiles(source)) names.push(...(await applyFile(client, file)));
  }
  if (names.length > 0) print(`Applied ${names.join(", ")}.`);
}

export async function applyExampleFile(client: Client, file: string): Promise<void> {
  print(`Applied ${(await applyFile(client, file)).join(", ") || "nothing"} from ${basename(file)}.`);
}

async function applyFile(client: Client, file: string): Promise<string[]> {
  return applyEach(client, (await orReport(() => readManifestFile(file))) ?? [], file);
}

async function applyEach(client: Client, manifests: readonly Manifest[], source: string): Promise<string[]> {
  const names: string[] = [];
  for (const manifest of manifests) {
    names.push(...((await orReport(() => applyManifests(client, [manifest], source))) ?? []));
  }
  return names;
}

async function orReport<T>(action: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await action();
  } catch (error) {
    print(messageOf(error));
    return undefined;
  }
}
