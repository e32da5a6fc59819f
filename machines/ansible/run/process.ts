import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { packagePath } from "../package-path.ts";
import type { RunnerCommand } from "./inputs.ts";
import { type ProcessLock, STOP_GRACE_PERIOD } from "./process-lock.ts";

/** Runs ansible-runner until it ends or `signal` stops it. Resolves to its exit code, or the signal that killed it. */
export async function executeRunner(
  { args, env }: RunnerCommand,
  lock: ProcessLock,
  signal: AbortSignal,
  onLine: (line: string) => Promise<void>,
): Promise<number | string> {
  signal.throwIfAborted();
  const readEnd = openSync(lock.path, constants.O_RDONLY | constants.O_NONBLOCK);
  const child = spawn("/bin/sh", [packagePath("support/bin/supervise"), ...args], {
    env: { ...env, KUBACTOR_RUN: lock.folder },
    stdio: ["ignore", "pipe", "ignore", readEnd],
    // In its own process group the run does not get Ctrl-C. Only the operator does, and gives it time to finish.
    detached: true,
  });
  closeSync(readEnd);

  let killTimer: NodeJS.Timeout | undefined;
  const stop = (): void => {
    lock.stopProcesses();
    killTimer = setTimeout(() => {
      if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    }, STOP_GRACE_PERIOD);
  };
  const read = async (): Promise<void> => {
    for await (const line of createInterface({ input: child.stdout as Readable, crlfDelay: Infinity })) {
      await onLine(line);
    }
  };
  signal.addEventListener("abort", stop, { once: true });
  try {
    const [[code, exitSignal]] = await Promise.all([once(child, "exit"), read()]);
    return code ?? exitSignal;
  } finally {
    signal.removeEventListener("abort", stop);
    clearTimeout(killTimer);
    child.stdout?.destroy();
  }
}
