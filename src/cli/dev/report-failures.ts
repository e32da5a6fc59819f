import { locateError } from "./locate-error.ts";
import type { WorkerReport } from "./worker-process.ts";

/** Sends a message from the worker process to `dev`. */
export function report(message: WorkerReport): void {
  process.send?.(message, () => {});
}

/**
 * Makes the worker process tell `dev` why it ends. Call it before any of the user's code is loaded. It returns the
 * function to call with an error that is caught, and that ends the process all the same.
 */
export function reportFailures(): (error: unknown) => void {
  let caught: { error: unknown } | undefined;
  let uncaught: { error: unknown } | undefined;
  process.on("uncaughtExceptionMonitor", (error) => {
    uncaught = { error };
    // If the process gets to its next turn, then the error has become the failure of one object.
    setImmediate(() => (uncaught = undefined));
  });
  process.on("exit", (code) => {
    // If the user's code has called `process.exit`, the stack of a new error leads to that call.
    const { error } = caught ?? uncaught ?? { error: new Error(`Their process exited with the code ${code}.`) };
    report({ type: "failed", problem: locateError(error) });
  });
  return (error) => (caught = { error });
}
