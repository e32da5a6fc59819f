import { accessSync, constants, existsSync, statSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { condaFetcher } from "./conda.ts";
import { fetchEnvtest } from "./envtest.ts";
import { type Fetcher, type FetchOptions, KUBERNETES_VERSION, PLATFORM } from "./fetcher.ts";
import { makeTempFolder } from "./temp-folder.ts";

/** Absolute paths of the control plane's programs. */
export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string | undefined;
  readonly kubectl: string | undefined;
}

/** Looks in KUBEBUILDER_ASSETS, then on PATH, then in the user's cache, which it fills if need be. */
export async function findBinaries(options: FetchOptions): Promise<Binaries> {
  const { env } = options;
  const path = (env.PATH ?? "").split(delimiter).filter((folder) => folder !== "");

  if (env.KUBEBUILDER_ASSETS) {
    const assets = lookIn([env.KUBEBUILDER_ASSETS], path);
    if (assets) return assets;
    throw new Error(
      `KUBEBUILDER_ASSETS names ${env.KUBEBUILDER_ASSETS}, which lacks an executable etcd or kube-apiserver. ` +
        "Point it at a folder that holds both, or unset it to have them fetched.",
    );
  }

  const cache = resolve(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "kubactor");
  const condaFolder = join(cache, `conda-forge-${KUBERNETES_VERSION}-${PLATFORM}`);
  const envtestFolder = join(cache, `envtest-${KUBERNETES_VERSION}-${PLATFORM}`);
  const present = lookIn(path, path) ?? lookIn([condaFolder], path);
  if (present) return present;

  // conda-forge comes first because only it has the controller manager.
  const installer = which("micromamba", path) ?? which("mamba", path) ?? which("conda", path);
  const [folder, fetcher] = installer ? [condaFolder, condaFetcher(installer)] : [envtestFolder, fetchEnvtest];
  if (!existsSync(folder)) await fill(folder, fetcher, options);
  const cached = lookIn([folder], path);
  if (cached) return cached;
  throw new Error(`${folder} lacks an executable etcd or kube-apiserver. Delete it to have them fetched again.`);
}

/** Makes `folder` appear whole or not at all, whoever else is filling it and whenever this process dies. */
async function fill(folder: string, fetcher: Fetcher, options: FetchOptions): Promise<void> {
  options.onProgress(`Fetching Kubernetes ${KUBERNETES_VERSION} into ${folder}. This happens once.`);
  await mkdir(dirname(folder), { recursive: true });
  // Beside its destination, because a rename is atomic only within one file system.
  const scratch = await makeTempFolder(join(dirname(folder), ".fetching-"));
  try {
    const fetched = await fetcher(scratch.path, options);
    const binaries = lookIn([fetched], []);
    if (!binaries) throw new Error("What arrived lacks an executable etcd or kube-apiserver.");

    // The programs stand alone, so the hundreds of megabytes that come with them are left behind.
    const kept = join(scratch.path, "kept");
    await mkdir(kept);
    const { etcd, apiServer, controllerManager, kubectl } = binaries;
    for (const file of [etcd, apiServer, controllerManager, kubectl]) {
      if (file) await rename(file, join(kept, basename(file)));
    }
    await rename(kept, folder).catch((error: unknown) => {
      // If the folder is there, another process won the race with an equally whole copy.
      if (!existsSync(folder)) throw error;
    });
  } catch (cause) {
    options.signal.throwIfAborted();
    throw new Error(
      `Could not fetch etcd and kube-apiserver. ${cause instanceof Error ? cause.message : String(cause)}\n` +
        "Try again, or set KUBEBUILDER_ASSETS to a folder that holds them.",
      { cause },
    );
  } finally {
    await scratch.remove();
  }
}

/** The two required programs must be in `folders`. The optional ones may also come from `path`. */
function lookIn(folders: string[], path: string[]): Binaries | undefined {
  const etcd = which("etcd", folders);
  const apiServer = which("kube-apiserver", folders);
  if (!etcd || !apiServer) return undefined;
  const anywhere = [...folders, ...path];
  return {
    etcd,
    apiServer,
    controllerManager: which("kube-controller-manager", anywhere),
    kubectl: which("kubectl", anywhere),
  };
}

function which(name: string, folders: string[]): string | undefined {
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
