import type { AnyStateMachine } from "xstate";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import { CHANGED, compile, DELETING } from "../core/harness.ts";

/** The findings of a machine whose resource declares these commands. */
export function check(machine: AnyStateMachine, commands = ["Go", "Stop"], unused: "ignored" | "reported" = "ignored") {
  const { chart, commands: all } = compile(machine);
  const declared = Object.fromEntries(commands.map((name) => [name, all.Go!]));
  return verifyChart({ chart, commands: declared }).filter(
    ({ rule }) => unused === "reported" || rule !== "unhandled-command",
  );
}

/** Each finding that is not waived, as "rule state". */
export const found = (...args: Parameters<typeof check>) =>
  check(...args)
    .filter(({ waived }) => !waived)
    .map(({ rule, state }) => `${rule} ${state}`.trim());

export const maybe = () => false;
export const task = (onDone?: unknown, rest: object = {}) => ({ invoke: { src: "work", onDone, ...rest } });

/** A root that takes every change and stays where it is. */
export const takesEveryChange = { id: "root", on: { [CHANGED]: { actions: () => {} } } };

/** A state that takes deletion, and the clean-up that follows. */
export const live = { tags: "ready", on: { [DELETING]: "#root.Closing" } };
export const cleanUp = { Closing: { invoke: { src: "other", onDone: "Gone" } }, Gone: { type: "final" } };
