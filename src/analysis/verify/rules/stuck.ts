import { RESOURCE_CHANGED } from "../../../core/chart/chart.ts";
import {
  handles,
  isWithin,
  listAncestorNodes,
  listDescendants,
  type ChartNode,
} from "../../../core/chart/state-nodes.ts";
import { type RuleViolation, formatList, findOutermostWithout } from "../finding.ts";
import { StateGraph } from "../state-graph.ts";
import type { Edge } from "../edges.ts";
import { isBeside, listEnds, type Reachability } from "../reachable-states.ts";

/**
 * Finds the states in which the machine of an object that is not being deleted can end up for good: with nothing left
 * to do (`dead-end`), or ignoring every change (`never-takes-change`).
 */
export function findStuckStates(reachability: Reachability): RuleViolation[] {
  const listEdges = (leaf: ChartNode): Edge[] =>
    reachability.listEdges(leaf).filter(({ trigger }) => trigger.kind !== "deletion");
  const graph = new StateGraph(reachability, reachability.beforeDeletion, listEdges);
  const inCycles = graph.findCycles().flat();
  const changes = reachability.edges.filter(
    ({ trigger, from }) => trigger.kind === "change" && reachability.beforeDeletion.has(from),
  );
  const takers = new Set(changes.map(({ from }) => from));
  const handlers = [...new Set(changes.map(({ transition }) => transition.source))];

  return graph.findTraps().flatMap((states): RuleViolation[] => {
    const first = states[0] as ChartNode;
    if (states.some((leaf) => takers.has(leaf))) return [];
    const besides = handlers.filter((handler) => states.some((leaf) => isBeside(handler, leaf)));
    if (besides.length > 0) return findRegionHoldingChange(states, besides);
    const hasEndlessChild = reachability.chart.invokedMachines.some(
      ({ node, src }) => isWithin(first, node) && !reachability.relatives.children.get(src)?.canFinish,
    );
    const isIdle = listEdges(first).length === 0 && !hasEndlessChild;
    if (isIdle && !inCycles.some((leaf) => isBeside(leaf, first))) return [reportDeadEnd(first)];
    return [
      {
        rule: "never-takes-change",
        states,
        cause: findOutermostWithout(first, (node) => takers.has(node)),
        problem: `Once in ${formatList(states)}, the machine never gets to a state that takes "${RESOURCE_CHANGED}". Every later edit of the resource is ignored.`,
        fix: `Handle "${RESOURCE_CHANGED}" there, with a target or actions, or add a way to a state that does.`,
      },
    ];
  });
}

/** Finds where a child machine can end up without having finished (`dead-end`). Its parent has no other way on. */
export function findUnfinishedStates(reachability: Reachability): RuleViolation[] {
  const ends = listEnds(reachability);
  const listEdges = (leaf: ChartNode): Edge[] =>
    reachability.listEdges(leaf).filter(({ trigger }) => trigger.kind !== "deletion");
  return new StateGraph(reachability, reachability.beforeDeletion, listEdges)
    .findTraps()
    .filter((states) => !states.some((leaf) => ends.includes(leaf)))
    .map((states) => ({
      rule: "dead-end",
      states,
      problem: `Once in ${formatList(states)}, the child machine never finishes, and its parent waits for nothing else.`,
      fix: "Lead it to a top-level final state, or give the state that invokes it another way out.",
    }));
}

/**
 * A change counts as observed once every region that handles it somewhere has taken it, or has finished. So the
 * handlers `besides` the trap are enough only if its own regions have none, or have one of those.
 */
function findRegionHoldingChange(trap: ChartNode[], besides: readonly ChartNode[]): RuleViolation[] {
  const region = listAncestorNodes(trap[0] as ChartNode).find(
    (node) =>
      node.parent?.type === "parallel" &&
      trap.every((leaf) => isWithin(leaf, node) && !(leaf.type === "final" && leaf.parent === node)) &&
      listDescendants(node).some((inner) => handles(inner, RESOURCE_CHANGED)) &&
      !besides.some((handler) => isWithin(handler, node)),
  );
  if (!region) return [];
  return [
    {
      rule: "never-takes-change",
      states: trap,
      problem: `Once in ${formatList(trap)}, the region ${formatList([region])} never gets to a state that takes "${RESOURCE_CHANGED}". It handles that event elsewhere, so observedGeneration waits for it for ever.`,
      fix: `Handle "${RESOURCE_CHANGED}" there, add a way to a state that does, or end the region in a state with type: "final".`,
    },
  ];
}

function reportDeadEnd(leaf: ChartNode): RuleViolation {
  const parallel = listAncestorNodes(leaf).findLast(({ type }) => type === "parallel");
  const lacksOnDone = leaf.type === "final" ? (parallel ?? leaf.parent) : undefined;
  return {
    rule: "dead-end",
    states: [leaf],
    cause: parallel,
    problem: `Once in ${formatList([leaf])}, the machine does nothing more for as long as the resource exists.`,
    fix: lacksOnDone?.parent
      ? `Give ${formatList([lacksOnDone])} an onDone, or handle "${RESOURCE_CHANGED}" there.`
      : `Give it a way out, such as on: { "${RESOURCE_CHANGED}": … }${leaf.invoke.length > 0 ? " or an onDone for its task" : ""}. If the resource is meant to end there, waive this.`,
  };
}
