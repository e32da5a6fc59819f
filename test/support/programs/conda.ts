import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { condaFetcher } from "../../../src/testing/control-plane/conda.ts";
import type { Fetcher, FetchOptions } from "../../../src/testing/control-plane/fetcher.ts";
import {
  condaCacheFolder,
  fillCacheFolder,
  findCondaInstaller,
  pathOf,
} from "../../../src/testing/control-plane/program.ts";

export const createFetchOptions = (env = process.env): FetchOptions => ({
  env,
  onProgress: (line) => console.error(line),
  signal: new AbortController().signal,
});

function createFetcher(packages: string[], env: NodeJS.ProcessEnv): Fetcher {
  const installer = findCondaInstaller(pathOf(env));
  if (installer) return condaFetcher(installer, packages);
  throw new Error(`There is no micromamba, mamba or conda on PATH to fetch ${packages.join(" and ")} with.`);
}

/** Fetches self-contained files of conda-forge packages, once. Returns the folder of the cache that holds them. */
export async function fetchFiles(packages: string[], files: string[], env = process.env) {
  const folder = condaCacheFolder(env, packages);
  if (existsSync(folder)) return folder;
  const selectFiles = (bin: string) => files.map((file) => join(bin, "..", file));
  await fillCacheFolder(folder, createFetcher(packages, env), selectFiles, createFetchOptions(env));
  return folder;
}

/** Fetches conda-forge packages with their libraries, once. Returns the folder of the cache that holds their programs. */
export async function fetchEnvironment(packages: string[], env = process.env) {
  const folder = condaCacheFolder(env, packages);
  if (existsSync(folder)) return folder;
  const fetch = createFetcher(packages, env);
  await mkdir(dirname(folder), { recursive: true });
  // An environment has its own path written into its programs, so it cannot be moved into place. It gets a link
  // instead, and only once it is complete, so that an interrupted fetch is never taken for a finished one.
  const environment = await mkdtemp(`${folder}-`);
  try {
    await symlink(await fetch(environment, createFetchOptions(env)), folder);
  } catch (error) {
    await rm(environment, { recursive: true, force: true });
    // If the link is there, another test run has fetched the same packages meanwhile.
    if (!existsSync(folder)) throw error;
  }
  return folder;
}
