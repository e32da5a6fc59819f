import { access, constants, mkdir, readdir, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";

/** Programs write into these folders. Each is created anew with links to its entries, so that it is writable too. */
const WRITTEN = [".ansible", ".cache", ".config", ".kube", ".local"];
/** Ansible's own working folders in `.ansible`, which an image has if Ansible ran while it was built. */
const ANSIBLE_SCRATCH = ["tmp", "cp", "pc"];

/**
 * Returns the HOME for a run. That is the operator's own, if it is writable. On a read-only root it is `substitute`,
 * which is removed with the run, and links to all that the image has installed in the real one, such as collections.
 */
export async function provideHome(env: NodeJS.ProcessEnv, substitute: string): Promise<string> {
  const home = env.HOME || homedir();
  try {
    await access(home, constants.W_OK);
    return home;
  } catch {
    await linkEntries(home, substitute, WRITTEN);
    for (const name of WRITTEN) {
      await linkEntries(join(home, name), join(substitute, name), name === ".ansible" ? ANSIBLE_SCRATCH : []);
    }
    return substitute;
  }
}

/** Creates `to` with a link to each entry of `from`. If `from` is missing or unreadable, `to` stays empty. */
async function linkEntries(from: string, to: string, except: readonly string[]): Promise<void> {
  await mkdir(to, { mode: 0o700 });
  const names = await readdir(from).catch((): string[] => []);
  await Promise.all(
    names.filter((name) => !except.includes(name)).map((name) => symlink(join(from, name), join(to, name))),
  );
}
