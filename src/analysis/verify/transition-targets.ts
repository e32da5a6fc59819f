import {
  findHistoryDefault,
  findTransitionDomain,
  listChildStates,
  listDescendants,
  isLeaf,
  isWithin,
  type ChartNode,
  type Transition,
} from "../../core/chart/state-nodes.ts";

/** Where a transition puts the machine. */
export interface Destination {
  /** Everything inside this state is exited and entered again. */
  domain: ChartNode;
  /** The innermost states that the transition enters. A history state counts as its default target. */
  leaves: ChartNode[];
  /** What a history state may enter instead, provided that `after` has been active. */
  historyTargets: { after: ChartNode; leaves: ChartNode[] }[];
}

export function findDestination(transition: Transition): Destination {
  const { target = [] } = transition;
  const domain = findTransitionDomain(transition);
  return { domain, leaves: listEnteredLeaves(domain, target), historyTargets: target.flatMap(listHistoryTargets) };
}

/**
 * Lists the innermost states that are active after entering `node` on the way to `targets`. With no target inside it,
 * `node` is entered through its initial states.
 */
export function listEnteredLeaves(node: ChartNode, targets: readonly ChartNode[] = []): ChartNode[] {
  if (isLeaf(node)) return [node];
  const below = targets.map(withoutHistory).filter((target) => target !== node && isWithin(target, node));
  const aims = below.length > 0 || node.type === "parallel" ? below : node.initial.target.map(withoutHistory);
  const children = listChildStates(node);
  const aimedAt = children.filter((child) => aims.some((aim) => isWithin(aim, child)));
  return (node.type === "parallel" ? children : aimedAt).flatMap((child) => listEnteredLeaves(child, aims));
}

function withoutHistory(node: ChartNode): ChartNode {
  return node.type === "history" ? findHistoryDefault(node) : node;
}

function listHistoryTargets(node: ChartNode): Destination["historyTargets"] {
  if (node.type !== "history") return [];
  const parent = node.parent as ChartNode;
  const remembered = node.history === "deep" ? listDescendants(parent).filter(isLeaf) : listChildStates(parent);
  return remembered.map((after) => ({ after, leaves: listEnteredLeaves(after) }));
}
