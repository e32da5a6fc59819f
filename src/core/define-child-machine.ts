import type { ActorLogic, AnyStateMachine, EventFromLogic, InputFrom, OutputFrom, Snapshot } from "xstate";
import type { KubeObject } from "../resource/object.ts";
import { refuseUnknownOptions } from "../resource/options.ts";
import type { Observed } from "../resource/resource.ts";
import { isMachine, MIGRATE } from "./chart/chart.ts";
import type { Migrate } from "./checkpoint/progress.ts";

type ObservedKey = keyof Observed<KubeObject>;

/**
 * The part of a child machine's input that its parent passes. The runtime adds the rest. The parent may pass nothing if
 * no field is required. Each member of a union is treated by itself.
 */
type ParentInput<TInput> = TInput extends unknown
  ? [Exclude<keyof TInput, ObservedKey>] extends [never]
    ? undefined
    : OptionalIfEmpty<{ [K in keyof TInput as Exclude<K, ObservedKey>]: TInput[K] }>
  : never;

type OptionalIfEmpty<T> = Record<never, never> extends T ? T | undefined : T;

/** A machine as its parent sees it. */
export interface ChildMachineLogic<TMachine extends AnyStateMachine>
  extends ActorLogic<Snapshot<OutputFrom<TMachine>>, EventFromLogic<TMachine>, ParentInput<InputFrom<TMachine>>> {
  /** Returns the event as it is. It checks the event's type, which XState's `sendTo` cannot do for an id. */
  event(this: void, event: EventFromLogic<TMachine>): EventFromLogic<TMachine>;
}

/**
 * Prepares a machine for the `actors` of another, which can then invoke or spawn it. The parent's `input` needs only
 * the child's own fields, without `resource`, `dependents` and `now`. `migrate` upgrades the child's stored state.
 */
export function defineChildMachine<TMachine extends AnyStateMachine>(
  machine: TMachine,
  options: { migrate?: Migrate } = {},
): ChildMachineLogic<TMachine> {
  if (!isMachine(machine)) throw new Error("defineChildMachine needs a machine, from createMachine.");
  refuseUnknownOptions(options, { migrate: true }, "a child machine");
  const copy = machine.provide({});
  const config = { ...copy.config, [MIGRATE]: options.migrate };
  return Object.assign(copy, { config, event: <T>(event: T): T => event }) as unknown as ChildMachineLogic<TMachine>;
}
