import { type AnyEventObject, assign } from "xstate";
import type { KubeObject } from "../../resource/object.ts";
import type { Observed } from "../../resource/resource.ts";
import type { OperandGraph, OperandNode } from "../graph.ts";
import type { JobRecord } from "../objects/jobs.ts";

/** The states of one operand's region. */
export type OperandState =
  | "Waiting" // It waits for other operands.
  | "Ensuring" // Its objects are being applied, and its `ensure` runs.
  | "Starting" // It waits for its objects to become ready, or for the next `check`.
  | "Stalled" // One of its objects has failed, or its deadline has passed.
  | "Checking" // Its `check` runs.
  | "Finishing" // Its `postReady` runs.
  | "Ready"
  | "Deleting" // Its `delete` runs, and its objects are being deleted.
  | "Leaving" // It waits for its deleted objects to disappear.
  | "Absent";

/** What the machine's context holds about one operand. It is stored in the checkpoint. */
export interface OperandRecord {
  /** The state of the operand's region. It is copied here because guards and `status` see only the context. */
  state?: OperandState;
  /** The keys of the objects that the operand last applied. */
  objects?: string[];
  /** What is known of the Jobs among them, by key. */
  jobs?: Record<string, JobRecord>;
  /** When the operand was first found not to be ready. */
  since?: string;
  /** The deadline has passed. This is recorded because each re-check leaves the state `Stalled`. */
  overdue?: true;
  /** The reason that the operand's `check` last gave for not being ready. */
  objection?: string;
}

export type OperandsContext = Observed<KubeObject> & { operands?: Record<string, OperandRecord> };

export function recordOf({ operands }: Pick<OperandsContext, "operands">, { name }: OperandNode): OperandRecord {
  return operands?.[name] ?? {};
}

export function stateOf(context: OperandsContext, node: OperandNode): OperandState {
  return recordOf(context, node).state ?? "Waiting";
}

/** An action that changes one operand's record. */
export function assignRecord(
  node: OperandNode,
  changes: (context: OperandsContext, event: AnyEventObject) => OperandRecord,
): unknown {
  return assign(({ context, event }: { context: OperandsContext; event: AnyEventObject }) => ({
    operands: { ...context.operands, [node.name]: { ...recordOf(context, node), ...changes(context, event) } },
  }));
}

/** An action that changes the record of each operand's Jobs. */
export function assignJobRecords(
  { nodes }: OperandGraph,
  readJobRecords: (context: OperandsContext, node: OperandNode) => OperandRecord["jobs"],
): unknown {
  return assign(({ context }: { context: OperandsContext }) => ({
    operands: Object.fromEntries(
      nodes.map((node) => [node.name, { ...recordOf(context, node), jobs: readJobRecords(context, node) }]),
    ),
  }));
}

/**
 * An action that clears each record except for its objects and Jobs, and drops the records of operands that are no
 * longer in the graph.
 */
export function resetRecords({ nodes }: OperandGraph): unknown {
  return assign(({ context }: { context: OperandsContext }) => ({
    operands: Object.fromEntries(
      nodes.map((node) => {
        const { objects, jobs } = recordOf(context, node);
        return [node.name, { objects, jobs }];
      }),
    ),
  }));
}
