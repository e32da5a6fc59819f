import { execFile } from "node:child_process";
import { closeSync, constants, existsSync, openSync } from "node:fs";
import { lstat, mkdir, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";

const POLL = 20;
/** How long the processes of a run get to end. */
export const PATIENCE: number = 10_000;

/**
 * The folder of one object's run, with a named pipe in it. The operator alone has the writing end, and the run's
 * processes have the reading end. They stop when the pipe closes, which it also does if the operator is killed,
 * and the object's next run waits until none of them has it open. The other half is in `support/bin`.
 */
export class Leash {
  readonly folder: string;
  readonly path: string;
  #descriptor: number | undefined;

  private constructor(folder: string) {
    this.folder = folder;
    this.path = pipeIn(folder);
    this.#descriptor = openSync(this.path, constants.O_RDWR);
  }

  /** Waits until no earlier run uses the folder, and makes it anew. */
  static async take(folder: string, signal: AbortSignal): Promise<Leash> {
    await claim(dirname(folder));
    await untilFree(folder, signal);
    await remove(folder);
    await mkdir(folder, { mode: 0o700 });
    await promisify(execFile)("mkfifo", [pipeIn(folder)]);
    return new Leash(folder);
  }

  /** Removes the folders of runs that died together with an earlier operator. */
  static async sweep(root: string): Promise<void> {
    await claim(root);
    for (const name of await readdir(root)) {
      const folder = join(root, name);
      if (existsSync(pipeIn(folder)) && !isHeld(folder)) await remove(folder);
    }
  }

  /** Tells the run's processes to stop. */
  drop(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /** Stops what is left of the run, and removes its files. The pipe stays for as long as something holds it. */
  async release(): Promise<void> {
    this.drop();
    await untilFree(this.folder, AbortSignal.timeout(PATIENCE)).catch(() => {});
    await remove(isHeld(this.folder) ? join(this.folder, "data") : this.folder);
  }
}

async function claim(root: string): Promise<void> {
  await mkdir(root, { recursive: true, mode: 0o700 });
  if ((await lstat(root)).uid !== process.getuid?.()) {
    throw new Error(`${root} belongs to another user. Set TMPDIR to a folder of the operator's own.`);
  }
}

function pipeIn(folder: string): string {
  return join(folder, "leash");
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

async function untilFree(folder: string, signal: AbortSignal): Promise<void> {
  while (isHeld(folder)) await delay(POLL, undefined, { signal });
}

/** A pipe that nobody reads cannot be opened for writing without a wait. */
function isHeld(folder: string): boolean {
  try {
    closeSync(openSync(pipeIn(folder), constants.O_WRONLY | constants.O_NONBLOCK));
    return true;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ENXIO" && code !== "ENOENT") throw error;
    return false;
  }
}
