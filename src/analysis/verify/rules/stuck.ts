import { RESOURCE_CHANGED } from "../../../core/chart/chart.ts";
import { listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { type RuleViolation, formatList, findOutermostWithout } from "../finding.ts";
import { StateGraph } from "../state-graph.ts";
import type { Edge } from "../edges.ts";
import { isBeside, type Reachability } from "../reachable-states.ts";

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
    if (states.some((leaf) => takers.has(leaf) || handlers.some((handler) => isBeside(handler, leaf)))) return [];
    if (listEdges(first).length === 0 && !inCycles.some((leaf) => isBeside(leaf, first))) return [reportDeadEnd(first)];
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
