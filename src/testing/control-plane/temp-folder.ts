import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";

export interface TempFolder {
  readonly path: string;
  /** Safe to call twice. */
  remove(): Promise<void>;
}

// `read` returns when this process ends. The pause lets the programs that write to the folder die first.
const CLEANUP_SCRIPT = 'read -r _; sleep 1; rm -rf -- "$1"';

/** Makes a folder that only this user can enter, and that is removed even if this process gets kill -9. */
export async function makeTempFolder(prefix: string): Promise<TempFolder> {
  const path = await mkdtemp(prefix);
  const cleaner = spawn("/bin/sh", ["-c", CLEANUP_SCRIPT, "janitor", path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  // Without a cleaner the folder still works, and `remove` still removes it.
  const exited = once(cleaner, "exit").catch(() => undefined);
  return {
    path,
    async remove(): Promise<void> {
      try {
        await rm(path, { recursive: true, force: true, maxRetries: 3 });
      } finally {
        cleaner.kill("SIGKILL");
        await exited;
      }
    },
  };
}
