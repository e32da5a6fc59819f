import { listAncestorStates, type OutlineNode, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { isHistory, listLeaves, listWaysOut, type WayOut } from "../ways-out.ts";

/** A state on the main path, and the transition to the next. It is an innermost state, or a whole parallel one. */
export interface MainStep {
  state: OutlineNode;
  way: WayOut | undefined;
}

/** What each of these adds to the length of a path. An ordinary transition adds 1. */
const COSTS = { inherited: 3, exception: 5, detour: 100 };

/**
 * Finds the way that a new object takes when all goes well. It ends in the first `ready` state of the chart. With none,
 * it ends in a final state, or else in the state that is farthest from the start.
 */
export function findMainPath(tree: OutlineTree): MainStep[] {
  const start = findEnteredState(tree.root);
  const best = new Map<OutlineNode, { cost: number; last?: MainStep }>([[start, { cost: 0 }]]);
  const costOf = (state: OutlineNode): number => best.get(state)?.cost ?? Infinity;
  const open = new Set([start]);
  while (open.size > 0) {
    const state = [...open].reduce((a, b) => (costOf(b) < costOf(a) ? b : a));
    open.delete(state);
    for (const way of listWaysOut(tree, state)) {
      for (const target of way.targets.map((path) => tree.states.get(path) as OutlineNode)) {
        const next = findEnteredState(target);
        const isDetour = isHistory(target) || next.cleanUp || isFailure(next) || way.transition.on === "error";
        const cost =
          costOf(state) + weighWay(tree, way, way.source.children.length > 0) + (isDetour ? COSTS.detour : 0);
        if (cost >= costOf(next)) continue;
        best.set(next, { cost, last: { state, way } });
        open.add(next);
      }
    }
  }

  const reached = [...tree.states.values()].filter((state) => best.has(state) && !state.cleanUp);
  const ordinary = reached.filter((state) => !isFailure(state));
  const goal =
    reached.find((state) => hasTag(state, "ready")) ??
    ordinary.find(({ type, parent }) => type === "final" && parent === tree.root) ??
    findFarthest(ordinary, (state) => best.get(state)?.last) ??
    start;
  const path: MainStep[] = [{ state: goal, way: undefined }];
  for (let step = best.get(goal)?.last; step; step = best.get(step.state)?.last) path.unshift(step);
  return path;
}

/** Finds the state with the most steps before it, none of which handles an error or passes through a failure. */
function findFarthest(
  states: readonly OutlineNode[],
  getLastStep: (state: OutlineNode) => MainStep | undefined,
): OutlineNode | undefined {
  const countSteps = (state: OutlineNode): number => {
    let count = 0;
    for (let step = getLastStep(state); step; step = getLastStep(step.state), count++) {
      if (step.way?.transition.on === "error" || isFailure(step.state)) return -1;
    }
    return count;
  };
  const counts = states.map(countSteps);
  return states[counts.indexOf(Math.max(...counts))];
}

/**
 * Rates how unusual a transition is. One with a guard is an exception if the same event has a transition with no guard
 * that does not lead to a failure.
 */
export function weighWay(tree: OutlineTree, { source, transition }: WayOut, isInherited: boolean): number {
  const { on, name, guard } = transition;
  const fallback = source.transitions?.find((other) => other.on === on && other.name === name && !other.guard);
  const target = tree.states.get(fallback?.targets?.[0] ?? "");
  const isException = guard !== undefined && target?.parent && !isFailure(findEnteredState(target));
  return 1 + (isException ? COSTS.exception : 0) + (isInherited && on !== "final" ? COSTS.inherited : 0);
}

/** Finds where a transition to `target` ends: in an innermost state, or in the outermost parallel state around that. */
export function findEnteredState(target: OutlineNode): OutlineNode {
  let state = isHistory(target) ? (target.parent ?? target) : target;
  for (let inner; (inner = state.children.find(({ path }) => path === state.initial)); ) state = inner;
  return listAncestorStates(state).findLast(({ type }) => type === "parallel") ?? state;
}

/** Whether the tag applies in the state, or in any state inside it. */
export function hasTag(state: OutlineNode, tag: string): boolean {
  return listLeaves(state).some((leaf) => listAncestorStates(leaf).some(({ tags }) => tags?.includes(tag)));
}

/** Whether a state is `stalled`, or is a group in which a machine can rest only in `stalled` states. */
export function isFailure(state: OutlineNode): boolean {
  const resting = listLeaves(state).filter((leaf) => !leaf.tasks || hasTag(leaf, "stalled"));
  return resting.length > 0 && resting.every((leaf) => hasTag(leaf, "stalled"));
}
