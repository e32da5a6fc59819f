import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, createReadStream, mkdirSync, openSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { hiderFor, Log } from "./log.ts";
import { type Order, type Stage, StageError } from "./protocol.ts";

/** How long a program has to save state after being interrupted. */
export const GRACE = 90_000;

export interface Ended {
  succeeded: boolean;
  /** What it printed, unless `onLine` took that. It is for parsing only, since it may hold credentials. */
  raw: string;
  /** The same, fit to be shown. */
  output: string;
}

/** The folder and the clock of one run, in which its programs are run. No program is ever run through a shell. */
export class Workshop {
  readonly order: Order;
  readonly folder: string;
  /** The working directory of every program. */
  readonly checkout: string;
  readonly hide: (text: string) => string;
  readonly #stopped: AbortSignal;
  readonly #env: NodeJS.ProcessEnv;

  constructor(order: Order, folder: string, stopped: AbortSignal, env: NodeJS.ProcessEnv) {
    this.order = order;
    this.folder = folder;
    this.checkout = join(folder, "checkout");
    this.hide = hiderFor(order);
    this.#stopped = stopped;
    this.#env = { ...env, HOME: folder, LC_ALL: "C" };
    mkdirSync(this.checkout);
  }

  /** Throws only if the program cannot be started, or the run was stopped. */
  async run(
    stage: Stage,
    program: string,
    args: string[],
    options: { env?: NodeJS.ProcessEnv; onLine?: (line: string) => void } = {},
  ): Promise<Ended> {
    this.#throwIfStopped(stage);
    // A file, not a pipe: should this process be killed, the program can still finish and save its state.
    const file = join(this.folder, "output");
    const output = openSync(file, "w", 0o600);
    // The local runner takes a run to be alive for as long as any process has descriptor 3.
    const lifeline = this.#env.STEP_LIFELINE ? [3] : [];
    const child = spawn(program, args, {
      cwd: this.checkout,
      env: { ...this.#env, ...options.env },
      stdio: ["ignore", output, output, ...lifeline],
    });
    closeSync(output);
    const interrupt = (): void => {
      child.kill("SIGINT");
      setTimeout(() => child.kill("SIGKILL"), GRACE).unref();
    };
    this.#stopped.addEventListener("abort", interrupt);
    const [code] = await once(child, "exit")
      .catch((error: Error) => Promise.reject(new StageError(stage, `Cannot run ${program}: ${error.message}`)))
      .finally(() => this.#stopped.removeEventListener("abort", interrupt));

    const [log, raw] = [new Log(this.hide), new Log((line) => line)];
    for await (const line of createInterface(createReadStream(file))) {
      if (options.onLine) options.onLine(line);
      else for (const each of [log, raw]) each.add(line);
    }
    if (code !== 0) this.#throwIfStopped(stage);
    return { succeeded: code === 0, raw: raw.text(), output: log.text() };
  }

  /** Like `run`, but a failure is thrown, with what the program said. Returns the raw output. */
  async must(...call: Parameters<Workshop["run"]>): Promise<string> {
    const { succeeded, raw, output } = await this.run(...call);
    if (!succeeded) throw new StageError(call[0], output);
    return raw;
  }

  #throwIfStopped(stage: Stage): void {
    if (this.#stopped.aborted) throw new StageError(stage, String(this.#stopped.reason));
  }
}
