import { RESOURCE_CHANGED } from "../../../core/chart/chart.ts";
import { formatStateValue } from "../../../core/chart/state-nodes.ts";
import type { StoredCheckpoint } from "../../../core/checkpoint/checkpoint.ts";
import { type Progress, restoreCheckpoint } from "../../../core/checkpoint/progress.ts";
import { isCleaningUp } from "../../../core/step/advance.ts";
import { observe, type ResourceView, statusOf } from "../../../core/step/observe.ts";
import { isChangeHeld } from "../../../core/step/region-takers.ts";
import { catchStall } from "../../../core/step/stall.ts";
import { RUN_ANNOTATION } from "../../../resource/child-resource.ts";
import type { KubeObject } from "../../../resource/object.ts";
import { hasOurFinalizer } from "../../../runtime/actor/finalizer.ts";
import { describeNotServed } from "../../../runtime/actor/selection.ts";
import type { Statement } from "../report/report.ts";
import { listMigrations, listRollbackFaults, listRunIds } from "./checkpoint-changes.ts";
import type { ObjectContext } from "./context.ts";
import { describeMoves } from "./describe-moves.ts";
import { findCause, hasWaitingEdit } from "./find-cause.ts";
import { describeStall, findStall } from "./find-stall.ts";
import { type Occasion, type Prediction, predict } from "./predict.ts";

/** Says what an object's actor would do. A kind of dependent is listed when the first machine reads it. */
export async function previewObject(
  context: ObjectContext,
  object: KubeObject,
  occasion: Occasion,
): Promise<Statement[]> {
  for (;;) {
    const statements = describeObject(context, object, occasion);
    if (!(await context.snapshot.fillRequired())) return statements;
  }
}

/** It asks its questions in the order of the runtime's `Actor`. */
function describeObject(context: ObjectContext, object: KubeObject, occasion: Occasion): Statement[] {
  const { controller, environment } = context;
  const view = observe(controller, object);
  if (!view.matches && !view.deleting) return [describeStall(object, describeNotServed(controller), occasion)];

  const found = controller.durable ? (statusOf(object).machine ?? undefined) : undefined;
  let before: Progress = {};
  const unreadable = catchStall(() => {
    before = restoreCheckpoint(
      controller,
      found,
      { uid: object.metadata.uid, deleting: view.deleting },
      environment.newId,
    );
  });
  if (unreadable) return [describeStall(object, unreadable, occasion)];
  // Its shape has just been checked. It lacks only its empty members.
  const stored = before.checkpoint && (found as StoredCheckpoint);
  const handovers = occasion === "restart" ? listHandoverFaults(context, object, view) : [];
  if (view.deleting && !(controller.chart.handlesDeletion && hasOurFinalizer(controller, object))) return handovers;

  const migrations =
    occasion === "restart" && stored && before.checkpoint ? listMigrations(context, stored, before.checkpoint) : [];
  const prediction = predict(context, view, before, occasion);
  const stall = findStall(context, object, prediction, occasion);
  if (prediction.unreadKinds.size > 0) {
    const message = `What they would do depends on ${[...prediction.unreadKinds].join(" and ")} objects, which are not known.`;
    return [...handovers, ...migrations, { group: "not-read", message }];
  }
  const moves =
    occasion === "edit" ? listMovesAfterEdit(context, prediction) : listMovesAtRestart(context, prediction, stored);
  const paused: Statement[] = view.paused
    ? [{ group: "paused", message: "They would take no event and start no task until the pause ends." }]
    : [];
  const all = [
    ...handovers,
    ...migrations,
    ...(stall ? [stall] : []),
    ...moves,
    ...listCleanUps(context, prediction),
    ...paused,
  ];
  return prediction.secrets.redact(all);
}

