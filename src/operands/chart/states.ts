import { DEPENDENTS_CHANGED } from "../../core/chart/chart.ts";
import { describeBlockers } from "./blockers.ts";
import { type MachineFragment, guard, invoke } from "./config.ts";
import { listEarlier, listLater, type OperandNode } from "../graph.ts";
import { isDueForTtl, isJob, withTtlSet } from "../objects/jobs.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import { memoize } from "./memoize.ts";
import { type OperandsContext, assignJobRecords, recordOf, resetRecords, stateOf } from "./records.ts";
import { deadlineName, buildInstallRegion, buildRemovalRegion } from "./regions.ts";
import { createPruneTask, createSetTtlTask } from "./tasks.ts";

// The working states are tagged idempotent. The status write is thus deferred until all operands have been checked, and
// is skipped if the check found nothing new.

type InstallStates = Record<"Installing" | "Pruning" | "Ready", MachineFragment> & { SettingJobTtl?: MachineFragment };

/**
 * Builds the states that install the operands and keep them ready. The caller adds the transitions for a change of the
 * resource.
 */
export function buildInstallStates(evaluator: OperandEvaluator, resync: number | undefined): InstallStates {
  const { graph } = evaluator;
  const areSettled = holdsForAll(evaluator, (context, node) => evaluator.isSettled(context, node));
  const outdated = { guard: guard("outdated", (context) => !areSettled(context)), target: "Installing" };
  const hasJobs = graph.kinds.some(isJob);
  const awaitsTtl = (context: OperandsContext): boolean =>
    graph.nodes.some((node) => Object.values(evaluator.readJobRecords(context, node) ?? {}).some(isDueForTtl));
  const leaving = hasJobs
    ? [outdated, { guard: guard("Job completed", awaitsTtl), target: "SettingJobTtl" }]
    : outdated;
  return {
    Installing: {
      ...buildParallelState(evaluator, "OperandNotReady", buildInstallRegion, listEarlier),
      always: { guard: guard("all ready", areSettled), target: "Pruning" },
    },
    Pruning: {
      tags: "idempotent",
      always: leaving,
      invoke: invoke("prune", createPruneTask(evaluator), { onDone: "Ready" }),
    },
    ...(hasJobs && {
      // This state is not tagged idempotent, so that a Job's completion is stored before Kubernetes may remove the Job.
      SettingJobTtl: {
        entry: assignJobRecords(graph, (context, node) => evaluator.readJobRecords(context, node)),
        invoke: invoke("set-job-ttl", createSetTtlTask(evaluator), {
          onDone: {
            target: "Pruning",
            actions: assignJobRecords(graph, (context, node) => withTtlSet(recordOf(context, node).jobs)),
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

/** Builds the state that deletes all operands, and then goes to `target`. */
export function buildRemovalState(evaluator: OperandEvaluator, target: string): MachineFragment {
  const areGone = holdsForAll(evaluator, (context, node) => stateOf(context, node) === "Absent");
  return {
    ...buildParallelState(evaluator, "OperandNotGone", buildRemovalRegion, listLater),
    always: { guard: guard("all gone", areGone), target },
  };
}

/** Builds the named delays of these states. XState takes them through `provide`, and not in a state's configuration. */
export function buildDelays(
  evaluator: OperandEvaluator,
): Record<string, (args: { context: OperandsContext }) => number> {
  return Object.fromEntries(
    evaluator.graph.nodes.map((node) => [deadlineName(node), ({ context }) => evaluator.timeLeft(context, node)]),
  );
}

function buildParallelState(
  evaluator: OperandEvaluator,
  reason: string,
  buildRegion: (evaluator: OperandEvaluator, node: OperandNode) => MachineFragment,
  listAwaited: typeof listEarlier,
): MachineFragment {
  const { graph } = evaluator;
  const message = (context: OperandsContext): string | undefined => describeBlockers(evaluator, context);
  // The outline of the chart records these, so that tools can draw the graph.
  const waitsFor = (operand: string): string[] =>
    graph.nodes.flatMap((node) => (node.name === operand ? listAwaited(graph, node).map(({ name }) => name) : []));
  return {
    type: "parallel",
    tags: "idempotent",
    meta: { graph, elastic: true, reason, message, waitsFor },
    entry: resetRecords(graph),
    states: Object.fromEntries(graph.nodes.map((node) => [node.name, buildRegion(evaluator, node)])),
  };
}

/**
 * Makes a memoized test of whether something holds for every operand. It starts from the last operand, which is the
 * last to become ready.
 */
function holdsForAll(
  { graph }: OperandEvaluator,
  holds: (context: OperandsContext, node: OperandNode) => boolean,
): (context: OperandsContext) => boolean {
  const backwards = graph.nodes.toReversed();
  return memoize(
    (context) => context,
    (context) => backwards.every((node) => holds(context, node)),
  );
}
