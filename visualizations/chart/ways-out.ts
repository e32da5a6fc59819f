import type { OutlineTransition } from "../../src/core/outline/format.ts";
import { listAncestorStates, type OutlineNode, type OutlineTree } from "../../src/core/outline/tree.ts";
import { isHeldEvent, labelTransitions, type TransitionLabel } from "./labels.ts";

/** A transition that can be taken in a state. `source` declares it, and may be a state around or inside that one. */
export interface WayOut extends TransitionLabel {
  source: OutlineNode;
}

const declared = new WeakMap<OutlineNode, Map<OutlineTransition, WayOut>>();

/**
 * Lists the transitions that can be taken in a state, inherited ones included. One that the state refuses or overrides
 * is left out. For a state with inner states, these are all that any of those can take, except their moves within it.
 */
export function listWaysOut(tree: OutlineTree, state: OutlineNode): WayOut[] {
  const ways = new Set(listLeaves(state).flatMap((leaf) => listLeafWaysOut(tree, leaf)));
  const isInside = (path: string): boolean => path !== state.path && containsPath(state, path);
  return [...ways].filter(
    ({ source, targets }) => !isInside(source.path) || targets.some((target) => !containsPath(state, target)),
  );
}

export function containsPath({ path }: { path: string }, other: string): boolean {
  return path === "" || other === path || other.startsWith(`${path}.`);
}

export function isHistory({ type }: OutlineNode): boolean {
  return type === "history" || type === "deep history";
}

/** Lists the innermost states in or below this one. A machine is never in a history state, so those are left out. */
export function listLeaves(state: OutlineNode): OutlineNode[] {
  if (state.children.length > 0) return state.children.flatMap(listLeaves);
  return isHistory(state) ? [] : [state];
}

/** Follows XState: the innermost state is asked first, and the first transition with no guard ends the search. */
function listLeafWaysOut(tree: OutlineTree, leaf: OutlineNode): WayOut[] {
  if (leaf.type === "final" && leaf.parent === tree.root) return [];
  const ways: WayOut[] = [];
  const decided = new Set<string>();
  let isBehindWildcard = false;
  for (const source of listAncestorStates(leaf)) {
    for (const transition of source.transitions ?? []) {
      const { on, name = "", guard } = transition;
      const trigger = on === "event" || on === "always" ? `${on} ${name}` : `${on} ${name} of ${source.path}`;
      if (decided.has(trigger) || (on === "final" && !finishes(leaf, source))) continue;
      if (isBehindWildcard && on === "event" && !isHeldEvent(name)) continue;
      const way = getDeclared(tree, source).get(transition);
      if (way) ways.push(way);
      if (guard === undefined) decided.add(trigger);
    }
    isBehindWildcard = decided.has("event *");
  }
  return ways;
}

function finishes({ type, parent }: OutlineNode, outer: OutlineNode): boolean {
  return type === "final" && (parent === outer || outer.type === "parallel");
}

function getDeclared(tree: OutlineTree, source: OutlineNode): Map<OutlineTransition, WayOut> {
  const ways =
    declared.get(source) ??
    new Map(labelTransitions(tree, source).map((label) => [label.transition, { ...label, source }]));
  declared.set(source, ways);
  return ways;
}