function listMovesAtRestart(
  context: ObjectContext,
  prediction: Prediction,
  stored: StoredCheckpoint | undefined,
): Statement[] {
  const { controller, deployed } = context;
  const { view, before, after } = prediction;
  const moves = describeMoves(prediction);
  if (!controller.durable) return moves ? [{ group: "restart", ...moves }] : [];
  const group = stored ? findCause(prediction, stored, deployed) : "started";
  const statements: Statement[] = moves ? [{ group, ...moves }] : [];
  if (after.stored && after.stored !== before.stored) {
    statements.push(...listRollbackFaults(context, stored, after.stored));
  }
  // Such an event may be held, or be taken with no transition, and would then not show at all.
  const hasNewFingerprint =
    stored && !view.invalid && !view.deleting && stored.observed !== view.fingerprint && !hasWaitingEdit(prediction);
  if (hasNewFingerprint && after.checkpoint && isChangeHeld(controller.chart, after.checkpoint, view.fingerprint)) {
    const message = `Their fingerprint would differ with no edit of their spec, so ${RESOURCE_CHANGED} would be held until a state takes it.`;
    statements.push({ group: "transitions", message });
  }
  // Otherwise the deployed release would delete the child too.
  const isOwnDoing = (runId: string): boolean =>
    group === "transitions" || (listRunIds(stored).has(runId) && !listRunIds(before.checkpoint).has(runId));
  statements.push(...listDeletedChildren(context, prediction, isOwnDoing));
  return statements;
}

function listMovesAfterEdit(context: ObjectContext, prediction: Prediction): Statement[] {
  const { view, after, stall, runs } = prediction;
  const moves = describeMoves(prediction);
  const statements: Statement[] = moves ? [{ group: "transitions", ...moves }] : [];
  if (after.checkpoint && !stall && !view.paused) {
    const state = formatStateValue(after.checkpoint.state);
    if (isChangeHeld(context.controller.chart, after.checkpoint, view.fingerprint)) {
      statements.push({
        group: "edited",
        message: `${state} does not take ${RESOURCE_CHANGED} now, so the edit would wait.`,
      });
    } else if (!moves && runs.length === 0) {
      statements.push({ group: "edited", message: `The machine would stay in ${state}, and start no task.` });
    }
  }
  // Deleting such a child is what the chart does with the edit, so it is no problem.
  return [
    ...statements,
    ...listDeletedChildren(context, prediction).map((one): Statement => ({ ...one, group: "edited" })),
  ];
}

/** Finds the children with `onExit: "delete"` whose run the checkpoint would no longer have. */
function listDeletedChildren(
  { controller, dependents, snapshot }: ObjectContext,
  { view, after }: Prediction,
  isWanted: (runId: string) => boolean = () => true,
): Statement[] {
  if (!controller.deletesChildrenOnExit || !after.checkpoint || after.deferredWrite || view.paused) return [];
  for (const { spec } of dependents.owned) snapshot.require(spec.kind);
  const runIds = listRunIds(after.checkpoint);
  return dependents.listChildren(view.resource.metadata).flatMap(({ kind, metadata }): Statement[] => {
    const runId = metadata.annotations?.[RUN_ANNOTATION];
    if (runId === undefined || runIds.has(runId) || metadata.deletionTimestamp || !isWanted(runId)) return [];
    return [
      { group: "lost", message: `Their ${kind} with onExit: "delete" would be deleted, since its run would be over.` },
    ];
  });
}

function listCleanUps({ controller }: ObjectContext, { view, before }: Prediction): Statement[] {
  const isUnmatched = view.deleting && view.resource.metadata.deletionTimestamp === undefined;
  if (!isUnmatched || (before.checkpoint && isCleaningUp(controller.chart, before.checkpoint))) return [];
  const message = `They would no longer match the controller ${controller.name}, which has cleanUpUnmatched and would clean up as if they were deleted.`;
  return [{ group: "lost", message }];
}

/** Finds what the deployed release has left on the object, and this one would not carry on with. */
function listHandoverFaults(
  { controller, deployed }: ObjectContext,
  object: KubeObject,
  view: ResourceView,
): Statement[] {
  const { chart, finalizer, options, durable } = controller;
  const statements: Statement[] = [];
  const old = deployed?.outline.finalizer;
  if (
    old &&
    old !== finalizer &&
    !options.finalizer?.replaces?.includes(old) &&
    object.metadata.finalizers?.includes(old)
  ) {
    const message = `Nothing would remove their finalizer ${old}, so a deletion would never end. Add it to the controller's finalizer.replaces.`;
    statements.push({ group: "stalled", message });
  }
  if (!chart.handlesDeletion && hasOurFinalizer(controller, object)) {
    const message =
      "Their finalizer would be removed with no clean-up, since the machine does not handle resource.deleting.";
    statements.push({ group: view.deleting ? "lost" : "finalizers", message });
  }
  if (!durable && statusOf(object).machine !== undefined && deployed && !deployed.outline.memory) {
    statements.push({
      group: "lost",
      message: "Their checkpoints would be ignored, since the controller keeps its own in memory.",
    });
  }
  return statements;
}
