import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, createReadStream, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { BoundedLog } from "./log.ts";
import { GRACE_PERIOD, type StepRequest, type StepStage, StageError } from "./protocol.ts";
import { listCredentials, Redaction } from "./redaction.ts";

export interface ProgramResult {
  succeeded: boolean;
  /** What the program printed, except what went to the file `stdout`. It may hold credentials, so never show it. */
  raw: string;
  /** The same text with credentials redacted. */
  output: string;
}

export interface ProgramOptions {
  env?: NodeJS.ProcessEnv;
  /** The working directory, which is the checkout by default. */
  cwd?: string;
  /** A file that takes the program's standard output, whatever its size. */
  stdout?: string;
}

/**
 * What the parts of one step share: its request, its folder and the values to redact. It runs the step's programs,
 * never through a shell, and interrupts them when the step is stopped.
 */
export class StepContext {
  readonly request: StepRequest;
  readonly folder: string;
  readonly checkout: string;
  readonly #redaction: Redaction = new Redaction();
  readonly redact: (text: string) => string = this.#redaction.redact;
  readonly #stopped: AbortSignal;
  readonly #env: NodeJS.ProcessEnv;

  constructor(request: StepRequest, folder: string, stopped: AbortSignal, env: NodeJS.ProcessEnv) {
    this.request = request;
    this.folder = folder;
    this.checkout = join(folder, "checkout");
    this.#stopped = stopped;
    this.#env = { ...env, HOME: folder, LC_ALL: "C" };
    this.hide(listCredentials(request));
    mkdirSync(this.checkout, { recursive: true });
  }

  /** Makes `redact` hide these values from now on. */
  hide(values: readonly string[]): void {
    this.#redaction.add(values);
  }

  /** Returns a context in a subfolder, in which the code of another request can be checked out. */
  createNested(name: string, request: StepRequest): StepContext {
    return new StepContext(request, join(this.folder, name), this.#stopped, this.#env);
  }

  /** Writes a file beside the checkout, and returns its path. */
  write(name: string, content: string | Buffer): string {
    const file = join(this.folder, name);
    writeFileSync(file, content, { mode: 0o600 });
    return file;
  }

  /** Runs a program. It throws only if the program cannot be started, or if the step was stopped. */
  async run(stage: StepStage, program: string, args: string[], options: ProgramOptions = {}): Promise<ProgramResult> {
    this.#throwIfStopped(stage);
    // Output goes to files and not to pipes, so that the program can finish and save state even if we are killed.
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
      setTimeout(() => child.kill("SIGKILL"), GRACE_PERIOD).unref();
    };
    this.#stopped.addEventListener("abort", interrupt);
    const [code] = await once(child, "exit")
      .catch((error: Error) => Promise.reject(new StageError(stage, `Cannot run ${program}: ${error.message}`)))
      .finally(() => this.#stopped.removeEventListener("abort", interrupt));
    if (code !== 0) this.#throwIfStopped(stage);

    const [log, raw] = [new BoundedLog(this.redact), new BoundedLog((line) => line)];
    for await (const line of readLines(file)) for (const each of [log, raw]) each.add(line);
    return { succeeded: code === 0, raw: raw.text(), output: log.text() };
  }

  /** Like `run`, but a failure is thrown, with what the program said. Returns the raw output. */
  async runOrThrow(...call: Parameters<StepContext["run"]>): Promise<string> {
    const { succeeded, raw, output } = await this.run(...call);
    if (!succeeded) throw new StageError(call[0], output);
    return raw;
  }

  #throwIfStopped(stage: StepStage): void {
    if (this.#stopped.aborted) throw new StageError(stage, String(this.#stopped.reason));
  }
}

export function readLines(file: string): AsyncIterable<string> {
  return createInterface(createReadStream(file));
}
