import {
  type AnyActorLogic,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  type Subscribable,
} from "xstate";
import { type CleanUp, type Work, workIn } from "../resource/task.ts";

type Factory = (body: never) => AnyActorLogic;

/**
 * How to run invoked actor logic, or undefined if it has state of its own that a restart would lose.
 * XState's plain actors are run from their body, not as live actors, since those never tell when an aborted promise settles.
 */
export function workOf(logic: AnyActorLogic): Work | undefined {
  const own = workIn(logic);
  if (own) return own;
  const call = <T>(args: object): T =>
    (logic.config as (args: object) => T)({ emit: (): void => {}, receive: (): void => {}, ...args });
  if (madeBy(logic, fromPromise)) {
    return { type: "promise", options: {}, run: ({ signal }, input) => call({ input, signal }) };
  }
  if (madeBy(logic, fromCallback)) {
    return { type: "callback", run: (_, input, sendBack) => call<CleanUp>({ input, sendBack }) };
  }
  const run = (_: unknown, input: unknown): Subscribable<unknown> => call({ input });
  if (madeBy(logic, fromObservable)) return { type: "observable", emits: "snapshots", run };
  if (madeBy(logic, fromEventObservable)) return { type: "observable", emits: "events", run };
  return undefined;
}

/** Logic carries no mark of its kind, but all that one factory makes share the source of their methods. */
function madeBy(logic: AnyActorLogic, factory: Factory): boolean {
  return String(logic.transition) === String(factory(undefined as never).transition);
}
