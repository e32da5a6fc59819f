import { existsSync } from "node:fs";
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

/** The objects that were applied, as `kind/name`, and why the others were not. */
interface Applied {
  names: string[];
  errors: string[];
}

export async function installCrds(client: Client, sources: readonly ManifestSource[]): Promise<void> {
  for (const source of sources) {
    const read = (folder: string): object[] => (existsSync(folder) ? readCrds(folder).map(({ object }) => object) : []);
    const crds = typeof source === "string" ? await orReport(() => read(source)) : [source];
    for (const crd of crds ?? []) await orReport(() => installCrd(client, crd as Crd));
  }
}

/** Applies the examples that an operator offers, and names them in one line. */
export async function applyExamples(client: Client, sources: readonly ManifestSource[]): Promise<void> {
  const results: Applied[] = [];
  for (const source of sources) {
    if (typeof source !== "string") results.push(await applyEach(client, [source], "the operator's examples"));
    else for (const file of listManifestFiles(source)) results.push(await applyFile(client, file));
  }
  for (const error of results.flatMap(({ errors }) => errors)) print(error);
  const applied = results.flatMap(({ names }) => names);
  if (applied.length > 0) print(`Applied ${applied.join(", ")}.`);
}

export async function applyFile(client: Client, file: string): Promise<Applied> {
  try {
    return await applyEach(client, readManifestFile(file), file);
  } catch (error) {
    return { names: [], errors: [messageOf(error)] };
  }
}

async function applyEach(client: Client, manifests: readonly Manifest[], source: string): Promise<Applied> {
  const applied: Applied = { names: [], errors: [] };
  for (const manifest of manifests) {
    await applyManifests(client, [manifest], source).then(
      (names) => applied.names.push(...names),
      (error: unknown) => applied.errors.push(messageOf(error)),
    );
  }
  return applied;
}

async function orReport<T>(action: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await action();
  } catch (error) {
    print(messageOf(error));
    return undefined;
  }
}
