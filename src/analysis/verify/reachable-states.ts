import type { Chart } from "../../core/chart/chart.ts";
import {
  canCoexist,
  isComplete,
  isWithin,
  listAncestorNodes,
  type ChartNode,
  pathOf,
  type Transition,
} from "../../core/chart/state-nodes.ts";
import type { PathStep } from "./finding.ts";
import { type Destination, listEnteredLeaves } from "./transition-targets.ts";
import { NO_RELATIVES, type Relatives } from "./relatives.ts";
import { type Edge, createEdgeLister, listCompletedStates } from "./edges.ts";

/**
 * Everything that a chart may do, assuming that every guard can either pass or fail.
 *
 * The analysis follows one innermost state at a time, and assumes that the other regions may be in any state that they
 * can reach. Its cost therefore grows with the sum of the regions' sizes, not their product. It may find a path that
 * the machine never takes, but if it finds no path, there is none.
 */
export interface Reachability {
  chart: Chart;
  /** For a child machine, these are the events that its parent sends only on a command or a change. */
  commands: readonly string[];
  relatives: Relatives;
  /** The states that can be active. */
  reached: ReadonlySet<ChartNode>;
  /** The innermost states that can be active, each with a shortest path to it. */
  routes: ReadonlyMap<ChartNode, readonly PathStep[]>;
  /** The innermost states that can be active while the object is not being deleted. */
  beforeDeletion: ReadonlySet<ChartNode>;
  /** Every edge that can be taken, listed once. */
  edges: readonly Edge[];
  /** Lists a state's own edges, and the edges of other regions that make the machine leave it. */
  listEdges(leaf: ChartNode): readonly Edge[];
  /** Lists the innermost states that a destination may enter. */
  listTargets(destination: Destination): readonly ChartNode[];
}

export function analyzeReachability(
  chart: Chart,
  commands: readonly string[],
  relatives: Relatives = NO_RELATIVES,
): Reachability {
  const { reached, own } = findReachableStates(chart, commands, relatives);
  const edges = [...own.values()].flat();
  const escapes = new Map<Transition, Edge>();
  for (const edge of edges) if (leavesRegion(edge)) escapes.set(edge.transition, edge);
  const all = new Map<ChartNode, Edge[]>();
  for (const [leaf, its] of own) {
    const others = [...escapes.values()].filter(
      ({ transition, destination }) =>
        isWithin(leaf, (destination as Destination).domain) && isBeside(transition.source, leaf),
    );
    all.set(leaf, [...its, ...others]);
  }

  const routes = new Map<ChartNode, PathStep[]>(listEnteredLeaves(chart.machine.root).map((leaf) => [leaf, []]));
  // A history state returns only to where the machine has been. So a path uses one only to reach a state that nothing
  // else leads to.
  const extend = (deleting: boolean): void => {
    for (const viaHistory of [false, true]) {
      addRoutes(routes, own, ({ trigger, destination }) => {
        if (!destination || (trigger.kind === "deletion" && !deleting)) return [];
        const targets = viaHistory ? resolveTargets(destination, reached) : destination.leaves;
        return targets.filter((leaf) => deleting || !chart.cleanUp.has(leaf));
      });
    }
  };
  extend(false);
  const beforeDeletion = new Set(routes.keys());
  extend(true);
  const listEdges = (leaf: ChartNode): Edge[] => all.get(leaf) ?? [];
  return {
    chart,
    commands,
    relatives,
    reached,
    routes,
    beforeDeletion,
    edges,
    listEdges,
    listTargets: (to) => resolveTargets(to, reached),
  };
}

/** Lists the reachable final states in which the whole machine has finished, once its other regions have too. */
export function listEnds({ chart, routes }: Reachability): ChartNode[] {
  return [...routes.keys()].filter((leaf) => listCompletedStates(leaf).includes(chart.machine.root));
}

/** Whether the two are in different regions of one parallel state. */
export function isBeside(a: ChartNode, b: ChartNode): boolean {
  return !isWithin(a, b) && !isWithin(b, a) && canCoexist(a, b);
}

/**
 * Finds the reachable states and their edges. Whether an `onDone` or a history state can be used depends on what has
 * been reached, so the search repeats until it adds nothing.
 */
function findReachableStates(
  chart: Chart,
  commands: readonly string[],
  relatives: Relatives,
): { reached: Set<ChartNode>; own: Map<ChartNode, Edge[]> } {
  const listEdges = createEdgeLister(chart, commands, relatives);
  const reached = new Set<ChartNode>();
  const found = new Map<ChartNode, Edge[]>();
  const isOpen = ({ trigger }: Edge): boolean =>
    trigger.kind !== "completed" || isComplete(trigger.node, (node) => reached.has(node));
  const enter = (leaf: ChartNode): void => {
    if (found.has(leaf)) return;
    found.set(leaf, listEdges(leaf));
    for (const node of listAncestorNodes(leaf)) reached.add(node);
  };

  listEnteredLeaves(chart.machine.root).forEach(enter);
  for (let before = 0; before !== found.size; ) {
    before = found.size;
    const followed = new Set<Destination>();
    for (const edges of found.values()) {
      for (const edge of edges) {
        if (!edge.destination || followed.has(edge.destination) || !isOpen(edge)) continue;
        followed.add(edge.destination);
        resolveTargets(edge.destination, reached).forEach(enter);
      }
    }
  }
  return { reached, own: new Map([...found].map(([leaf, edges]) => [leaf, edges.filter(isOpen)])) };
}

function resolveTargets({ leaves, historyTargets }: Destination, reached: ReadonlySet<ChartNode>): ChartNode[] {
  return [...leaves, ...historyTargets.flatMap((target) => (reached.has(target.after) ? target.leaves : []))];
}

function leavesRegion({ transition, destination }: Edge): boolean {
  const around = listAncestorNodes(transition.source).slice(1);
  return (
    destination !== undefined && around.some((node) => node.type === "parallel" && isWithin(node, destination.domain))
  );
}

/** Searches breadth first, from the states that have a route to those that have none yet. */
function addRoutes(
  routes: Map<ChartNode, PathStep[]>,
  own: ReadonlyMap<ChartNode, Edge[]>,
  listTargets: (edge: Edge) => readonly ChartNode[],
): void {
  const byLength: ChartNode[][] = [];
  for (const [leaf, { length }] of routes) (byLength[length] ??= []).push(leaf);
  for (let length = 0; length < byLength.length; length++) {
    for (const edge of (byLength[length] ?? []).flatMap((leaf) => own.get(leaf) ?? [])) {
      for (const target of listTargets(edge).filter((leaf) => !routes.has(leaf))) {
        const hop = { from: pathOf(edge.from), event: edge.trigger.label, to: pathOf(target) };
        routes.set(target, [...(routes.get(edge.from) ?? []), hop]);
        (byLength[length + 1] ??= []).push(target);
      }
    }
  }
}
