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
import { type Landing, leavesEntered } from "./transition-targets.ts";
import { type Move, movesIn } from "./state-transitions.ts";

/**
 * Everything that a chart may do, assuming that every guard can either pass or fail.
 *
 * The analysis follows one innermost state at a time, and assumes that the other regions may be in any state that they
 * can reach. Its cost therefore grows with the sum of the regions' sizes, not their product. It may find a path that
 * the machine never takes, but if it finds no path, there is none.
 */
export interface Survey {
  chart: Chart;
  commands: readonly string[];
  /** The states that can be active. */
  reached: ReadonlySet<ChartNode>;
  /** The innermost states that can be active, each with a shortest path to it. */
  routes: ReadonlyMap<ChartNode, readonly PathStep[]>;
  /** The innermost states that can be active while the object is not being deleted. */
  living: ReadonlySet<ChartNode>;
  /** Every edge that can be taken, listed once. */
  moves: readonly Move[];
  /** Lists a state's own edges, and the edges of other regions that make the machine leave it. */
  movesOf(leaf: ChartNode): readonly Move[];
  /** Lists the innermost states that a destination may enter. */
  targetsOf(landing: Landing): readonly ChartNode[];
}

export function survey(chart: Chart, commands: readonly string[]): Survey {
  const { reached, own } = explore(chart, commands);
  const moves = [...own.values()].flat();
  const escapes = new Map<Transition, Move>();
  for (const move of moves) if (leavesRegion(move)) escapes.set(move.transition, move);
  const all = new Map<ChartNode, Move[]>();
  for (const [leaf, its] of own) {
    const others = [...escapes.values()].filter(
      ({ transition, landing }) => isWithin(leaf, (landing as Landing).domain) && isBeside(transition.source, leaf),
    );
    all.set(leaf, [...its, ...others]);
  }

  const routes = new Map<ChartNode, PathStep[]>(leavesEntered(chart.machine.root).map((leaf) => [leaf, []]));
  // A history state returns only to where the machine has been. So a path uses one only to reach a state that nothing
  // else leads to.
  const extend = (deleting: boolean): void => {
    for (const recalling of [false, true]) {
      addRoutes(routes, own, ({ trigger, landing }) => {
        if (!landing || (trigger.kind === "deletion" && !deleting)) return [];
        const targets = recalling ? targetsIn(landing, reached) : landing.leaves;
        return targets.filter((leaf) => deleting || !chart.cleanUp.has(leaf));
      });
    }
  };
  extend(false);
  const living = new Set(routes.keys());
  extend(true);
  const movesOf = (leaf: ChartNode): Move[] => all.get(leaf) ?? [];
  return { chart, commands, reached, routes, living, moves, movesOf, targetsOf: (to) => targetsIn(to, reached) };
}

/** Whether the two are in different regions of one parallel state. */
export function isBeside(a: ChartNode, b: ChartNode): boolean {
  return !isWithin(a, b) && !isWithin(b, a) && canCoexist(a, b);
}

/**
 * Finds the reachable states and their edges. Whether an `onDone` or a history state can be used depends on what has
 * been reached, so the search repeats until it adds nothing.
 */
function explore(chart: Chart, commands: readonly string[]): { reached: Set<ChartNode>; own: Map<ChartNode, Move[]> } {
  const movesOf = movesIn(chart, commands);
  const reached = new Set<ChartNode>();
  const found = new Map<ChartNode, Move[]>();
  const isOpen = ({ trigger }: Move): boolean =>
    trigger.kind !== "completed" || isComplete(trigger.node, (node) => reached.has(node));
  const enter = (leaf: ChartNode): void => {
    if (found.has(leaf)) return;
    found.set(leaf, movesOf(leaf));
    for (const node of listAncestorNodes(leaf)) reached.add(node);
  };

  leavesEntered(chart.machine.root).forEach(enter);
  for (let before = 0; before !== found.size; ) {
    before = found.size;
    const followed = new Set<Landing>();
    for (const moves of found.values()) {
      for (const move of moves) {
        if (!move.landing || followed.has(move.landing) || !isOpen(move)) continue;
        followed.add(move.landing);
        targetsIn(move.landing, reached).forEach(enter);
      }
    }
  }
  return { reached, own: new Map([...found].map(([leaf, moves]) => [leaf, moves.filter(isOpen)])) };
}

function targetsIn({ leaves, recalls }: Landing, reached: ReadonlySet<ChartNode>): ChartNode[] {
  return [...leaves, ...recalls.flatMap((recall) => (reached.has(recall.after) ? recall.leaves : []))];
}

function leavesRegion({ transition, landing }: Move): boolean {
  const around = listAncestorNodes(transition.source).slice(1);
  return landing !== undefined && around.some((node) => node.type === "parallel" && isWithin(node, landing.domain));
}

/** Searches breadth first, from the states that have a route to those that have none yet. */
function addRoutes(
  routes: Map<ChartNode, PathStep[]>,
  own: ReadonlyMap<ChartNode, Move[]>,
  targetsOf: (move: Move) => readonly ChartNode[],
): void {
  const byLength: ChartNode[][] = [];
  for (const [leaf, { length }] of routes) (byLength[length] ??= []).push(leaf);
  for (let length = 0; length < byLength.length; length++) {
    for (const move of (byLength[length] ?? []).flatMap((leaf) => own.get(leaf) ?? [])) {
      for (const target of targetsOf(move).filter((leaf) => !routes.has(leaf))) {
        const hop = { from: pathOf(move.from), event: move.trigger.label, to: pathOf(target) };
        routes.set(target, [...(routes.get(move.from) ?? []), hop]);
        (byLength[length + 1] ??= []).push(target);
      }
    }
  }
}
