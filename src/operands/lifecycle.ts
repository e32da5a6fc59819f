import { EMPTY } from "rxjs";
import { type AnyActorLogic, type AnyStateMachine, createMachine, fromObservable } from "xstate";
import { RESOURCE_CHANGED, RESOURCE_DELETING } from "../core/chart/chart.ts";
import type { Config } from "./config.ts";
import { type GateHooks, gateOf } from "./gate.ts";
import type { Judge } from "./judge.ts";
import { lifeOf, removalOf } from "./states.ts";

interface Hooks extends GateHooks {
  resync?: number | undefined;
  finalizes: boolean;
}

/**
 * Ends as soon as its state is stored, so that a new resource has a status however long the work takes.
 * A task would do the same, but its result would cost a second write.
 */
const STORED: AnyActorLogic = fromObservable(() => EMPTY);

/** A whole machine around a graph of operands. */
export function lifecycleOf(judge: Judge, hooks: Hooks): AnyStateMachine {
  const { finalizes, resync } = hooks;
  const gate = gateOf(judge, hooks);
  const phases = Object.entries(lifeOf(judge, resync)).map(([key, state]) => [
    key,
    { ...state, meta: { ...(state.meta as Config), phase: key === "SettingJobTtl" ? "Pruning" : key } },
  ]);
  const living: Record<string, Config> = {
    Initializing: { invoke: { id: "store-status", src: STORED, onDone: gate ? "Validating" : "Operating" } },
    ...gate?.states,
    Operating: {
      initial: "Installing",
      states: Object.fromEntries(phases),
      ...(gate?.exits ?? { on: { [RESOURCE_CHANGED]: ".Installing" } }),
    },
  };
  const deletable = Object.entries(living).map(([key, state]) => [
    key,
    key === "Validating" ? state : { ...state, on: { ...(state.on as Config), [RESOURCE_DELETING]: "Removing" } },
  ]);
  const states = finalizes
    ? { ...Object.fromEntries(deletable), Removing: removalOf(judge, "Gone"), Gone: { type: "final" } }
    : living;
  return createMachine({ initial: "Initializing", states });
}
