import { type OutlineNode, listAncestorStates, type OutlineTree } from "../../src/core/outline/tree.ts";
import type { GraphEdge } from "./graph.ts";

/**
 * Finds the edges that lead back towards the initial state, which layout then reverses. ELK breaks cycles too, but
 * would route such an edge out of the far side of one nested state, and all the way round into the near side of the
 * other.
 */
export function findBackwardEdges(tree: OutlineTree, edges: readonly GraphEdge[]): Set<GraphEdge> {
  // An edge counts as one between the two sibling states that contain its ends.
  const leaving = new Map<OutlineNode, { edge: GraphEdge; to: OutlineNode }[]>();
  for (const edge of edges) {
    const [up, down] = [edge.source, edge.target].map((path) => listAncestorStates(tree.states.get(path))) as [
      OutlineNode[],
      OutlineNode[],
    ];
    const from = up.findLast((state) => !down.includes(state));
    const to = down.findLast((state) => !up.includes(state));
    if (from && to && !leaving.get(from)?.push({ edge, to })) leaving.set(from, [{ edge, to }]);
  }

  const backward = new Set<GraphEdge>();
  const visits = new Map<OutlineNode, "open" | "closed">();
  const visit = (state: OutlineNode): void => {
    if (visits.has(state)) return;
    visits.set(state, "open");
    for (const { edge, to } of leaving.get(state) ?? []) {
      if (visits.get(to) === "open") backward.add(edge);
      else visit(to);
    }
    visits.set(state, "closed");
  };
  const states = [...tree.states.values()];
  states.filter(({ parent, path }) => parent?.initial === path).forEach(visit);
  states.forEach(visit);
  return backward;
}

/** Lists the states whose upper border an edge crosses on its way down to a state inside them. */
export function listEnteredStates({ states }: OutlineTree, from: string, to: string): string[] {
  const around = listAncestorStates(states.get(from)?.parent);
  return listAncestorStates(states.get(to)?.parent)
    .filter((state) => !around.includes(state))
    .map(({ path }) => path);
}
