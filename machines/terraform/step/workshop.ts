import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, createReadStream, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Log } from "./log.ts";
import { type Order, type Stage, StageError } from "./protocol.ts";
import { credentialsOf, Redaction } from "./redaction.ts";

/** How long a program has to save state after being interrupted. */
export const GRACE = 90_000;

export interface Ended {
  succeeded: boolean;
  /** What it printed, but for what went to `stdout`. It is for parsing only, since it may hold credentials. */
  raw: string;
  /** The same, fit to be shown. */
  output: string;
}

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  /** The checkout by default. */
  cwd?: string;
  /** A file that takes the program's standard output, whatever its size. */
  stdout?: string;
}

/** The folder and the clock of one run, in which its programs are run. No program is ever run through a shell. */
export class Workshop {
  readonly order: Order;
  readonly folder: string;
  readonly checkout: string;
  readonly #redaction: Redaction = new Redaction();
  readonly redact: (text: string) => string = this.#redaction.redact;
  readonly #stopped: AbortSignal;
  readonly #env: NodeJS.ProcessEnv;

  constructor(order: Order, folder: string, stopped: AbortSignal, env: NodeJS.ProcessEnv) {
    this.order = order;
    this.folder = folder;
    this.checkout = join(folder, "checkout");
    this.#stopped = stopped;
    this.#env = { ...env, HOME: folder, LC_ALL: "C" };
    this.hide(credentialsOf(order));
    mkdirSync(this.checkout, { recursive: true });
  }

  /** Has `redact` hide these values from now on. */
  hide(values: readonly string[]): void {
    this.#redaction.add(values);
  }

  /** A workshop inside this one, for the code of another order. */
  nested(name: string, order: Order): Workshop {
    return new Workshop(order, join(this.folder, name), this.#stopped, this.#env);
  }

  /** Writes a file beside the checkout, and returns its path. */
  write(name: string, content: string | Buffer): string {
    const file = join(this.folder, name);
    writeFileSync(file, content, { mode: 0o600 });
    return file;
  }

  /** Throws only if the program cannot be started, or the run was stopped. */
  async run(stage: Stage, program: string, args: string[], options: RunOptions = {}): Promise<Ended> {
    this.#throwIfStopped(stage);
    // Files, not pipes: should this process be killed, the program can still finish and save its state.
    const file = join(this.folder, "output");
    const stderr = openSync(file, "w", 0o600);
    const stdout = options.stdout ? openSync(options.stdout, "w", 0o600) : stderr;
    // The local runner takes a run to be alive for as long as any process has descriptor 3.
    const lifeline = this.#env.STEP_LIFELINE ? [3] : [];
    const child = spawn(program, args, {
      cwd: options.cwd ?? this.checkout,
      env: { ...this.#env, ...options.env },
      stdio: ["ignore", stdout, stderr, ...lifeline],
    });
    for (const descriptor of new Set([stdout, stderr])) closeSync(descriptor);
    const interrupt = (): void => {
      child.kill("SIGINT");
      setTimeout(() => child.kill("SIGKILL"), GRACE).unref();
    };
    this.#stopped.addEventListener("abort", interrupt);
    const [code] = await once(child, "exit")
      .catch((error: Error) => Promise.reject(new StageError(stage, `Cannot run ${program}: ${error.message}`)))
      .finally(() => this.#stopped.removeEventListener("abort", interrupt));
    if (code !== 0) this.#throwIfStopped(stage);

    const [log, raw] = [new Log(this.redact), new Log((line) => line)];
    for await (const line of linesOf(file)) for (const each of [log, raw]) each.add(line);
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

export function linesOf(file: string): AsyncIterable<string> {
  return createInterface(createReadStream(file));
}
