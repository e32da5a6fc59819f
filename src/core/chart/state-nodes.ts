import type { AnyStateNode, AnyTransitionDefinition, StateValue } from "xstate";
import { isRecord } from "../../resource/object.ts";

export type Node = AnyStateNode;
export type Transition = AnyTransitionDefinition;

/** `Running.Network.Up`. The root's path is empty. */
export function pathOf(node: Node): string {
  return node.path.join(".");
}

/** How a message names a state. */
export function nameOf(node: Node): string {
  return node.parent ? `state ${pathOf(node)}` : "the machine's root";
}

/** The child states that can be active, which history states never are. */
export function childrenOf(node: Node): Node[] {
  return Object.values(node.states).filter((child) => child.type !== "history");
}

/** The node and all below it, in document order. */
export function descendantsOf(node: Node): Node[] {
  return [node, ...Object.values(node.states).flatMap(descendantsOf)];
}

/** The node and all above it, innermost first. */
export function lineageOf(node: Node): Node[] {
  return node.parent ? [node, ...lineageOf(node.parent)] : [node];
}

export function isWithin(node: Node, ancestor: Node): boolean {
  return node === ancestor || (node.parent !== undefined && isWithin(node.parent, ancestor));
}

/** Whether both can be active at once: one is inside the other, or they are in different regions. */
export function canCoexist(a: Node, b: Node): boolean {
  const common = lineageOf(a).find((ancestor) => isWithin(b, ancestor));
  return common === a || common === b || common?.type === "parallel";
}

export function isLeaf(node: Node): boolean {
  return node.type === "atomic" || node.type === "final";
}

/** The innermost parallel region that holds the node, or else the root. */
export function regionOf(node: Node): Node {
  return !node.parent || node.parent.type === "parallel" ? node : regionOf(node.parent);
}

/** A tag covers the states inside the one that has it. */
export function isIdempotent(node: Node): boolean {
  return node.tags.includes("idempotent") || (node.parent !== undefined && isIdempotent(node.parent));
}

export function transitionsOf(node: Node): Transition[] {
  return [...[...node.transitions.values()].flat(), ...(node.always ?? [])];
}

/** A transition with neither target nor actions takes nothing: it only hides the handlers above it. */
export function takes(transition: Transition): boolean {
  return transition.target !== undefined || transition.actions.length > 0;
}

export function handles(node: Node, event: string): boolean {
  return node.transitions.get(event)?.some(takes) ?? false;
}

/**
 * The nodes that a state value makes active, in document order. Throws unless the value names them all,
 * where XState would silently fill in initial states.
 */
export function activeIn(node: Node, value: unknown): Node[] {
  // Nearly every value ends in one leaf's name, and a step asks many times.
  const leaf = typeof value === "string" && Object.hasOwn(node.states, value) ? node.states[value] : undefined;
  if (leaf && node.type === "compound" && leaf.type === "atomic") return [node, leaf];
  const inner: Record<string, unknown> | undefined =
    typeof value === "string" ? { [value]: {} } : isRecord(value) ? value : undefined;
  const keys = Object.keys(inner ?? {});
  const children = childrenOf(node).filter((child) => inner && Object.hasOwn(inner, child.key));
  const unknown = keys.find((key) => !Object.hasOwn(node.states, key) || node.states[key]?.type === "history");
  if (unknown !== undefined) throw new Error(`the machine has no state ${[...node.path, unknown].join(".")}`);
  const expected = node.type === "compound" ? 1 : childrenOf(node).length;
  if (!inner || children.length !== expected) {
    throw new Error(`it does not say where in ${nameOf(node)} the machine is`);
  }
  return [node, ...children.flatMap((child) => activeIn(child, inner[child.key]))];
}

/** The state value of active nodes, with parallel regions in document order, on which XState's choices depend. */
export function valueOf(node: Node, active: readonly Node[]): StateValue {
  const children = childrenOf(node).filter((child) => active.includes(child));
  if (node.type === "compound" && children[0] && isLeaf(children[0])) return children[0].key;
  return Object.fromEntries(children.map((child) => [child.key, valueOf(child, active)]));
}

/** Whether the node has completed, given which nodes are, or can become, active. */
export function isComplete(node: Node, active: (node: Node) => boolean): boolean {
  if (node.type === "parallel") return childrenOf(node).every((region) => isComplete(region, active));
  return node.type === "final"
    ? active(node)
    : childrenOf(node).some((child) => child.type === "final" && active(child));
}

/** The paths of a state value's innermost states. It needs no chart, so it also reads a stranger's checkpoint. */
export function leavesOf(value: unknown, prefix: string = ""): string[] {
  if (typeof value === "string") return [prefix + value];
  return Object.entries(isRecord(value) ? value : {}).flatMap(([key, inner]) => {
    const below = leavesOf(inner, `${prefix}${key}.`);
    return below.length > 0 ? below : [prefix + key];
  });
}

/** A state value in one line. */
export function labelOf(value: unknown): string {
  return leavesOf(value).join(", ");
}
