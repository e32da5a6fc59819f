import { DEPENDENTS_CHANGED } from "../core/chart/chart.ts";
import { describeBlockers } from "./blockers.ts";
import { type Config, guard, invoke } from "./config.ts";
import type { Part } from "./graph.ts";
import { isDueForTtl, isJob, withTtlSet } from "./jobs.ts";
import type { Judge } from "./judge.ts";
import { memo } from "./memo.ts";
import { type Context, noteJobs, recordOf, startOver, stateOf } from "./records.ts";
import { deadlineName, installRegion, removalRegion } from "./regions.ts";
import { pruneTask, setTtlTask } from "./tasks.ts";

// All work is tagged idempotent, so a pass over the operands is one lap, and is not stored if it finds nothing new.

type Life = Record<"Installing" | "Pruning" | "Ready", Config> & { SettingJobTtl?: Config };

/** The states that bring operands up and keep them so. Whoever uses them decides what a change leads to. */
export function lifeOf(judge: Judge, resync: number | undefined): Life {
  const { graph } = judge;
  const areSettled = every(judge, (context, part) => judge.isSettled(context, part));
  const outdated = { guard: guard("outdated", (context) => !areSettled(context)), target: "Installing" };
  const hasJobs = graph.kinds.some(isJob);
  const awaitsTtl = (context: Context): boolean =>
    graph.parts.some((part) => Object.values(judge.jobsOf(context, part) ?? {}).some(isDueForTtl));
  const leaving = hasJobs
    ? [outdated, { guard: guard("Job completed", awaitsTtl), target: "SettingJobTtl" }]
    : outdated;
  return {
    Installing: {
      ...parallel(judge, "OperandNotReady", installRegion),
      always: { guard: guard("all ready", areSettled), target: "Pruning" },
    },
    Pruning: { tags: "idempotent", always: leaving, invoke: invoke("prune", pruneTask(judge), { onDone: "Ready" }) },
    ...(hasJobs && {
      // It is not idempotent, so that the completion of a Job is stored before Kubernetes may remove the Job.
      SettingJobTtl: {
        entry: noteJobs(graph, (context, part) => judge.jobsOf(context, part)),
        invoke: invoke("set-job-ttl", setTtlTask(judge), {
          onDone: {
            target: "Pruning",
            actions: noteJobs(graph, (context, part) => withTtlSet(recordOf(context, part).jobs)),
          },
        }),
      },
    }),
    Ready: {
      tags: "ready",
      always: leaving,
      on: { [DEPENDENTS_CHANGED]: "Installing" },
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
