import type { AnyStateMachine } from "xstate";
import { RESOURCE_CHANGED } from "../core/chart/chart.ts";
import type { Controller, ControllerOptions } from "../core/controller.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Config } from "./config.ts";
import { type AnyGraphOptions, controllerOf, type GraphOptions, judgeOf } from "./plan.ts";
import { lifeOf, removalOf } from "./states.ts";

/** A state to spread into a machine. It sets only `initial` and `states`, and leaves all other keys to you. */
export interface OperandsState {
  readonly initial: string;
}

export interface Operands<T extends KubeObject> {
  /** Brings the operands up, and keeps them so. The resource is `Ready` while they are. */
  readonly keep: OperandsState;
  /** Brings them up once, and then takes its `onDone`. */
  readonly install: OperandsState;
  /** Deletes them in reverse, and then takes its `onDone`. */
  readonly remove: OperandsState;
  /** `defineController` for a machine that has these states. */
  defineController<
    TMachine extends AnyStateMachine,
    TOwned extends KubeObject[] = [],
    TWatched extends KubeObject[] = [],
  >(this: void, options: Omit<ControllerOptions<T, TMachine, TOwned, TWatched>, "resource">): Controller;
}

/** Compiles a graph of operands into states for a machine of your own. Throws on a cycle or a wrong name. */
export function defineOperands<
  T extends KubeObject,
  const TKinds extends readonly unknown[],
  TName extends string,
  TDefaults extends object = object,
>(given: GraphOptions<T, TDefaults, TKinds, TName>): Operands<T> {
  const options = given as unknown as AnyGraphOptions;
  const judge = judgeOf(options);
  const { Ready, ...working } = lifeOf(judge, options.resync);
  const restarted = (state: Config): Config => ({
    ...state,
    on: { ...(state.on as Config), [RESOURCE_CHANGED]: { target: "Installing", reenter: true } },
  });
  const stateOf = (initial: string, states: Config): OperandsState => ({ initial, states }) as OperandsState;
  const way = Object.fromEntries(Object.entries(working).map(([key, state]) => [key, restarted(state)]));
  return {
    keep: stateOf("Installing", { ...way, Ready: restarted(Ready) }),
    install: stateOf("Installing", { ...way, Ready: { type: "final" } }),
    remove: stateOf("Removing", { Removing: removalOf(judge, "Removed"), Removed: { type: "final" } }),
    defineController: (rest) =>
      controllerOf(judge, { ...rest, resource: options.resource } as unknown as ControllerOptions),
  };
}
