import { once } from "node:events";
import { basename, join } from "node:path";
import type { Fetcher } from "./fetcher.ts";
import { supervise } from "./supervised-process.ts";

/**
 * Returns a fetcher that installs packages from conda-forge, and no other channel, with the micromamba, mamba or conda
 * at `installer`.
 */
export function condaFetcher(installer: string, packages: readonly string[]): Fetcher {
  return async (scratch, { env, signal, onProgress }) => {
    signal.throwIfAborted();
    onProgress(`Installing ${packages.join(", ")} from conda-forge with ${basename(installer)}`);
    const prefix = join(scratch, "prefix");
    const args = ["create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    // The prefix is private to kubactor, so it is kept out of the user's list of environments. micromamba has no such
    // setting.
    const unlisted = { ...env, CONDA_REGISTER_ENVS: "false" };
    const install = supervise(installer, [...args, ...packages], scratch, unlisted);
    const exit = await Promise.race([install.exited, once(signal, "abort").then(() => undefined)]);
    await install.stop();
    signal.throwIfAborted();
    if (!exit?.succeeded) throw new Error(exit?.report);
    return join(prefix, "bin");
  };
}
