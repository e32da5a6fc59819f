import { DEPENDENTS } from "../core/chart.ts";
import { describeBlockers } from "./blockers.ts";
import { type Config, guard, invoke } from "./config.ts";
import type { Part } from "./graph.ts";
import type { Judge } from "./judge.ts";
import { memo } from "./memo.ts";
import { type Context, startOver, stateOf } from "./records.ts";
import { deadlineName, installRegion, removalRegion } from "./regions.ts";
import { pruneTask } from "./tasks.ts";

// All work is tagged idempotent, so a pass over the operands is one lap, and is not stored if it finds nothing new.

/** The three states that bring operands up and keep them so. Whoever uses them decides what a change leads to. */
export function lifeOf(judge: Judge, resync: number | undefined): Record<"Installing" | "Pruning" | "Ready", Config> {
  const areSettled = every(judge, (context, part) => judge.isSettled(context, part));
  const outdated = { guard: guard("outdated", (context) => !areSettled(context)), target: "Installing" };
  return {
    Installing: {
      ...parallel(judge, "OperandNotReady", installRegion),
      always: { guard: guard("all ready", areSettled), target: "Pruning" },
    },
    Pruning: { tags: "idempotent", always: outdated, invoke: invoke("prune", pruneTask(judge), { onDone: "Ready" }) },
    Ready: {
      tags: "ready",
      always: outdated,
      on: { [DEPENDENTS]: "Installing" },
      after: resync === undefined ? {} : { [resync]: "Installing" },
    },
  };
}

/** The state that deletes all operands, and then leads to `target`. */
export function removalOf(judge: Judge, target: string): Config {
  const areGone = every(judge, (context, part) => stateOf(context, part) === "Absent");
  return { ...parallel(judge, "OperandNotGone", removalRegion), always: { guard: guard("all gone", areGone), target } };
}

/** The named delays of these states, which XState takes only beside a machine's configuration. */
export function delaysOf(judge: Judge): Record<string, (args: { context: Context }) => number> {
  return Object.fromEntries(
    judge.graph.parts.map((part) => [deadlineName(part), ({ context }) => judge.timeLeft(context, part)]),
  );
}

function parallel(judge: Judge, reason: string, regionOf: (judge: Judge, part: Part) => Config): Config {
  const { graph } = judge;
  return {
    type: "parallel",
    tags: "idempotent",
    meta: { graph, elastic: true, reason, message: (context: Context) => describeBlockers(judge, context) },
    entry: startOver(graph),
    states: Object.fromEntries(graph.parts.map((part) => [part.name, regionOf(judge, part)])),
  };
}

function every({ graph }: Judge, holds: (context: Context, part: Part) => boolean): (context: Context) => boolean {
  const backwards = graph.parts.toReversed();
  return memo(
    (context) => context,
    (context) => backwards.every((part) => holds(context, part)),
  );
}
