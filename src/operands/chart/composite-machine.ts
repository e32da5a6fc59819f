import { EMPTY } from "rxjs";
import { type AnyActorLogic, type AnyStateMachine, createMachine } from "xstate";
import { RESOURCE_CHANGED, RESOURCE_DELETING } from "../../core/chart/chart.ts";
import { AnyKind } from "../../resource/resource.ts";
import type { MachineFragment } from "./config.ts";
import { type ValidationHooks, buildValidationStates } from "./validation-states.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import { buildInstallStates, buildRemovalState } from "./states.ts";

interface CompositeMachineOptions extends ValidationHooks {
  resync?: number | undefined;
  finalizes: boolean;
}

/**
 * An actor that ends as soon as its state is stored. Invoking it first gives a new resource a status at once, however
 * long the operands take. A task would do the same, but storing its result would cost a second write.
 */
const END_ONCE_STORED: AnyActorLogic = AnyKind.observable(() => EMPTY, { clusterOnly: true });

/**
 * Builds the machine of `defineComposite`: initialization, validation, the operands' states and, with a finalizer,
 * their removal.
 */
export function buildCompositeMachine(evaluator: OperandEvaluator, options: CompositeMachineOptions): AnyStateMachine {
  const { finalizes, resync } = options;
  const validation = buildValidationStates(evaluator, options);
  const phases = Object.entries(buildInstallStates(evaluator, resync)).map(([key, state]) => [
    key,
    { ...state, meta: { ...(state.meta as MachineFragment), phase: key === "SettingJobTtl" ? "Pruning" : key } },
  ]);
  const activeStates: Record<string, MachineFragment> = {
    Initializing: {
      invoke: { id: "store-status", src: END_ONCE_STORED, onDone: validation ? "Validating" : "Operating" },
    },
    ...validation?.states,
    Operating: {
      initial: "Installing",
      states: Object.fromEntries(phases),
      ...(validation?.exits ?? { on: { [RESOURCE_CHANGED]: ".Installing" } }),
    },
  };
  const deletable = Object.entries(activeStates).map(([key, state]) => [
    key,
    key === "Validating"
      ? state
      : { ...state, on: { ...(state.on as MachineFragment), [RESOURCE_DELETING]: "Removing" } },
  ]);
  const states = finalizes
    ? { ...Object.fromEntries(deletable), Removing: buildRemovalState(evaluator, "Gone"), Gone: { type: "final" } }
    : activeStates;
  return createMachine({ initial: "Initializing", states });
}
