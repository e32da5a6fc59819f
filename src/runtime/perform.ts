import type { AnyEventObject } from "xstate";
import type { Outcome } from "../core/report.ts";
import type { KubeObject } from "../resource/object.ts";
import type { TaskArgs, Work } from "../resource/task.ts";

/**
 * Runs one attempt of any kind of work. It settles only when the work has really ended, clean-up included,
 * which for a callback is after the signal is aborted. What the work sends meanwhile goes to `tell`.
 */
export async function perform(
  work: Work,
  args: TaskArgs<KubeObject>,
  input: unknown,
  tell: (outcome: Outcome) => void,
): Promise<unknown> {
  if (work.type === "promise") return work.run(args, input);

  const aborted = new Promise<void>((resolve) =>
    args.signal.addEventListener("abort", () => resolve(), { once: true }),
  );
  const send = (event: unknown): void => {
    if (typeof (event as AnyEventObject | undefined)?.type === "string")
      tell({ type: "event", event: event as AnyEventObject });
    else
      tell({
        type: "failed",
        error: new Error("It sent something that is not an event. An event is an object with a type."),
      });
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
