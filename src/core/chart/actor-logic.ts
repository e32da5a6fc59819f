import { isDeepStrictEqual } from "node:util";
import {
  type AnyActorLogic,
  type AnyActorScope,
  type AnyEventObject,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  type Subscribable,
} from "xstate";
import type { EventDraft } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import { type CleanUp, findOwnWork, type TaskArgs, type Work } from "../../resource/task.ts";

/** The factories of XState whose actors have no state that a restart would lose. */
const FACTORIES: Record<"promise" | "callback" | "snapshots" | "events", (body: never) => AnyActorLogic> = {
  promise: fromPromise,
  callback: fromCallback,
  snapshots: fromObservable,
  events: fromEventObservable,
};

/** The events that XState's actors send to themselves. Each of the four kinds answers them in its own way. */
const PROBE_EVENTS = [
  "xstate.promise.resolve",
  "xstate.promise.reject",
  "xstate.observable.next",
  "xstate.observable.error",
  "xstate.observable.complete",
];

/**
 * Returns how to run the actor logic of an `invoke`, or undefined if it has state of its own that a restart would lose.
 * The runtime calls the function that was given to `fromPromise` or its relatives. It starts no XState actor,
 * because such an actor never tells when an aborted promise has settled, and the next task has to wait for that.
 */
export function toWork(logic: AnyActorLogic): Work | undefined {
  const own = findOwnWork(logic);
  if (own) return own;
  const call = <T>({ kube }: TaskArgs<KubeObject>, args: object): T => {
    const emit = (event: AnyEventObject): void => kube.event(toEventDraft(event));
    return (logic.config as (args: object) => T)({ emit, receive: (): void => {}, ...args });
  };
  const kind = classifyLogic(logic);
  switch (kind) {
    case "promise":
      return { type: "promise", options: {}, run: (args, input) => call(args, { input, signal: args.signal }) };
    case "callback":
      return { type: "callback", run: (args, input, sendBack) => call<CleanUp>(args, { input, sendBack }) };
    case "snapshots":
    case "events":
      return { type: "observable", emits: kind, run: (args, input) => call<Subscribable<unknown>>(args, { input }) };
    case undefined:
      return undefined;
  }
}

/** The Kubernetes Event that stands for what a machine or an actor gives to XState's `emit`. */
export function toEventDraft({ type: reason, message, warning }: AnyEventObject): EventDraft {
  return { reason, message: String(message ?? reason), type: warning ? "Warning" : "Normal" };
}

/**
 * Actor logic does not say which factory made it, so this compares its behaviour with that of logic from each factory.
 * That holds for any build of XState. If a later XState made two kinds answer alike, both would be refused, not confused.
 */
function classifyLogic(logic: AnyActorLogic): keyof typeof FACTORIES | undefined {
  // This rules out machines and `fromTransition`, whose methods would run the author's code.
  if (typeof logic.config !== "function" || typeof logic.start !== "function") return undefined;
  const answers = probe(logic);
  const kinds = (Object.keys(FACTORIES) as (keyof typeof FACTORIES)[]).filter((kind) =>
    isDeepStrictEqual(answers, probe(FACTORIES[kind](undefined as never))),
  );
  return kinds.length === 1 ? kinds[0] : undefined;
}

/** The snapshots that the logic gives for the probe events. It is never started, so the author's function is not called. */
function probe(logic: AnyActorLogic): unknown[] {
  const scope = { self: {} } as AnyActorScope;
  const tryCall = (call: () => unknown): unknown => {
    try {
      return call();
    } catch {
      return "throws";
    }
  };
  const initial = tryCall(() => logic.getInitialSnapshot(scope, "input"));
  return [initial, ...PROBE_EVENTS.map((type) => tryCall(() => logic.transition(initial, { type, data: 1 }, scope)))];
}
