import { type AnyEventObject, assign } from "xstate";
import type { KubeObject } from "../resource/object.ts";
import type { Observed } from "../resource/resource.ts";
import type { Graph, Part } from "./graph.ts";
import type { JobRecord } from "./jobs.ts";

export type OperandState =
  | "Waiting"
  | "Ensuring"
  | "Starting"
  | "Stalled"
  | "Checking"
  | "Finishing"
  | "Ready"
  | "Deleting"
  | "Leaving"
  | "Absent";

/** What the context holds of one operand. */
export interface OperandRecord {
  /** The state of its region, which guards and `status` could not otherwise see. */
  state?: OperandState;
  /** The keys of the objects that it last applied. */
  objects?: string[];
  /** What is known of the Jobs among them, by key. */
  jobs?: Record<string, JobRecord>;
  /** When it was first found not to be ready. */
  since?: string;
  /** Its deadline has passed since then. That outlasts `Stalled`, which each re-check leaves. */
  overdue?: true;
  /** What its `check` last objected. */
  objection?: string;
}

export type Context = Observed<KubeObject> & { operands?: Record<string, OperandRecord> };

export function recordOf({ operands }: Pick<Context, "operands">, { name }: Part): OperandRecord {
  return operands?.[name] ?? {};
}

export function stateOf(context: Context, part: Part): OperandState {
  return recordOf(context, part).state ?? "Waiting";
}

/** An action that changes one operand's record. */
export function note(part: Part, changes: (context: Context, event: AnyEventObject) => OperandRecord): unknown {
  return assign(({ context, event }: { context: Context; event: AnyEventObject }) => ({
    operands: { ...context.operands, [part.name]: { ...recordOf(context, part), ...changes(context, event) } },
  }));
}

/** An action that changes the record of each operand's Jobs. */
export function noteJobs({ parts }: Graph, jobsOf: (context: Context, part: Part) => OperandRecord["jobs"]): unknown {
  return assign(({ context }: { context: Context }) => ({
    operands: Object.fromEntries(
      parts.map((part) => [part.name, { ...recordOf(context, part), jobs: jobsOf(context, part) }]),
    ),
  }));
}

/** An action that leaves of each record only its objects and Jobs, and nothing of operands that the graph no longer has. */
export function startOver({ parts }: Graph): unknown {
  return assign(({ context }: { context: Context }) => ({
    operands: Object.fromEntries(
      parts.map((part) => {
        const { objects, jobs } = recordOf(context, part);
        return [part.name, { objects, jobs }];
      }),
    ),
  }));
}
