import { listAncestorStates, type OutlineNode } from "../../../src/core/outline/tree.ts";
import { listWaysOut, type WayOut } from "../ways-out.ts";
import { isInitial, type Item, listOuter } from "./items.ts";
import { findEnteredState } from "./main-path.ts";

/** One transition between two items that are drawn. */
export interface Edge {
  from: Item;
  to: Item;
  way: WayOut;
}

/**
 * Lists the transitions between the visible items. One that an open item declares leaves from that item. One that a
 * state which is not drawn declares leaves from each item that inherits it.
 */
export function listEdges(visible: readonly Item[]): Edge[] {
  const byState = indexItems(visible);
  const edges = new Map<string, Edge>();
  for (const item of visible) {
    if (item.state.children.some((inner) => byState.has(inner))) continue;
    for (const edge of listEdgesFrom(item, byState)) {
      const from = byState.get(edge.way.source) ?? item;
      if (from !== edge.to) edges.set(JSON.stringify([from.path, edge.to.path, edge.way.line.key]), { ...edge, from });
    }
  }
  return [...edges.values()];
}

export function indexItems(items: readonly Item[]): Map<OutlineNode, Item> {
  return new Map(items.map((item) => [item.state, item]));
}

/** Lists all the ways out of one item that lead to another. */
export function listEdgesFrom(from: Item, visible: ReadonlyMap<OutlineNode, Item>): Edge[] {
  const findAround = (state: OutlineNode): Item | undefined =>
    listAncestorStates(state)
      .map((outer) => visible.get(outer))
      .find(Boolean);
  return listWaysOut(from.tree, from.state).flatMap((way) =>
    way.targets.flatMap((path) => {
      const target = from.tree.states.get(path) as OutlineNode;
      // Where a history state leads depends on the object, so it gets an arrow only if it or its parent is drawn.
      let to = findAround(target) ?? (target.children.length > 0 ? findAround(findEnteredState(target)) : undefined);
      // To enter an open item at its initial state is to enter that item.
      while (to?.parent && isInitial(to) && !listOuter(from).includes(to.parent)) to = to.parent;
      return to && to !== from ? { from, to, way } : [];
    }),
  );
}
