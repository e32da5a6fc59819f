import { type OutlineNode, listAncestorStates, type OutlineTree } from "../../src/core/outline/tree.ts";
import type { Link } from "./figure.ts";

/**
 * The links that lead back against the flow from the initial state. ELK breaks cycles too, but would take such a link
 * out of the far side of one nested state, and all the way round into the near side of the other.
 */
export function backwardLinks(tree: OutlineTree, links: readonly Link[]): Set<Link> {
  // A link counts as one between the two siblings that hold its ends.
  const leaving = new Map<OutlineNode, { link: Link; to: OutlineNode }[]>();
  for (const link of links) {
    const [up, down] = [link.source, link.target].map((path) => listAncestorStates(tree.states.get(path))) as [
      OutlineNode[],
      OutlineNode[],
    ];
    const from = up.findLast((state) => !down.includes(state));
    const to = down.findLast((state) => !up.includes(state));
    if (from && to && !leaving.get(from)?.push({ link, to })) leaving.set(from, [{ link, to }]);
  }

  const backward = new Set<Link>();
  const visits = new Map<OutlineNode, "open" | "closed">();
  const visit = (state: OutlineNode): void => {
    if (visits.has(state)) return;
    visits.set(state, "open");
    for (const { link, to } of leaving.get(state) ?? []) {
      if (visits.get(to) === "open") backward.add(link);
      else visit(to);
    }
    visits.set(state, "closed");
  };
  const states = [...tree.states.values()];
  states.filter(({ parent, path }) => parent?.initial === path).forEach(visit);
  states.forEach(visit);
  return backward;
}

/** The paths of the states through whose upper border a link runs, on its way down to one inside. */
export function statesEntered({ states }: OutlineTree, from: string, to: string): string[] {
  const around = listAncestorStates(states.get(from)?.parent);
  return listAncestorStates(states.get(to)?.parent)
    .filter((state) => !around.includes(state))
    .map(({ path }) => path);
}
