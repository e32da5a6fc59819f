import type { AnyStateMachine } from "xstate";
import { RESOURCE_CHANGED } from "../core/chart/chart.ts";
import type { Controller, ControllerOptions } from "../core/controller.ts";
import type { KubeObject } from "../resource/object.ts";
import type { MachineFragment } from "./chart/config.ts";
import type { AnyGraphOptions, GraphOptions } from "./options.ts";
import { defineGraphController, createEvaluator } from "./graph-controller.ts";
import { buildInstallStates, buildRemovalState } from "./chart/states.ts";

/** A state to spread into a machine. It sets only `initial` and `states`, and leaves all other keys to you. */
export interface OperandsState {
  readonly initial: string;
}

/** The states that `defineOperands` makes, to be used in a machine of your own. */
export interface Operands<T extends KubeObject> {
  /** Installs the operands, and keeps repairing them. The resource is `Ready` while all of them are. */
  readonly keep: OperandsState;
  /** Installs the operands once, and then takes its `onDone` transition. */
  readonly install: OperandsState;
  /** Deletes the operands in reverse order, and then takes its `onDone` transition. */
  readonly remove: OperandsState;
  /** Use this in place of the plain `defineController` for a machine that has these states. */
  defineController<
    TMachine extends AnyStateMachine,
    TOwned extends KubeObject[] = [],
    TWatched extends KubeObject[] = [],
  >(this: void, options: Omit<ControllerOptions<T, TMachine, TOwned, TWatched>, "resource">): Controller;
}

/**
 * Compiles a graph of operands into states for a machine of your own. It throws on a cycle, and on an unknown or
 * repeated name.
 */
export function defineOperands<
  T extends KubeObject,
  const TKinds extends readonly unknown[],
  TName extends string,
  TDefaults extends object = object,
>(given: GraphOptions<T, TDefaults, TKinds, TName>): Operands<T> {
  const options = given as unknown as AnyGraphOptions;
  const evaluator = createEvaluator(options);
  const { Ready, ...working } = buildInstallStates(evaluator, options.resync);
  const restartOnChange = (state: MachineFragment): MachineFragment => ({
    ...state,
    on: { ...(state.on as MachineFragment), [RESOURCE_CHANGED]: { target: "Installing", reenter: true } },
  });
  const toOperandsState = (initial: string, states: MachineFragment): OperandsState =>
    ({ initial, states }) as OperandsState;
  const workingStates = Object.fromEntries(
    Object.entries(working).map(([key, state]) => [key, restartOnChange(state)]),
  );
  return {
    keep: toOperandsState("Installing", { ...workingStates, Ready: restartOnChange(Ready) }),
    install: toOperandsState("Installing", { ...workingStates, Ready: { type: "final" } }),
    remove: toOperandsState("Removing", {
      Removing: buildRemovalState(evaluator, "Removed"),
      Removed: { type: "final" },
    }),
    defineController: (rest) =>
      defineGraphController(evaluator, { ...rest, resource: options.resource } as unknown as ControllerOptions),
  };
}
