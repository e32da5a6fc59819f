import { AsyncLocalStorage } from "node:async_hooks";
import type { Logger } from "pino";
import { messageOf } from "../resource/errors.ts";

/** Is told of an error that nothing caught, in code that it set going. */
export type UncaughtHandler = (error: unknown) => void;

/** Exists only in a process that `catchUncaughtErrors` was called in. A test runner reports such errors itself. */
let handlers: AsyncLocalStorage<UncaughtHandler> | undefined;

/** Runs `action` so that `handler` hears of what its timers, callbacks and promises throw later on. */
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
