import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";

export interface SupervisedProcess {
  /** Resolves when the program ends by itself, with any code. Stays pending if `stop` ended it. */
  readonly exited: Promise<Exit>;
  /** Kills the program and its children, and resolves when it is gone. Safe to call twice. */
  stop(): Promise<void>;
}

export interface Exit {
  readonly succeeded: boolean;
  /** The program's name, how it ended, and the tail of its log. */
  readonly report: string;
}

// The shell leaves a watcher on its standard input and then becomes the program. The kernel closes that pipe however
// this process ends, kill -9 included. `kill 0` names the watcher's own process group, so it cannot hit a reused id.
const WATCHDOG = `
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } &
exec "$@" 3<&-
`;

const TAIL_LINES = 15;

/**
 * Starts a program that cannot outlive this process, in `folder` and with its output in a log there.
 * It runs in a session of its own, so Ctrl-C in the terminal does not reach it.
 */
export function supervise(path: string, args: string[], folder: string, env: NodeJS.ProcessEnv): SupervisedProcess {
  const name = basename(path);
  // The log is a file, because a full pipe would stall the program whenever this process blocks or waits in a debugger.
  const log = openSync(logFile(path, folder), "w");
  const child = spawn("/bin/sh", ["-c", WATCHDOG, name, path, ...args], {
    cwd: folder,
    env,
    detached: true,
    stdio: ["pipe", log, log],
  });
  closeSync(log);

  const ended = new Promise<{ succeeded: boolean; how: string }>((resolve) => {
    child.once("error", (error) => resolve({ succeeded: false, how: `could not be run (${error.message})` }));
    child.once("exit", (code, signal) =>
      resolve({ succeeded: code === 0, how: signal ? `was killed by ${signal}` : `exited with code ${code}` }),
    );
  });
  let isStopping = false;
  return {
    exited: new Promise((resolve) => {
      void ended.then(async ({ succeeded, how }) => {
        if (!isStopping) resolve({ succeeded, report: `${name} ${how}. ${await describeLog(path, folder)}` });
      });
    }),
    async stop(): Promise<void> {
      isStopping = true;
      child.stdin?.destroy();
      await ended;
    },
  };
}

/**
 * Returns, for an error message, the end of the log of the program that `supervise` last ran from `path` in `folder`.
 */
export async function describeLog(path: string, folder: string): Promise<string> {
  const log = (await readFile(logFile(path, folder), "utf8").catch(() => "")).trim();
  return log === "" ? "It logged nothing." : `Its log ends:\n${log.split("\n").slice(-TAIL_LINES).join("\n")}`;
}

function logFile(path: string, folder: string): string {
  return join(folder, `${basename(path)}.log`);
}
