import type { AnyEventObject } from "xstate";
import type { TaskOutcome } from "../../core/step/task-reports.ts";
import { type ChildWait, findChildWait } from "../../resource/child-resource.ts";
import type { KubeObject } from "../../resource/object.ts";
import { findAgainDelay, type TaskArgs, type Work } from "../../resource/task.ts";
import { type UncaughtHandler, withUncaughtHandler } from "../actor/uncaught-errors.ts";

export type AttemptOutcome = TaskOutcome | { type: "again"; delay: number } | ({ type: "waiting" } & ChildWait);

/** One attempt of a promise, a callback or an observable. Once it has been aborted, nothing that it does is reported. */
export class TaskAttempt {
  /** Resolves when the work has really ended, clean-up included, which may be long after it was aborted. */
  readonly settled: Promise<void>;
  readonly #controller: AbortController = new AbortController();
  readonly #onUncaught: UncaughtHandler;
  #isSettled: boolean = false;

  /** The work begins in a microtask, so that `onOutcome` is never called before the attempt exists. */
  constructor(
    work: Work,
    createArgs: (signal: AbortSignal) => TaskArgs<KubeObject>,
    input: unknown,
    onOutcome: (outcome: AttemptOutcome) => void,
    onUncaught: UncaughtHandler,
  ) {
    this.#onUncaught = onUncaught;
    const { signal } = this.#controller;
    const report = (outcome: AttemptOutcome): void => (signal.aborted ? undefined : onOutcome(outcome));
    this.settled = Promise.resolve()
      .then(() =>
        signal.aborted
          ? undefined
          : withUncaughtHandler(onUncaught, () => perform(work, createArgs(signal), input, report)),
      )
      .then(toOutcome, (error: unknown): AttemptOutcome => ({ type: "failed", error }))
      .then((outcome) => {
        this.#isSettled = true;
        report(outcome);
      });
  }

  /** Returns whether the work is still running. Finished work is aborted too, so that code it left behind cannot go on using `kube`. */
  abort(reason: unknown): boolean {
    const cause = typeof reason === "string" && !this.#isSettled ? new DOMException(reason, "AbortError") : reason;
    // The task's own abort listeners run inside this call, and may throw.
    withUncaughtHandler(this.#onUncaught, () => this.#controller.abort(cause));
    return !this.#isSettled;
  }
}

function toOutcome(output: unknown): AttemptOutcome {
  const wait = findChildWait(output);
  if (wait) return { type: "waiting", ...wait };
  const delay = findAgainDelay(output);
  return delay === undefined ? { type: "done", output } : { type: "again", delay };
}

async function perform(
  work: Work,
  args: TaskArgs<KubeObject>,
  input: unknown,
  report: (outcome: TaskOutcome) => void,
): Promise<unknown> {
  if (work.type === "promise") return work.run(args, input);

  const aborted = new Promise<void>((resolve) =>
    args.signal.addEventListener("abort", () => resolve(), { once: true }),
  );
  const send = (event: unknown): void => {
    if (typeof (event as AnyEventObject | undefined)?.type === "string") {
      report({ type: "event", event: event as AnyEventObject });
    } else {
      report({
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
    const next = work.emits === "events" ? send : (value: unknown): void => report({ type: "snapshot", value });
    subscription = work.run(args, input).subscribe({ next, error, complete });
  });
  return Promise.race([ended, aborted]).finally(() => subscription?.unsubscribe());
}
