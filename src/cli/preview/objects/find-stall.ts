import { projectStatus } from "../../../core/status/projection.ts";
import { applyPatch, isTaskProblem, type Problem, type StatusPatch } from "../../../core/status/status.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { isRecord, type KubeObject } from "../../../resource/object.ts";
import { equal } from "../../../testing/memory-server/json.ts";
import type { Group, Statement } from "../report/report.ts";
import type { ObjectContext } from "./context.ts";
import type { Occasion, Prediction } from "./predict.ts";

const GROUPS: Record<string, Group> = {
  InvalidSpec: "invalid-spec",
  TooLarge: "invalid-spec",
  UnreadableCheckpoint: "unreadable",
  NotServed: "unserved",
};

/** Words a stall. One that the object shows already is not the release's doing, and so does not fail the preview. */
export function describeStall(object: KubeObject, { reason, message }: Problem, occasion: Occasion): Statement {
  const { conditions } = statusOf(object);
  const isShown = (condition: unknown): boolean =>
    isRecord(condition) && condition.type === "Stalled" && condition.status === "True" && condition.reason === reason;
  const isOld = occasion === "restart" && Array.isArray(conditions) && conditions.some(isShown);
  const group = isOld ? "stalled-already" : Object.hasOwn(GROUPS, reason) ? (GROUPS[reason] as Group) : "stalled";
  return { group, message: `${reason}: ${message || "Its state is tagged stalled."}` };
}

/** Says why the object would show `Stalled` after the predicted steps, if it would. */
export function findStall(
  context: ObjectContext,
  object: KubeObject,
  prediction: Prediction,
  occasion: Occasion,
): Statement | undefined {
  const { view, observation, after, stall, secrets, hasFailedRun } = prediction;
  // While a write is deferred, status goes on showing the state that a re-check returns to.
  const checkpoint =
    after.deferredWrite && occasion === "restart" ? (after.stored ?? after.checkpoint) : after.checkpoint;
  const { patch, summary } = projectStatus(context.controller, {
    view,
    observed: observation.observed,
    checkpoint,
    stall,
    secrets,
  });
  if (!summary.stalled) {
    const fault = findStatusFault(context, object, patch);
    return fault === undefined
      ? undefined
      : describeStall(object, { reason: "StatusRefused", message: fault }, occasion);
  }
  const statement = describeStall(object, summary, occasion);
  const isOldFailure = summary.problem !== undefined && isTaskProblem(summary.problem) && !hasFailedRun;
  return isOldFailure ? { ...statement, group: "stalled-already" } : statement;
}

function findStatusFault(
  { controller: { options, durable }, source: { schema }, environment }: ObjectContext,
  object: KubeObject,
  patch: StatusPatch,
): string | undefined {
  if (!schema || !(options.status ?? options.projection)) return undefined;
  const { machine: _checkpoint, ...stored } = statusOf(object);
  const { conditions = {}, ...fields } = patch;
  // What is stored has been accepted, and most objects' status would stay as it is.
  const hasConditions = stored.conditions !== undefined || Object.keys(conditions).length === 0;
  if (hasConditions && Object.entries(fields).every(([name, value]) => equal(value, stored[name]))) return undefined;
  const status = applyPatch(stored, patch, environment.wallTime());
  const { object: written, pruned } = schema.prune({ ...object, status });
  const unknown = durable && options.checkpoint !== "auto" ? pruned.map((field) => `${field}: the CRD lacks it`) : [];
  const faults = [...unknown, ...schema.findWriteFaults(written, object)].filter((fault) => fault.startsWith("status"));
  return faults.length > 0 ? `The API server would refuse the status: ${faults.join("; ")}.` : undefined;
}
