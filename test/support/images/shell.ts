import { execFile, type ExecFileOptions } from "node:child_process";
import { promisify } from "node:util";

/** Runs a program, and returns its standard output. If it fails, the error has the end of both outputs. */
export async function run(program: string, args: string[], options: ExecFileOptions = {}) {
  try {
    const running = promisify(execFile)(program, args, { ...options, encoding: "utf8", maxBuffer: 2 ** 26 });
    return (await running).stdout.trim();
  } catch (error: any) {
    throw new Error(`${error.stdout?.slice(-3000)}\n${error.message.slice(-3000)}`);
  }
}
