import {
  type AnyActorLogic,
  type AnyEventObject,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  type Subscribable,
} from "xstate";
import type { EventDraft } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import { type CleanUp, type TaskArgs, type Work, findOwnWork } from "../../resource/task.ts";

type Factory = (body: never) => AnyActorLogic;

/**
 * How to run invoked actor logic, or undefined if it has state of its own that a restart would lose.
 * XState's plain actors are run from their body, not as live actors, since those never tell when an aborted promise settles.
 */
export function toWork(logic: AnyActorLogic): Work | undefined {
  const own = findOwnWork(logic);
  if (own) return own;
  const call = <T>({ kube }: TaskArgs<KubeObject>, args: object): T => {
    const emit = (event: AnyEventObject): void => kube.event(toEventDraft(event));
    return (logic.config as (args: object) => T)({ emit, receive: (): void => {}, ...args });
  };
  if (madeBy(logic, fromPromise)) {
    return { type: "promise", options: {}, run: (args, input) => call(args, { input, signal: args.signal }) };
  }
  if (madeBy(logic, fromCallback)) {
    return { type: "callback", run: (args, input, sendBack) => call<CleanUp>(args, { input, sendBack }) };
  }
  const run = (args: TaskArgs<KubeObject>, input: unknown): Subscribable<unknown> => call(args, { input });
  if (madeBy(logic, fromObservable)) return { type: "observable", emits: "snapshots", run };
  if (madeBy(logic, fromEventObservable)) return { type: "observable", emits: "events", run };
  return undefined;
}

/** The Kubernetes Event that stands for what a machine or an actor gives to XState's `emit`. */
export function toEventDraft({ type: reason, message, warning }: AnyEventObject): EventDraft {
  return { reason, message: String(message ?? reason), type: warning ? "Warning" : "Normal" };
}

/** Logic carries no mark of its kind, but all that one factory makes share the source of their methods. */
function madeBy(logic: AnyActorLogic, factory: Factory): boolean {
  return String(logic.transition) === String(factory(undefined as never).transition);
}
