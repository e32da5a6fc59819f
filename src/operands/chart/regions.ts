import type { AnyActorLogic } from "xstate";
import { DEPENDENTS_CHANGED } from "../../core/chart/chart.ts";
import { Superseded } from "../../resource/errors.ts";
import { type MachineFragment, guard, invoke } from "./config.ts";
import { listEarlier, listLater, type OperandNode } from "../graph.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import {
  type OperandsContext,
  assignRecord,
  type OperandRecord,
  type OperandState,
  recordOf,
  stateOf,
} from "./records.ts";
import { createCheckTask, createDeleteTask, createEnsureTask, createPostReadyTask } from "./tasks.ts";

type RegionStates = Partial<Record<OperandState, MachineFragment>>;

const DEFAULT_INTERVAL = 5000;
/**
 * An empty transition stops the region's own handler from taking this event, so a change that arrives during a task is
 * held until the task ends.
 */
const HOLD_CHANGES: MachineFragment = { [DEPENDENTS_CHANGED]: {} };

/** What an operand's record gains or loses as a state is entered. */
const ON_ENTRY: Partial<
  Record<OperandState, (context: OperandsContext, node: OperandNode, evaluator: OperandEvaluator) => OperandRecord>
> = {
  Starting: (context, node) => ({ since: recordOf(context, node).since ?? new Date(context.now).toISOString() }),
  Ready: (context, node, evaluator) => ({
    since: undefined,
    overdue: undefined,
    jobs: evaluator.readJobRecords(context, node),
  }),
  Deleting: () => ({ since: undefined, overdue: undefined, objection: undefined }),
  Absent: () => ({ objects: undefined, jobs: undefined }),
};

export function deadlineName({ name }: OperandNode): string {
  return `${name} deadline`;
}

/**
 * Builds the region that makes one operand ready, or deletes it if it is not wanted. The region has only the states
 * that this operand can reach.
 */
export function buildInstallRegion(evaluator: OperandEvaluator, node: OperandNode): MachineFragment {
  const { name, operand, optional } = node;
  const { check, postReady, interval = DEFAULT_INTERVAL } = operand;
  const afterCheck = postReady ? "Finishing" : "Ready";
  const poll = check ? { [interval]: "Waiting" } : {};
  const buildTaskState = (
    state: OperandState,
    verb: string,
    task: AnyActorLogic,
    onDone: unknown,
  ): MachineFragment => ({
    on: HOLD_CHANGES,
    invoke: invoke(`${verb}-${name}`, task, {
      onDone,
      // A task that ran on a newer spec could overtake a requirement, so it fails with Superseded and the state starts
      // again. Any other failure is left to the runtime's retries.
      onError: {
        guard: guard("new spec", (_, { error }) => error instanceof Superseded),
        target: state,
        reenter: true,
      },
    }),
  });

  const states: RegionStates = {
    Waiting: { always: buildStartTransitions(evaluator, node) },
    Ensuring: buildTaskState("Ensuring", "ensure", createEnsureTask(evaluator, node), {
      target: "Starting",
      actions: assignRecord(node, (_, { output }) => ({
        objects: output?.objects,
        jobs: output?.jobs,
        objection: undefined,
      })),
    }),
    Starting: {
      always: [
        {
          guard: guard("ready", (context) => !evaluator.findNotReadyReason(context, node)),
          target: check ? "Checking" : afterCheck,
        },
        { guard: guard("stuck", (context) => evaluator.isStalled(context, node)), target: "Stalled" },
      ],
      after: {
        ...poll,
        [deadlineName(node)]: { target: "Stalled", actions: assignRecord(node, () => ({ overdue: true })) },
      },
    },
    Stalled: {
      tags: "stalled",
      meta: { reason: "OperandStalled" },
      after: poll,
    },
    ...(check && {
      Checking: buildTaskState("Checking", "check", createCheckTask(evaluator, node), [
        { guard: guard("passed", (_, { output }) => output === undefined), target: afterCheck },
        { target: "Starting", actions: assignRecord(node, (_, { output }) => ({ objection: output })) },
      ]),
    }),
    ...(postReady && {
      Finishing: buildTaskState("Finishing", "postReady", createPostReadyTask(evaluator, node), "Ready"),
    }),
    Ready: {},
    ...(optional && buildDeletionStates(evaluator, node)),
  };
  return {
    ...buildRegion(evaluator, node, states),
    on: { [DEPENDENTS_CHANGED]: ".Waiting" },
    always: { guard: guard("outdated", (context) => evaluator.isOutdated(context, node)), target: ".Waiting" },
  };
}

/** Builds the region that deletes one operand, once all operands that come after it are gone. */
export function buildRemovalRegion(evaluator: OperandEvaluator, node: OperandNode): MachineFragment {
  const later = listLater(evaluator.graph, node);
  const areGone = (context: OperandsContext): boolean => later.every((other) => stateOf(context, other) === "Absent");
  const mayStart = later.length > 0 ? guard(`${formatNames(later)} gone`, areGone) : undefined;
  const states = buildDeletionStates(evaluator, node);
  return buildRegion(evaluator, node, {
    Waiting: { always: { guard: mayStart, target: "Deleting" } },
    ...states,
    // An object may reach the cache only after the delete task has listed the children, so the task must run again.
    Leaving: { ...states.Leaving, on: { [DEPENDENTS_CHANGED]: "Deleting" } },
  });
}

/** Builds the transitions that leave `Waiting` once the operand may start. */
function buildStartTransitions(evaluator: OperandEvaluator, node: OperandNode): MachineFragment[] {
  const earlier = listEarlier(evaluator.graph, node);
  const label = [node.optional && "wanted", earlier.length > 0 && `${formatNames(earlier)} ready`].filter(Boolean);
  const mayStart = (wanted: boolean) => (context: OperandsContext) =>
    evaluator.isWanted(context, node) === wanted && evaluator.mayStart(context, node);
  return [
    { guard: label.length > 0 ? guard(label.join(", "), mayStart(true)) : undefined, target: "Ensuring" },
    ...(node.optional ? [{ guard: guard("not wanted", mayStart(false)), target: "Deleting" }] : []),
  ];
}

function buildDeletionStates(evaluator: OperandEvaluator, node: OperandNode): RegionStates {
  const isGone = (context: OperandsContext): boolean => evaluator.listRemainingObjects(context, node).length === 0;
  return {
    Deleting: {
      on: HOLD_CHANGES,
      invoke: invoke(`delete-${node.name}`, createDeleteTask(evaluator, node), { onDone: "Leaving" }),
    },
    Leaving: { always: { guard: guard("gone", isGone), target: "Absent" } },
    Absent: {},
  };
}

/** Builds a region whose states each write their name into the operand's record on entry. */
function buildRegion(evaluator: OperandEvaluator, node: OperandNode, states: RegionStates): MachineFragment {
  const recorded = (Object.entries(states) as [OperandState, MachineFragment][]).map(([state, config]) => [
    state,
    { ...config, entry: assignRecord(node, (context) => ({ state, ...ON_ENTRY[state]?.(context, node, evaluator) })) },
  ]);
  return { initial: "Waiting", states: Object.fromEntries(recorded) };
}

function formatNames(nodes: readonly OperandNode[]): string {
  const names = nodes.slice(0, 3).map(({ name }) => name);
  return names.join(", ") + (nodes.length > names.length ? ` and ${nodes.length - names.length} more` : "");
}
