import {
  listAncestorStates,
  listTrees,
  type OutlineNode,
  type OutlineTree,
  toChartPath,
} from "../../../src/core/outline/tree.ts";
import { isOperandGraph } from "../operand-graph.ts";
import { containsPath, isHistory } from "../ways-out.ts";
import { hasTag, type MainStep } from "./main-path.ts";

/** A state or a child machine that the overview can draw. Its `children` appear when it is opened. */
export interface Item {
  /** See `toChartPath`. */
  path: string;
  name: string;
  tree: OutlineTree;
  state: OutlineNode;
  parent: Item | undefined;
  children: Item[];
}

/**
 * Lists the outermost items: the phases of the controller's machine, and the child machines that belong to no one state.
 * A state is replaced by its inner states if it is more than one phase. See `isSplit`.
 */
export function listOuterItems(root: OutlineTree, mainPath: readonly MainStep[]): Item[] {
  const listPhases = (state: OutlineNode): OutlineNode[] =>
    isSplit(state, mainPath) ? state.children.filter((inner) => !isHistory(inner)).flatMap(listPhases) : [state];
  const phases = listPhases(root.root);
  const placed = new Set<OutlineTree>([root]);
  const invokers = new Map<OutlineTree | undefined, Set<OutlineNode>>();
  for (const tree of listTrees(root)) {
    for (const state of tree.states.values()) {
      for (const machine of (state.invokes ?? []).map(({ src }) => tree.machines.get(src))) {
        invokers.set(machine, (invokers.get(machine) ?? new Set()).add(state));
      }
    }
  }

  const toItem = (tree: OutlineTree, state: OutlineNode, parent?: Item): Item => {
    placed.add(tree);
    const name = state.name || tree.names.at(-1) || tree.outline.kind;
    const item: Item = { path: toChartPath(tree, state.path), name, tree, state, parent, children: [] };
    const machines = [...new Set(state.invokes?.flatMap(({ src }) => tree.machines.get(src) ?? []))];
    if (isOperandGraph(state)) return item;
    item.children = [
      ...state.children.map((inner) => toItem(tree, inner, item)),
      ...machines.filter((own) => invokers.get(own)?.size === 1).map((own) => toItem(own, own.root, item)),
    ];
    return item;
  };
  const items = phases.map((state) => ({ item: toItem(root, state), name: namePhase(state, phases) }));
  const outer = items.map(({ item, name }) => Object.assign(item, { name: name || item.name }));
  for (const tree of listTrees(root)) if (!placed.has(tree)) outer.push(toItem(tree, tree.root));
  return outer;
}

/** Whether a state has several phases inside it, or both success and failure, or the whole of the main path. */
function isSplit(state: OutlineNode, mainPath: readonly MainStep[]): boolean {
  if (state.type === "parallel" || state.children.every(isHistory)) return false;
  const listPhases = ({ children }: OutlineNode): string[] =>
    children.flatMap((inner) => [...(inner.phase === undefined ? [] : [inner.phase]), ...listPhases(inner)]);
  return (
    new Set(listPhases(state)).size > 1 ||
    (hasTag(state, "ready") && hasTag(state, "stalled")) ||
    mainPath.every((step) => containsPath(state, step.state.path))
  );
}

/** An inner state is named with its parent if that is its phase, or if its own name is not unique. */
function namePhase(state: OutlineNode, all: readonly OutlineNode[]): string {
  if (!state.parent?.parent) return state.name;
  const isOwnPhase = listAncestorStates(state).some(({ phase }) => phase !== undefined);
  const isUnique = all.every((other) => other === state || other.name !== state.name);
  return isOwnPhase && isUnique ? state.name : `${state.parent.name}.${state.name}`;
}

/** The item and all around it, innermost first. */
export function listOuter(item: Item | undefined): Item[] {
  return item ? [item, ...listOuter(item.parent)] : [];
}

export function findOutermost(item: Item): Item {
  return item.parent ? findOutermost(item.parent) : item;
}

/** Lists the items that are drawn, each before those inside it. */
export function listVisible(items: readonly Item[], isOpen: (item: Item) => boolean): Item[] {
  return items.flatMap((item) => [item, ...(isOpen(item) ? listVisible(item.children, isOpen) : [])]);
}

/** Whether the item is the first that is entered in its parent or, if it is an outermost one, in the whole machine. */
export function isInitial({ state, parent, tree }: Item): boolean {
  if (parent) return parent.tree === tree && parent.state.initial === state.path;
  if (tree.names.length > 0) return false;
  for (let inner = state; inner.parent; inner = inner.parent) if (inner.parent.initial !== inner.path) return false;
  return true;
}
