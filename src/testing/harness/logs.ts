import { type Logger, pino } from "pino";

/** Turns the warnings and errors of processes into lines of a trace. Many runs share one, since a logger is slow to make. */
export class Logs {
  readonly #listeners: Map<number, (text: string) => void> = new Map();
  readonly #root: Logger = pino(
    { level: "warn", base: undefined, timestamp: false },
    { write: (line) => this.#hear(JSON.parse(line)) },
  );
  #opened: number = 0;

  open(listener: (text: string) => void): { log: Logger; close(this: void): void } {
    const kubactorProcess = ++this.#opened;
    this.#listeners.set(kubactorProcess, listener);
    return { log: this.#root.child({ kubactorProcess }), close: () => void this.#listeners.delete(kubactorProcess) };
  }

  #hear({ kubactorProcess, object, msg }: { kubactorProcess: number; object?: string; msg?: string }): void {
    this.#listeners.get(kubactorProcess)?.(`log${object ? ` of ${object}` : ""}: ${msg}`);
  }
}
