import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Starts the built command line as a real process. It sees no cluster but the one that `env` names. */
export function startCli(args: string[], env: NodeJS.ProcessEnv = {}, nodeArgs: string[] = []) {
  const child = spawn(process.execPath, [...nodeArgs, `${ROOT}dist/src/cli/main.js`, ...args], {
    cwd: ROOT,
    env: { PATH: process.env.PATH, HOME: `${ROOT}test/no-such-home`, ...env },
  });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (chunk) => (output.stdout += chunk));
  child.stderr.setEncoding("utf8").on("data", (chunk) => (output.stderr += chunk));
  const ended = once(child, "close").then(([code]) => ({ code: code as number | null, ...output }));
  onTestFinished(({ task }) => {
    if (task.result?.state === "fail") console.log(output.stdout + output.stderr);
    child.kill("SIGKILL");
  });
  return {
    pid: child.pid as number,
    output,
    ended,
    untilSays: (text: string) => expect.poll(() => output.stdout + output.stderr, { timeout: 60_000 }).toContain(text),
    kill(signal: NodeJS.Signals) {
      child.kill(signal);
      return ended;
    },
  };
}

export const runCli = (...args: Parameters<typeof startCli>) => startCli(...args).ended;
