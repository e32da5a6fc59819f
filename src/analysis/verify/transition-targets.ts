import {
  listChildStates,
  listDescendants,
  isLeaf,
  isWithin,
  listAncestorNodes,
  type ChartNode,
  type Transition,
} from "../../core/chart/state-nodes.ts";

/** Where a transition puts the machine. */
export interface Landing {
  /** Everything inside this state is exited and entered again. */
  domain: ChartNode;
  /** The innermost states that the transition enters. A history state counts as its default target. */
  leaves: ChartNode[];
  /** What a history state may enter instead, provided that `after` has been active. */
  recalls: { after: ChartNode; leaves: ChartNode[] }[];
}

export function landingOf({ source, target = [], reenter }: Transition): Landing {
  const inside = !reenter && target.every((node) => isWithin(node, source));
  const around = listAncestorNodes(source)
    .slice(1)
    .find((ancestor) => target.every((node) => node !== ancestor && isWithin(node, ancestor)));
  const domain = inside ? source : (around ?? source.machine.root);
  return { domain, leaves: leavesEntered(domain, target), recalls: target.flatMap(recallsOf) };
}

/**
 * Lists the innermost states that are active after entering `node` on the way to `targets`. With no target inside it,
 * `node` is entered through its initial states.
 */
export function leavesEntered(node: ChartNode, targets: readonly ChartNode[] = []): ChartNode[] {
  if (isLeaf(node)) return [node];
  const below = targets.flatMap(withoutHistory).filter((target) => target !== node && isWithin(target, node));
  const aims = below.length > 0 || node.type === "parallel" ? below : node.initial.target.flatMap(withoutHistory);
  const children = listChildStates(node);
  const aimedAt = children.filter((child) => aims.some((aim) => isWithin(aim, child)));
  return (node.type === "parallel" ? children : aimedAt).flatMap((child) => leavesEntered(child, aims));
}

function withoutHistory(node: ChartNode): ChartNode[] {
  if (node.type !== "history") return [node];
  const parent = node.parent as ChartNode;
  const target: unknown = node.config.target;
  if (typeof target !== "string") return [parent];
  if (target.startsWith("#")) return [node.machine.getStateNodeById(target)];
  return [target.split(".").reduce((state, key) => state.states[key] ?? state, parent)];
}

function recallsOf(node: ChartNode): Landing["recalls"] {
  if (node.type !== "history") return [];
  const parent = node.parent as ChartNode;
  const remembered = node.history === "deep" ? listDescendants(parent).filter(isLeaf) : listChildStates(parent);
  return remembered.map((after) => ({ after, leaves: leavesEntered(after) }));
}
