import { listRuns } from "../../core/checkpoint/machine-tree.ts";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import { formatStateValue } from "../../core/chart/state-nodes.ts";
import type { Step } from "../../core/step/step.ts";
import { hashText } from "../../resource/formats/json-hash.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { ControllerContext } from "../controller-context.ts";

// After a restart a machine gets `dependents.changed`, since nobody knows what has changed meanwhile. With
// `recheck: "changed"`, a machine that comes to rest stores a hash of the versions of its dependents, in a write that it
// makes anyway. If the next process computes the same hash, the event would not have been raised had nothing stopped.

type RecheckContext = Pick<ControllerContext, "controller" | "dependents" | "buildId">;

/** Returns the hash to store with a step, if that leaves the machine with nothing to do about its dependents. */
export function hashDependentsAtRest(context: RecheckContext, resource: KubeObject, step: Step): string | undefined {
  const { checkpoint, dependents: heldChange } = step.progress;
  if (context.controller.options.recheck !== "changed" || step.result === "deferred") return undefined;
  if (!checkpoint || heldChange || step.stall) return undefined;
  const isWorking = listRuns(context.controller.chart, checkpoint).some(
    ({ task, record }) => task.work.type === "promise" && !record.done,
  );
  return isWorking ? undefined : hashDependents(context, resource, checkpoint);
}

/** Whether a machine that is restored from `stored`, its `status.machine`, must be offered `dependents.changed`. */
export function needsRecheck(
  context: RecheckContext,
  resource: KubeObject,
  checkpoint: Checkpoint,
  stored: unknown,
): boolean {
  const { recheck = true } = context.controller.options;
  if (recheck !== "changed") return recheck;
  const hash = isRecord(stored) ? stored.dependentsHash : undefined;
  return hash === undefined || hash !== hashDependents(context, resource, checkpoint);
}

/** The state and the context count too, because a person may edit a checkpoint and leave the hash as it is. */
function hashDependents(
  { buildId, dependents }: RecheckContext,
  resource: KubeObject,
  { state, context }: Checkpoint,
): string | undefined {
  const versions = buildId === undefined ? undefined : dependents.listVersions(resource);
  const states = formatStateValue(state).split(", ").sort();
  return versions && hashText(JSON.stringify([buildId, resource.metadata.uid, states, context, versions]), 16);
}
