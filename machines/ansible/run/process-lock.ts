import { execFile } from "node:child_process";
import { closeSync, constants, existsSync, openSync } from "node:fs";
import { lstat, mkdir, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";

const POLL = 20;
/** How long the processes of a run get to end. */
export const STOP_GRACE_PERIOD: number = 10_000;

/**
 * Locks the folder of one object's run, and ties the run's processes to the operator, by means of a named pipe.
 *
 * Only the operator holds the pipe's writing end, and the run's processes hold the reading end. They stop when the pipe
 * closes, which also happens if the operator is killed. The object's next run waits until no process has the pipe open.
 * The scripts in `support/bin` are the other side.
 */
export class ProcessLock {
  readonly folder: string;
  readonly path: string;
  #descriptor: number | undefined;

  private constructor(folder: string) {
    this.folder = folder;
    this.path = getPipePath(folder);
    this.#descriptor = openSync(this.path, constants.O_RDWR);
  }

  /** Waits until no earlier run uses the folder, and then recreates it empty. */
  static async acquire(folder: string, signal: AbortSignal): Promise<ProcessLock> {
    await ensureOwnFolder(dirname(folder));
    await untilFree(folder, signal);
    await remove(folder);
    await mkdir(folder, { mode: 0o700 });
    await promisify(execFile)("mkfifo", [getPipePath(folder)]);
    return new ProcessLock(folder);
  }

  /** Removes the folders of runs that died together with an earlier operator. */
  static async removeAbandoned(root: string): Promise<void> {
    await ensureOwnFolder(root);
    for (const name of await readdir(root)) {
      const folder = join(root, name);
      if (existsSync(getPipePath(folder)) && !isHeld(folder)) await remove(folder);
    }
  }

  /** Tells the run's processes to stop. */
  stopProcesses(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /** Stops what is left of the run, and removes its files. The pipe is kept if a process still has it open. */
  async release(): Promise<void> {
    this.stopProcesses();
    await untilFree(this.folder, AbortSignal.timeout(STOP_GRACE_PERIOD)).catch(() => {});
    await remove(isHeld(this.folder) ? join(this.folder, "data") : this.folder);
  }
}

async function ensureOwnFolder(root: string): Promise<void> {
  await mkdir(root, { recursive: true, mode: 0o700 });
  if ((await lstat(root)).uid !== process.getuid?.()) {
    throw new Error(`${root} belongs to another user. Set TMPDIR to a folder of the operator's own.`);
  }
}

/** The scripts in `support/bin` use this name, and so do the runs that an earlier version has left behind. */
function getPipePath(folder: string): string {
  return join(folder, "leash");
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

async function untilFree(folder: string, signal: AbortSignal): Promise<void> {
  while (isHeld(folder)) await delay(POLL, undefined, { signal });
}

/** Whether a process has the pipe open. A non-blocking open for writing fails if the pipe has no reader. */
function isHeld(folder: string): boolean {
  try {
    closeSync(openSync(getPipePath(folder), constants.O_WRONLY | constants.O_NONBLOCK));
    return true;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ENXIO" && code !== "ENOENT") throw error;
    return false;
  }
}
