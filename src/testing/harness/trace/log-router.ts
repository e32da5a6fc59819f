import { type Logger, pino } from "pino";

/**
 * Passes the warnings and errors that each process logs to that process's listener. Many runs share one router, because
 * a logger is slow to create.
 */
export class LogRouter {
  readonly #listeners: Map<number, (text: string) => void> = new Map();
  readonly #root: Logger = pino(
    { level: "warn", base: undefined, timestamp: false },
    { write: (line) => this.#route(JSON.parse(line)) },
  );
  #opened: number = 0;

  open(listener: (text: string) => void): { log: Logger; close(this: void): void } {
    const kubactorProcess = ++this.#opened;
    this.#listeners.set(kubactorProcess, listener);
    return { log: this.#root.child({ kubactorProcess }), close: () => void this.#listeners.delete(kubactorProcess) };
  }

  #route({ kubactorProcess, object, msg }: { kubactorProcess: number; object?: string; msg?: string }): void {
    this.#listeners.get(kubactorProcess)?.(`log${object ? ` of ${object}` : ""}: ${msg}`);
  }
}
