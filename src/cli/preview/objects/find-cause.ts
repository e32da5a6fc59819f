import { DEPENDENTS_CHANGED, RESOURCE_CHANGED, RESOURCE_DELETING } from "../../../core/chart/chart.ts";
import { formatStateValue } from "../../../core/chart/state-nodes.ts";
import type { HistoryEntry, StoredCheckpoint } from "../../../core/checkpoint/checkpoint.ts";
import { findMachine, type MachinePath, ROOT_PATH } from "../../../core/checkpoint/machine-tree.ts";
import { listOutlinedChildren, listStoredLeaves } from "../../../core/outline/child-machines.ts";
import {
  findOwningState,
  formatEventName,
  judgeAcceptance,
  listActiveStates,
  type OutlineTree,
} from "../../../core/outline/tree.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { isStoredRun, splitLeaves } from "./describe-moves.ts";
import type { Prediction } from "./predict.ts";

// The deployed code is not at hand, but its chart is in the CRD, and it has left each object at rest. So a move is put
// down to the release unless the deployed chart would have made it too. If a guard decides that, the release is named.

/** The groups for an object's moves. Of several that apply, the first one counts. */
const CAUSES = ["transitions", "waiting", "restart"] as const;
type Cause = (typeof CAUSES)[number];

/** Tells whether the release causes the predicted moves, or something that is waiting already, or just the restart. */
export function findCause(prediction: Prediction, stored: StoredCheckpoint, deployed: OutlineTree | undefined): Cause {
  const { before, after, effects, runs } = prediction;
  const children = [before, after].flatMap(({ checkpoint }) => listOutlinedChildren(deployed, checkpoint?.children));
  const trees = new Map(children.map(({ path, tree }) => [JSON.stringify(path), tree]));
  const findTree = (path: MachinePath): OutlineTree | undefined =>
    path.length === 0 ? deployed : trees.get(JSON.stringify(path));

  const moves = effects.flatMap((effect) =>
    "entry" in effect ? { path: "path" in effect ? effect.path : ROOT_PATH, ...effect.entry } : [],
  );
  const causes = moves.map(({ path, ...entry }, index): Cause => {
    // A migration may have renamed the state that the first transition leaves.
    const machine = index === 0 ? findMachine(stored, path) : undefined;
    const from = machine ? listStoredLeaves(machine) : splitLeaves(entry.from);
    if (index === 0 && from.length === 0) return "transitions";
    return findTransitionCause(prediction, entry, from, findTree(path));
  });
  for (const run of runs.filter((one) => !isStoredRun(before.stored, one))) {
    const [state, name] = findOwningState(findTree(run.path), run.task.id);
    const isAdded =
      isStoredRun(before.checkpoint, run) || (deployed && !state?.tasks?.some((task) => task.name === name));
    if (isAdded) causes.push("transitions");
  }
  if (effects.some(({ type }) => type === "command")) causes.push("waiting");
  return CAUSES.find((cause) => causes.includes(cause)) ?? "restart";
}

/** Whether the object has a generation that its machine has not taken. */
export function hasWaitingEdit({ view, before }: Prediction): boolean {
  const observed = before.checkpoint?.observed;
  if (observed === undefined) return true;
  // A fingerprint is either a generation or a longer hash.
  const taken = /^\d{1,12}$/.test(observed) ? Number(observed) : statusOf(view.resource).observedGeneration;
  return typeof taken === "number" && taken < (view.generation ?? 0);
}

function findTransitionCause(
  prediction: Prediction,
  { event, to, outcome }: HistoryEntry,
  from: readonly string[],
  tree: OutlineTree | undefined,
): Cause {
  const { view, before, after, runs } = prediction;
  const leaves = splitLeaves(to);
  const isBackAtOnce =
    to === formatStateValue(before.checkpoint?.state) && runs.every((run) => isStoredRun(before.stored, run));
  const isRecheck = after.deferredWrite !== undefined || isBackAtOnce;
  if (event === "always" || (tree && !isRecheck && leaves.some((leaf) => !tree.states.has(leaf)))) return "transitions";
  const handlers = (tree ? listActiveStates(tree, from) : [])
    .flatMap(({ transitions = [] }) => transitions)
    .filter((transition) => formatEventName(transition) === event);
  const isHandled = !tree || handlers.length > 0;
  const acceptance = tree && judgeAcceptance(tree, from, event);
  const isUnguarded = acceptance?.takes === true && !acceptance.guards;

  if (event === DEPENDENTS_CHANGED) {
    const targets = handlers.flatMap((transition) => transition.targets ?? []);
    const isSameTarget = tree && listActiveStates(tree, leaves).some(({ path }) => targets.includes(path));
    return (isRecheck ? isHandled : isUnguarded && isSameTarget) ? "restart" : "transitions";
  }
  if (event === RESOURCE_CHANGED) {
    return hasWaitingEdit(prediction) && (!tree || isUnguarded) ? "waiting" : "transitions";
  }
  if (event === RESOURCE_DELETING) {
    return view.resource.metadata.deletionTimestamp && isHandled ? "waiting" : "transitions";
  }
  if (outcome) return isHandled ? "waiting" : "transitions";
  // The deadline of a timer that repeats through `idempotent` states is not renewed, so it has passed at most restarts.
  if (event.startsWith("after.")) return isHandled ? (isRecheck ? "restart" : "waiting") : "transitions";
  // What is left follows from another transition, a delayed event or an interrupted task.
  return "restart";
}
