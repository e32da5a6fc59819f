import type { AnyStateNode, AnyTransitionDefinition, StateValue } from "xstate";
import { isRecord } from "../../resource/object.ts";

export type ChartNode = AnyStateNode;
export type Transition = AnyTransitionDefinition;

/** A state's path, such as `Running.Network.Up`. The root's path is empty. */
export function pathOf(node: ChartNode): string {
  return node.path.join(".");
}

/** How a message names a state. */
export function formatStateName(node: ChartNode): string {
  return node.parent ? `state ${pathOf(node)}` : "the machine's root";
}

/** Lists the child states that can be active, which leaves out history states. */
export function listChildStates(node: ChartNode): ChartNode[] {
  return Object.values(node.states).filter((child) => child.type !== "history");
}

/** The node and all below it, in document order. */
export function listDescendants(node: ChartNode): ChartNode[] {
  return [node, ...Object.values(node.states).flatMap(listDescendants)];
}

/** The node and all above it, innermost first. */
export function listAncestorNodes(node: ChartNode): ChartNode[] {
  return node.parent ? [node, ...listAncestorNodes(node.parent)] : [node];
}

export function isWithin(node: ChartNode, ancestor: ChartNode): boolean {
  return node === ancestor || (node.parent !== undefined && isWithin(node.parent, ancestor));
}

/** Whether both can be active at once: one is inside the other, or they are in different regions. */
export function canCoexist(a: ChartNode, b: ChartNode): boolean {
  const common = listAncestorNodes(a).find((ancestor) => isWithin(b, ancestor));
  return common === a || common === b || common?.type === "parallel";
}

export function isLeaf(node: ChartNode): boolean {
  return node.type === "atomic" || node.type === "final";
}

/** The innermost parallel region that holds the node, or else the root. */
export function findRegion(node: ChartNode): ChartNode {
  return !node.parent || node.parent.type === "parallel" ? node : findRegion(node.parent);
}

/** Whether the state, or one of its ancestors, is tagged `idempotent`. */
export function isIdempotent(node: ChartNode): boolean {
  return node.tags.includes("idempotent") || (node.parent !== undefined && isIdempotent(node.parent));
}

export function listTransitions(node: ChartNode): Transition[] {
  return [...[...node.transitions.values()].flat(), ...(node.always ?? [])];
}

/** Whether a transition takes its event. One with neither target nor actions only hides the handlers of ancestors. */
export function takes(transition: Transition): boolean {
  return transition.target !== undefined || transition.actions.length > 0;
}

/** The innermost state that a transition does not exit. */
export function findTransitionDomain({ source, target = [], reenter }: Transition): ChartNode {
  if (!reenter && target.every((node) => isWithin(node, source))) return source;
  const containsAll = (ancestor: ChartNode): boolean =>
    [source, ...target].every((node) => node !== ancestor && isWithin(node, ancestor));
  return listAncestorNodes(source).find(containsAll) ?? source.machine.root;
}

/** The state that a history state enters while it remembers nothing: its `target`, or else its parent. */
export function findHistoryDefault(history: ChartNode): ChartNode {
  const parent = history.parent as ChartNode;
  const target: unknown = history.config.target;
  if (typeof target !== "string") return parent;
  if (target.startsWith("#")) return history.machine.getStateNodeById(target);
  return target.split(".").reduce((node, key) => node.states[key] ?? node, parent);
}

/** Whether the state itself has a transition that takes the event. */
export function handles(node: ChartNode, event: string): boolean {
  return node.transitions.get(event)?.some(takes) ?? false;
}

/**
 * Lists the nodes that a state value makes active, in document order. It throws if the value is incomplete, where
 * XState would silently fill in initial states.
 */
export function resolveActiveNodes(node: ChartNode, value: unknown): ChartNode[] {
  // This is a fast path: nearly every value ends in the name of one leaf, and a step asks many times.
  const leaf = typeof value === "string" && Object.hasOwn(node.states, value) ? node.states[value] : undefined;
  if (leaf && node.type === "compound" && leaf.type === "atomic") return [node, leaf];
  const inner: Record<string, unknown> | undefined =
    typeof value === "string" ? { [value]: {} } : isRecord(value) ? value : undefined;
  const keys = Object.keys(inner ?? {});
  const children = listChildStates(node).filter((child) => inner && Object.hasOwn(inner, child.key));
  const unknown = keys.find((key) => !Object.hasOwn(node.states, key) || node.states[key]?.type === "history");
  if (unknown !== undefined) throw new Error(`the machine has no state ${[...node.path, unknown].join(".")}`);
  const expected = node.type === "compound" ? 1 : listChildStates(node).length;
  if (!inner || children.length !== expected) {
    throw new Error(`it does not say where in ${formatStateName(node)} the machine is`);
  }
  return [node, ...children.flatMap((child) => resolveActiveNodes(child, inner[child.key]))];
}

/**
 * Builds the state value of active nodes. Parallel regions are in document order, because XState's choice of
 * transitions depends on their order.
 */
export function toStateValue(node: ChartNode, active: readonly ChartNode[]): StateValue {
  const children = listChildStates(node).filter((child) => active.includes(child));
  if (node.type === "compound" && children[0] && isLeaf(children[0])) return children[0].key;
  return Object.fromEntries(children.map((child) => [child.key, toStateValue(child, active)]));
}

/** Whether the node has completed, given which nodes are, or can become, active. */
export function isComplete(node: ChartNode, active: (node: ChartNode) => boolean): boolean {
  if (node.type === "parallel") return listChildStates(node).every((region) => isComplete(region, active));
  return node.type === "final"
    ? active(node)
    : listChildStates(node).some((child) => child.type === "final" && active(child));
}

/**
 * Lists the paths of a state value's innermost states. It needs no chart, so it works on any controller's checkpoint.
 */
export function listLeafPaths(value: unknown, prefix: string = ""): string[] {
  if (typeof value === "string") return [prefix + value];
  return Object.entries(isRecord(value) ? value : {}).flatMap(([key, inner]) => {
    const below = listLeafPaths(inner, `${prefix}${key}.`);
    return below.length > 0 ? below : [prefix + key];
  });
}

/** A state value in one line. */
export function formatStateValue(value: unknown): string {
  return listLeafPaths(value).join(", ");
}
