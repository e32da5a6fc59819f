import type { AnyEventObject } from "xstate";
import type { TaskOutcome } from "../../core/step/task-reports.ts";
import type { KubeObject } from "../../resource/object.ts";
import { findAgainDelay, type TaskArgs, type Work } from "../../resource/task.ts";
import { type UncaughtHandler, withUncaughtHandler } from "../actor/uncaught-errors.ts";

export type AttemptOutcome = TaskOutcome | { type: "again"; delay: number };

/** One execution of any kind of work. Once it has been stopped, nothing that it does is heard. */
export class TaskAttempt {
  /** Resolves when the work has really ended, clean-up included, which may be long after it was stopped. */
  readonly settled: Promise<void>;
  readonly #abort: AbortController = new AbortController();
  readonly #onUncaught: UncaughtHandler;
  #isSettled: boolean = false;

  /** The work begins in a microtask, so that `hear` is never called before the attempt exists. */
  constructor(
    work: Work,
    argsFor: (signal: AbortSignal) => TaskArgs<KubeObject>,
    input: unknown,
    hear: (outcome: AttemptOutcome) => void,
    onUncaught: UncaughtHandler,
  ) {
    this.#onUncaught = onUncaught;
    const { signal } = this.#abort;
    const tell = (outcome: AttemptOutcome): void => (signal.aborted ? undefined : hear(outcome));
    this.settled = Promise.resolve()
      .then(() =>
        signal.aborted ? undefined : withUncaughtHandler(onUncaught, () => perform(work, argsFor(signal), input, tell)),
      )
      .then(toOutcome, (error: unknown): AttemptOutcome => ({ type: "failed", error }))
      .then((outcome) => {
        this.#isSettled = true;
        tell(outcome);
      });
  }

  /** Aborts the signal, also of finished work, whose leftovers must not go on using `kube`. Returns whether it still runs. */
  stop(reason: unknown): boolean {
    const cause = typeof reason === "string" && !this.#isSettled ? new DOMException(reason, "AbortError") : reason;
    // The task's own listeners run in here.
    withUncaughtHandler(this.#onUncaught, () => this.#abort.abort(cause));
    return !this.#isSettled;
  }
}

function toOutcome(output: unknown): AttemptOutcome {
  const delay = findAgainDelay(output);
  return delay === undefined ? { type: "done", output } : { type: "again", delay };
}

async function perform(
  work: Work,
  args: TaskArgs<KubeObject>,
  input: unknown,
  tell: (outcome: TaskOutcome) => void,
): Promise<unknown> {
  if (work.type === "promise") return work.run(args, input);

  const aborted = new Promise<void>((resolve) =>
    args.signal.addEventListener("abort", () => resolve(), { once: true }),
  );
  const send = (event: unknown): void => {
    if (typeof (event as AnyEventObject | undefined)?.type === "string") {
      tell({ type: "event", event: event as AnyEventObject });
    } else {
      tell({
        type: "failed",
        error: new Error("It sent something that is not an event. An event is an object with a type."),
      });
    }
  };
  if (work.type === "callback") {
    const cleanUp = await work.run(args, input, send);
    await aborted;
    return typeof cleanUp === "function" ? cleanUp() : undefined;
  }

  let subscription: { unsubscribe(): void } | undefined;
  const ended = new Promise<void>((complete, error) => {
    const next = work.emits === "events" ? send : (value: unknown): void => tell({ type: "snapshot", value });
    subscription = work.run(args, input).subscribe({ next, error, complete });
  });
  return Promise.race([ended, aborted]).finally(() => subscription?.unsubscribe());
}
