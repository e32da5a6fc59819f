import type { MachineState, TaskRecord } from "../checkpoint/checkpoint.ts";
import { listOutlinedChildren } from "../outline/child-machines.ts";
import {
  type OutlineNode,
  isStream,
  listActiveStates,
  listAncestorStates,
  findOwningState,
  type OutlineTree,
} from "../outline/tree.ts";

// The metrics, `describe` and the visualizer all judge health by the rules in this file.

/** In order of precedence: an object has the first of these that any of its regions has. */
const ORDER = ["paused", "stalled", "failing", "ready", "working", "waiting"] as const;

export type ObjectHealth = (typeof ORDER)[number];

/**
 * A parallel region is `resting` if it has nothing to do, and no `ready` state to reach. A state is `queued` while it
 * waits for a permit, which may rightly take days.
 */
export type StateHealth = ObjectHealth | "resting" | "queued";

type FoundHealth = ObjectHealth | "queued" | false | undefined;

export interface HealthFacts {
  /** The paths of the innermost active states. */
  leaves: readonly string[];
  tasks: Record<string, TaskRecord>;
  children?: MachineState["children"];
  /**
   * A health that applies to the whole object whatever its states say, as for a pause, an invalid spec or a refused
   * status write.
   */
  whole: "paused" | "stalled" | "failing" | undefined;
  isDeleting: boolean;
}

/**
 * Judges the health of an object. `isReady` is its stored `Ready` condition, which counts even if the chart is unknown.
 */
export function judgeObject(facts: HealthFacts, tree: OutlineTree | undefined, isReady: boolean): ObjectHealth {
  const active = facts.leaves.flatMap((leaf) => listAncestorStates(tree?.states.get(leaf)));
  const found = new Set([
    ...listHealths(facts, tree, active, Object.entries(facts.tasks)),
    ...listChildHealths(tree, facts.children),
    isReady && !facts.isDeleting ? "ready" : "waiting",
  ]);
  return ORDER.find((health) => found.has(health)) ?? "waiting";
}

/**
 * Judges the health of one innermost state. Only that state, its ancestors, their tasks and the machines that they invoke
 * count, not other regions. A spawned machine belongs to no state, so its trouble shows in all of them.
 */
export function judgeState(facts: HealthFacts, tree: OutlineTree, leaf: string): StateHealth {
  const lineage = listAncestorStates(tree.states.get(leaf));
  const tasks = Object.entries(facts.tasks).filter(([id]) =>
    lineage.includes(findOwningState(tree, id)[0] as OutlineNode),
  );
  const judgeChildren = (isChosen: (id: string, isSpawned: boolean) => boolean): FoundHealth[] => {
    const chosen = Object.entries(facts.children ?? {}).filter(([id, { spawned = false }]) => isChosen(id, spawned));
    return listChildHealths(tree, Object.fromEntries(chosen));
  };
  const judgeInvoked = ({ invokes }: OutlineNode): FoundHealth[] =>
    invokes ? judgeChildren((id) => invokes.some((invoke) => invoke.id === id)) : [];
  const found = new Set([
    ...listHealths(facts, tree, lineage, tasks),
    ...lineage.flatMap(judgeInvoked),
    // The work of a spawned machine is not that of a region which rests.
    ...judgeChildren((_, isSpawned) => isSpawned).filter(
      (health) => health === "stalled" || health === "failing" || (health === "working" && !isResting(lineage, facts)),
    ),
  ]);
  // A `ready` tag further out, as on a parallel state, must not hide a task that hangs.
  const decisive = lineage.find(
    (state) =>
      state.tags?.includes("ready") ||
      judgeInvoked(state).includes("working") ||
      tasks.some((task) => isRunning(tree, task) && findOwningState(tree, task[0])[0] === state),
  );
  if (!decisive?.tags?.includes("ready")) found.delete("ready");
  const health = ORDER.find((one) => found.has(one));
  if (found.has("queued") && (health === undefined || health === "waiting")) return "queued";
  return health ?? (isResting(lineage, facts) ? "resting" : "waiting");
}

/** A running child machine waits, if nothing else. Its `ready` tag says nothing about the object. */
function listChildHealths(parentTree: OutlineTree | undefined, children: MachineState["children"]): FoundHealth[] {
  return listOutlinedChildren(parentTree, children).flatMap(({ tree, machine, leaves }): FoundHealth[] => {
    if (machine.done) return [];
    const states = tree ? listActiveStates(tree, leaves) : [];
    const healths = listHealths({ whole: undefined, isDeleting: false }, tree, states, Object.entries(machine.tasks));
    return [...healths.filter((health) => health !== "ready"), "waiting"];
  });
}

function listHealths(
  { whole, isDeleting }: Pick<HealthFacts, "whole" | "isDeleting">,
  tree: OutlineTree | undefined,
  states: readonly OutlineNode[],
  tasks: readonly [string, TaskRecord][],
): FoundHealth[] {
  const isTagged = (tag: string): boolean => states.some(({ tags }) => tags?.includes(tag));
  const awaited = tasks.filter(([, { permit, done }]) => permit && !done);
  // The tasks in the state of a permit are recorded, but do not start before the grant.
  const isHeldBack = ([id, record]: [string, TaskRecord]): boolean =>
    awaited.some(
      ([permitId, permit]) =>
        permit === record ||
        listAncestorStates(findOwningState(tree, id)[0]).includes(findOwningState(tree, permitId)[0] as OutlineNode),
    );
  return [
    whole,
    (isTagged("stalled") || tasks.some(([, { terminal }]) => terminal)) && "stalled",
    tasks.some(([, { error }]) => error !== undefined) && "failing",
    isTagged("ready") && !isDeleting && "ready",
    awaited.length > 0 && "queued",
    tasks.some((task) => isRunning(tree, task) && !isHeldBack(task)) && "working",
  ];
}

function isRunning(tree: OutlineTree | undefined, [id, { done }]: [string, TaskRecord]): boolean {
  return !done && !isStream(tree, id);
}

/** A state with an `always` waits for a guard to hold, such as for a Job to finish, and so does not rest. */
function isResting([leaf, ...above]: readonly OutlineNode[], { isDeleting }: HealthFacts): boolean {
  const region = leaf && [leaf, ...above].find(({ parent }) => parent?.type === "parallel");
  if (!leaf || !region) return false;
  const canBeReady = ({ tags, children }: OutlineNode): boolean => tags?.includes("ready") || children.some(canBeReady);
  const awaitsGuard = leaf.transitions?.some(({ on }) => on === "always");
  return leaf.type === "final" || !(isDeleting || awaitsGuard || canBeReady(region));
}
