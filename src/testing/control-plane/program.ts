import { accessSync, constants, existsSync, statSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { condaFetcher } from "./conda.ts";
import { type Fetcher, type FetchOptions, PLATFORM } from "./fetcher.ts";
import { makeTempFolder } from "./temp-folder.ts";

/**
 * Puts a self-contained program on `env.PATH`, and fetches it from conda-forge if need be. Resolves to false if the
 * program is missing and there is no installer to fetch it with.
 */
export async function provideProgram(name: string, condaPackage: string, options: FetchOptions): Promise<boolean> {
  const { env } = options;
  const path = pathOf(env);
  if (which(name, path)) return true;
  const folder = condaCacheFolder(env, [condaPackage]);
  if (!existsSync(folder)) {
    const installer = findCondaInstaller(path);
    if (!installer) return false;
    await fillCacheFolder(folder, condaFetcher(installer, [condaPackage]), (fetched) => [join(fetched, name)], options);
  }
  env.PATH = [...path, folder].join(delimiter);
  return true;
}

/**
 * Fetches the `wanted` files into `folder`. The folder appears complete or not at all, even if another process fills it
 * too or this one dies.
 */
export async function fillCacheFolder(
  folder: string,
  fetcher: Fetcher,
  wanted: (fetched: string) => string[],
  options: FetchOptions,
): Promise<void> {
  await mkdir(dirname(folder), { recursive: true });
  // The scratch folder is beside the destination, because a rename is atomic only within one file system.
  const scratch = await makeTempFolder(join(dirname(folder), ".fetching-"));
  try {
    const files = wanted(await fetcher(scratch.path, options));
    // The programs are self-contained, so the hundreds of megabytes that come with them are not kept.
    const kept = join(scratch.path, "kept");
    await mkdir(kept);
    for (const file of files) await rename(file, join(kept, basename(file)));
    await rename(kept, folder).catch((error: unknown) => {
      // If the folder exists, another process has won the race with an equally complete copy.
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await scratch.remove();
  }
}

export function cacheFolder(env: NodeJS.ProcessEnv): string {
  return resolve(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "kubactor");
}

/** The folder of the user's cache for programs from these conda-forge packages. */
export function condaCacheFolder(env: NodeJS.ProcessEnv, packages: readonly string[]): string {
  return join(cacheFolder(env), `conda-forge-${packages.join("-").replace(/\W+/g, "-")}-${PLATFORM}`);
}

/** The folders on PATH. */
export function pathOf(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(delimiter).filter((folder) => folder !== "");
}

export function findCondaInstaller(path: string[]): string | undefined {
  return which("micromamba", path) ?? which("mamba", path) ?? which("conda", path);
}

export function which(name: string, folders: string[]): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
