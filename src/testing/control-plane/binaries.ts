import { existsSync } from "node:fs";
import { join } from "node:path";
import { condaFetcher } from "./conda.ts";
import { fetchEnvtest } from "./envtest.ts";
import { type Fetcher, type FetchOptions, KUBERNETES_VERSION, PLATFORM } from "./fetcher.ts";
import { cacheFolder, fillCacheFolder, findCondaInstaller, pathOf, which } from "./program.ts";

const PACKAGES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`, "etcd"];

/** Absolute paths of the control plane's programs. */
export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string | undefined;
  readonly kubectl: string | undefined;
}

/**
 * Finds the control plane's programs. It looks in KUBEBUILDER_ASSETS, then on PATH, and then in the user's cache, which
 * it fills if need be.
 */
export async function findBinaries(options: FetchOptions): Promise<Binaries> {
  const { env } = options;
  const path = pathOf(env);

  if (env.KUBEBUILDER_ASSETS) {
    const assets = findInFolders([env.KUBEBUILDER_ASSETS], path);
    if (assets) return assets;
    throw new Error(
      `KUBEBUILDER_ASSETS names ${env.KUBEBUILDER_ASSETS}, which lacks an executable etcd or kube-apiserver. ` +
        "Point it at a folder that holds both, or unset it to have them fetched.",
    );
  }

  const cache = cacheFolder(env);
  const condaFolder = join(cache, `conda-forge-${KUBERNETES_VERSION}-${PLATFORM}`);
  const envtestFolder = join(cache, `envtest-${KUBERNETES_VERSION}-${PLATFORM}`);
  const present = findInFolders(path, path) ?? findInFolders([condaFolder], path);
  if (present) return present;

  // conda-forge comes first because only it has the controller manager.
  const installer = findCondaInstaller(path);
  const [folder, fetcher] = installer
    ? [condaFolder, condaFetcher(installer, PACKAGES)]
    : [envtestFolder, fetchEnvtest];
  if (!existsSync(folder)) await fetchInto(folder, fetcher, options);
  const cached = findInFolders([folder], path);
  if (cached) return cached;
  throw new Error(`${folder} lacks an executable etcd or kube-apiserver. Delete it to have them fetched again.`);
}

async function fetchInto(folder: string, fetcher: Fetcher, options: FetchOptions): Promise<void> {
  options.onProgress(`Fetching Kubernetes ${KUBERNETES_VERSION} into ${folder}. This happens once.`);
  const listPrograms = (fetched: string): string[] => {
    const binaries = findInFolders([fetched], []);
    if (!binaries) throw new Error("What arrived lacks an executable etcd or kube-apiserver.");
    return Object.values(binaries).filter(Boolean);
  };
  await fillCacheFolder(folder, fetcher, listPrograms, options).catch((cause: unknown) => {
    options.signal.throwIfAborted();
    throw new Error(
      `Could not fetch etcd and kube-apiserver. ${cause instanceof Error ? cause.message : String(cause)}\n` +
        "Try again, or set KUBEBUILDER_ASSETS to a folder that holds them.",
      { cause },
    );
  });
}

/** The two required programs must be in `folders`. The optional ones may also come from `path`. */
function findInFolders(folders: string[], path: string[]): Binaries | undefined {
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
