import { AsyncLocalStorage } from "node:async_hooks";
import type { Logger } from "pino";
import type { Task } from "../../core/chart/chart.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import type { Problem } from "../../core/status/status.ts";
import { messageOf, findThrowSite } from "../../resource/errors.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";

/** Is told of an error that nothing caught, in code that was started under it. */
export type UncaughtHandler = (error: unknown) => void;

/** Exists only in a process that `catchUncaughtErrors` was called in. A test runner reports such errors itself. */
let handlers: AsyncLocalStorage<UncaughtHandler> | undefined;

/** Runs `action` so that `handler` gets whatever its timers, callbacks and promises throw later on. */
export function withUncaughtHandler<T>(handler: UncaughtHandler, action: () => T): T {
  return handlers ? handlers.run(handler, action) : action();
}

/**
 * Makes an uncaught exception or an unhandled rejection the failure of the object whose code caused it.
 * An exception that belongs to no object still ends the process, since nothing tells what it has left broken.
 */
export function catchUncaughtErrors(log: Logger): void {
  const storage = (handlers ??= new AsyncLocalStorage());
  process.on("unhandledRejection", (error) => {
    const handler = storage.getStore();
    if (handler) handler(error);
    else log.error(`A promise was rejected and nothing awaited it: ${messageOf(error)}`);
  });
  process.on("uncaughtException", (error) => {
    const handler = storage.getStore();
    if (handler) return handler(error);
    log.fatal({ err: error }, `An exception outside any task was not caught, so the process ends: ${messageOf(error)}`);
    process.exit(1);
  });
}

interface FailureHost {
  readonly secrets: Redactor;
  view(): ResourceView;
  logger(): Logger;
  wake(): void;
}

/** Holds the error thrown by code that one actor left running. Status shows it until the resource changes, or its task next succeeds. */
export class UncaughtFailure {
  readonly #host: FailureHost;
  #failure: { problem: Problem; task: Task | undefined; fingerprint: string } | undefined;

  constructor(host: FailureHost) {
    this.#host = host;
  }

  get problem(): Problem | undefined {
    return this.#failure?.problem;
  }

  /** Without a task, it was an action that left the code running. */
  report(error: unknown, task?: Task): void {
    // Work that stops because it was aborted has not failed. Only the first error is kept, because an interval that keeps
    // throwing would otherwise cause a status write each time.
    if ((error instanceof Error && error.name === "AbortError") || this.#failure) return;
    const host = this.#host;
    const source = task ? `The task ${task.name}` : "An action";
    const message = `${source} left code running, which threw: ${messageOf(host.secrets.redact(error))}`;
    host.logger().error({ at: findThrowSite(error) }, message);
    this.#failure = { problem: { reason: "UncaughtError", message }, task, fingerprint: host.view().fingerprint };
    host.wake();
  }

  resourceSeen(fingerprint: string): void {
    if (fingerprint !== this.#failure?.fingerprint) this.#failure = undefined;
  }

  taskSucceeded(task: Task): void {
    if (task === this.#failure?.task) this.#failure = undefined;
  }
}
