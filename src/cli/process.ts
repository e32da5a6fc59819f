import type { Command } from "commander";

/** How long a finished command waits for a reader of its log that has fallen behind. */
const LOG_GRACE = 2000;

/** Runs a command line as the whole process: it handles signals, reports a failure, and exits. */
export async function runProcess(
  loadProgram: () => Promise<Command>,
  onFailure?: (error: unknown) => void,
): Promise<void> {
  // The kernel drops a signal for a container's first process unless it has a handler, so the handlers are set before the
  // program is loaded.
  for (const [signal, number] of Object.entries({ SIGHUP: 1, SIGINT: 2, SIGTERM: 15 })) {
    // A command that shuts down gracefully adds a listener of its own, and this one then does nothing.
    process.on(signal, () => process.listenerCount(signal) === 1 && process.exit(128 + number));
  }
  // The reader may close the pipe early, as in `kubactor crds website | head`.
  process.stdout.on("error", () => process.exit());
  // A controller keeps running when the reader of its log has gone.
  process.stderr.on("error", () => {});

  try {
    await (await loadProgram()).parseAsync();
  } catch (error) {
    onFailure?.(error);
    const { explainError: explain } = await import("../kube/errors.ts");
    const { printable } = await import("./terminal.ts");
    console.error(`kubactor: ${printable(explain(error))}`);
    if (process.env.KUBACTOR_DEBUG) console.error(error);
    process.exitCode = 1;
  }
  // Whatever a controller's module has left open must not keep a finished command alive.
  process.stdout.write("", () => {
    setTimeout(() => process.exit(), LOG_GRACE);
    setImmediate(() => process.stderr.write("", () => process.exit()));
  });
}
