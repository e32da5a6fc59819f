import type { Outline, OutlineState, OutlineTransition } from "./format.ts";

// This file imports only types, so that the visualizer's page can use it too.

/** A state of an outline, linked to its parent and its children. */
export interface OutlineNode extends OutlineState {
  /** The last part of its path. */
  name: string;
  parent: OutlineNode | undefined;
  children: OutlineNode[];
}

/** An outline whose states are indexed and linked. */
export interface OutlineTree {
  outline: Outline;
  root: OutlineNode;
  /** All states by path, in document order. */
  states: ReadonlyMap<string, OutlineNode>;
  /** The names among `actors` that lead to this machine. They are empty for the controller's own. */
  names: readonly string[];
  /** The machines that this one can invoke or spawn, by their names among its `actors`. */
  machines: ReadonlyMap<string, OutlineTree>;
}

export function indexOutline(outline: Outline): OutlineTree {
  return indexMachine(outline, outline.states, []);
}

/** Lists a tree and those of all machines that can run below it, each after its parent. */
export function listTrees(tree: OutlineTree): OutlineTree[] {
  return [tree, ...[...tree.machines.values()].flatMap(listTrees)];
}

/** A state's path among the states of all machines, such as `backup>Copying`. The root of that machine is `backup>`. */
export function toChartPath({ names }: Pick<OutlineTree, "names">, path: string): string {
  return [...names, path].join(">");
}

/** Finds a state of any machine, and that machine's tree, by the result of `toChartPath`. */
export function findChartState(root: OutlineTree, chartPath: string): [OutlineTree, OutlineNode] | undefined {
  for (const tree of listTrees(root)) {
    const prefix = toChartPath(tree, "");
    const state = chartPath.startsWith(prefix) ? tree.states.get(chartPath.slice(prefix.length)) : undefined;
    if (state) return [tree, state];
  }
  return undefined;
}

function indexMachine(outline: Outline, listed: readonly OutlineState[], names: readonly string[]): OutlineTree {
  const states = new Map<string, OutlineNode>();
  let last: OutlineNode | undefined;
  for (const state of listed) {
    const parent =
      last && listAncestorStates(last).find(({ path }) => path === "" || state.path.startsWith(`${path}.`));
    const name = parent?.path ? state.path.slice(parent.path.length + 1) : state.path;
    last = { ...state, name, parent, children: [] };
    parent?.children.push(last);
    states.set(state.path, last);
  }
  const machines = new Map<string, OutlineTree>();
  for (const child of outline.machines ?? []) {
    if (child.names.length !== names.length + 1 || names.some((name, index) => name !== child.names[index])) continue;
    machines.set(child.names.at(-1) as string, indexMachine(outline, child.states, child.names));
  }
  return { outline, root: states.get("") as OutlineNode, states, names, machines };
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

/** Splits the id of a task or a timer into its state and its name. */
export function findOwningState(tree: OutlineTree | undefined, id: string): [OutlineNode | undefined, string] {
  const cut = id.lastIndexOf("/");
  return [tree?.states.get(id.slice(0, cut)), id.slice(cut + 1)];
}

/** Whether the task with this id is a callback or an observable. A machine that runs only those counts as resting. */
export function isStream(tree: OutlineTree | undefined, id: string): boolean {
  const [state, name] = findOwningState(tree, id);
  return state?.tasks?.find((task) => task.name === name)?.stream === true;
}

/** The name that a checkpoint's history gives to the event of a transition. */
export function formatEventName({ on, name }: OutlineTransition): string {
  if (on === "after") return `after.${name}`;
  if (on === "always" || on === "final") return on;
  return on === "event" ? (name ?? "") : `${name}.${on}`;
}

/**
 * Whether the active states take an event. If `guards` is present, they do so only when one of those passes. `refusal`
 * is the reason that the chart gives for not taking it.
 */
export type Acceptance = { takes: true; guards?: string[] } | { takes: false; refusal?: string | undefined };

/**
 * Works out from the outline whether the active states take `event`, which names a command or a held event. With no
 * `event`, it tells whether they have an `always` transition.
 */
export function judgeAcceptance(tree: OutlineTree, leaves: readonly string[], event?: string): Acceptance {
  const isCommand = tree.outline.commands.some(({ name }) => name === event);
  // A state tries its handler for the command before its wildcard.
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
