import type { Outline, OutlineState, OutlineTransition } from "./format.ts";

// Nothing here imports more than types, so that the visualizer's page can use it too.

/** An outline's state, in its place among the others. */
export interface OutlineNode extends OutlineState {
  /** The last part of its path. */
  name: string;
  parent: OutlineNode | undefined;
  children: OutlineNode[];
}

/** An outline made ready for look-ups. */
export interface OutlineTree {
  outline: Outline;
  root: OutlineNode;
  /** By path, in document order. */
  states: ReadonlyMap<string, OutlineNode>;
}

export function indexOutline(outline: Outline): OutlineTree {
  const states = new Map<string, OutlineNode>();
  let last: OutlineNode | undefined;
  for (const state of outline.states) {
    const parent =
      last && listAncestorStates(last).find(({ path }) => path === "" || state.path.startsWith(`${path}.`));
    const name = parent?.path ? state.path.slice(parent.path.length + 1) : state.path;
    last = { ...state, name, parent, children: [] };
    parent?.children.push(last);
    states.set(state.path, last);
  }
  return { outline, root: states.get("") as OutlineNode, states };
}

/** The state and all above it, innermost first. */
export function listAncestorStates(state: OutlineNode | undefined): OutlineNode[] {
  return state ? [state, ...listAncestorStates(state.parent)] : [];
}

/** The states that these leaves make active, innermost first. A leaf that the chart lacks is left out. */
export function listActiveStates({ states }: OutlineTree, leaves: readonly string[]): OutlineNode[] {
  const active = new Set(leaves.flatMap((leaf) => listAncestorStates(states.get(leaf))));
  return [...active].sort((a, b) => b.path.length - a.path.length);
}

/** The state and the name that the id of a task or a timer stands for. */
export function findOwningState(tree: OutlineTree | undefined, id: string): [OutlineNode | undefined, string] {
  const cut = id.lastIndexOf("/");
  return [tree?.states.get(id.slice(0, cut)), id.slice(cut + 1)];
}

/** Whether the task with this id is a callback or an observable, which count as resting. */
export function isStream(tree: OutlineTree | undefined, id: string): boolean {
  const [state, name] = findOwningState(tree, id);
  return state?.tasks?.find((task) => task.name === name)?.stream === true;
}

/** What history calls the event that sets off a transition. */
export function formatEventName({ on, name }: OutlineTransition): string {
  if (on === "after") return `after.${name}`;
  if (on === "always" || on === "final") return on;
  return on === "event" ? (name ?? "") : `${name}.${on}`;
}

/** How active states take an event: surely, if one of some guards holds, or not, perhaps for a reason that they give. */
export type Acceptance = { takes: true; guards?: string[] } | { takes: false; refusal?: string | undefined };

/** `event` is the name of a command or a held event. Without one, the question is about `always`. */
export function judgeAcceptance(tree: OutlineTree, leaves: readonly string[], event?: string): Acceptance {
  const isCommand = tree.outline.commands.some(({ name }) => name === event);
  // In the order in which a state tries them.
  const names = isCommand ? [event, "*"] : [event];
  const cause = event === undefined ? "always" : "event";
  const guards = new Set<string>();
  let refusal: string | undefined;
  for (const leaf of leaves) {
    const candidates = listAncestorStates(tree.states.get(leaf)).flatMap(({ transitions = [] }) =>
      names.flatMap((name) => transitions.filter((transition) => transition.on === cause && transition.name === name)),
    );
    let shielded: string | undefined;
    for (const { guard, shields, refusal: why } of candidates) {
      if (shields && guard !== undefined) shielded ??= `not ${guard.includes(" ") ? `(${guard})` : guard}`;
      else if (shields) {
        refusal ??= why;
        break;
      } else if (guard === undefined && shielded === undefined) return { takes: true };
      else guards.add(guard ?? (shielded as string));
      if (guard === undefined) break;
    }
  }
  return guards.size > 0 ? { takes: true, guards: [...guards] } : { takes: false, refusal };
}
