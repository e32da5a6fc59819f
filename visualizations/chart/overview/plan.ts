import { listAncestorStates, listTrees, type OutlineTree } from "../../../src/core/outline/tree.ts";
import type { Section } from "../shapes.ts";
import { containsPath } from "../ways-out.ts";
import { type Edge, listEdges } from "./edges.ts";
import { type Item, listOuterItems } from "./items.ts";
import { findMainPath, isFailure, type MainStep, weighWay } from "./main-path.ts";

/** What an overview shows, and in which order. It does not depend on which items are open. */
export interface OverviewPlan {
  title: string;
  steps: MainStep[];
  /** The outermost items on the main path, from first to last. */
  main: Item[];
  /** All other outermost items, each after the one from which it is most usually entered. */
  beside: { item: Item; role: Section["role"]; entry: Edge | undefined }[];
}

/** What a way out weighs more if it leaves an item on the main path from an inner state that the path skips. */
const RARELY_ENTERED = 4;
const MOST_ITEMS = 150;
/** Each state is searched for the transitions that it inherits, so their sum over all states is limited. */
const MOST_INHERITED = 100_000;

/** Plans the overview of a chart. There is none if the chart has too many phases to be seen at a glance. */
export function planOverview(tree: OutlineTree): OverviewPlan | undefined {
  const inherited = listTrees(tree)
    .flatMap(({ states }) => [...states.values()].flatMap(listAncestorStates))
    .reduce((sum, { transitions = [] }) => sum + transitions.length, 0);
  if (inherited > MOST_INHERITED) return undefined;
  const steps = findMainPath(tree);
  const items = listOuterItems(tree, steps);
  if (items.length > MOST_ITEMS) return undefined;

  const main = [
    ...new Set(
      steps.flatMap(
        ({ state }) => items.find((item) => item.tree === tree && containsPath(item.state, state.path)) ?? [],
      ),
    ),
  ];
  const edges = listEdges(items);
  const roles = new Map(items.filter((item) => !main.includes(item)).map((item) => [item, chooseRole(item, edges)]));
  const entries = chooseEntries(steps, main, edges, roles);
  const withFollowers = (item: Item): Item[] => [
    item,
    ...[...entries.values()].filter(({ from }) => from === item).flatMap(({ to }) => withFollowers(to)),
  ];
  const beside = [...new Set([...main.flatMap(withFollowers), ...items])].flatMap((item) => {
    const role = roles.get(item);
    return role ? { item, role, entry: entries.get(item) } : [];
  });
  return { title: tree.outline.kind, steps, main, beside };
}

/** Besides a `stalled` state, a failure is a state that only errors lead to, or that leads only to stalled ones. */
function chooseRole(item: Item, edges: readonly Edge[]): Section["role"] {
  if (item.tree.names.length > 0) return "machine";
  if (item.state.cleanUp) return "deletion";
  const entering = edges.filter(({ to }) => to === item);
  const leaving = edges.filter(({ from, way }) => from === item && containsPath(item.state, way.source.path));
  const fails =
    isFailure(item.state) ||
    (entering.length > 0 && entering.every(({ way }) => way.transition.on === "error")) ||
    (leaving.length > 0 && leaving.every(({ to }) => isFailure(to.state)));
  return fails ? "failure" : "other";
}

/** Chooses the most usual way into each item beside the main path, so that all can be reached from that path. */
function chooseEntries(
  steps: readonly MainStep[],
  main: readonly Item[],
  edges: readonly Edge[],
  roles: ReadonlyMap<Item, Section["role"]>,
): Map<Item, Edge> {
  const weigh = ({ from, to, way }: Edge): number => {
    // Among equally usual ways, the one that is easiest to follow by eye comes first.
    const distance = main.includes(from) ? main.indexOf(from) / 1000 : roles.get(from) === roles.get(to) ? 0.3 : 0.6;
    const isInherited = !containsPath(from.state, way.source.path);
    const isPassed = !main.includes(from) || steps.some(({ state }) => containsPath(way.source, state.path));
    return weighWay(from.tree, way, isInherited) + distance + (isPassed ? 0 : RARELY_ENTERED);
  };
  const sorted = edges
    .filter(({ to }) => roles.has(to))
    .map((edge) => ({ edge, weight: weigh(edge) }))
    .sort((a, b) => a.weight - b.weight)
    .map(({ edge }) => edge);
  const entries = new Map<Item, Edge>();
  const isReached = (item: Item): boolean => !roles.has(item) || entries.has(item);
  for (let next; (next = sorted.find(({ from, to }) => isReached(from) && !isReached(to))); ) {
    entries.set(next.to, next);
  }
  return entries;
}
