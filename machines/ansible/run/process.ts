import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { packagePath } from "../package-path.ts";
import type { Command } from "./inputs.ts";
import { type Leash, PATIENCE } from "./leash.ts";

/** Runs ansible-runner until it ends or `signal` stops it. Resolves to its exit code, or the signal that killed it. */
export async function execute(
  { args, env }: Command,
  leash: Leash,
  signal: AbortSignal,
  onLine: (line: string) => Promise<void>,
): Promise<number | string> {
  signal.throwIfAborted();
  const held = openSync(leash.path, constants.O_RDONLY | constants.O_NONBLOCK);
  const child = spawn("/bin/sh", [packagePath("support/bin/supervise"), ...args], {
    env: { ...env, KUBACTOR_RUN: leash.folder },
    stdio: ["ignore", "pipe", "ignore", held],
    // In its own process group the run does not get Ctrl-C. Only the operator does, and gives it time to finish.
    detached: true,
  });
  closeSync(held);

  let impatience: NodeJS.Timeout | undefined;
  const stop = (): void => {
    leash.drop();
    impatience = setTimeout(() => {
      if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    }, PATIENCE);
  };
  const read = async (): Promise<void> => {
    for await (const line of createInterface({ input: child.stdout as Readable, crlfDelay: Infinity })) {
      await onLine(line);
    }
  };
  signal.addEventListener("abort", stop, { once: true });
  try {
    const [[code, killer]] = await Promise.all([once(child, "exit"), read()]);
    return code ?? killer;
  } finally {
    signal.removeEventListener("abort", stop);
    clearTimeout(impatience);
    child.stdout?.destroy();
  }
}
