import type { Task } from "../../../core/chart/chart.ts";
import { type ChartNode, formatStateName, isWithin } from "../../../core/chart/state-nodes.ts";
import type { Edge } from "../edges.ts";
import { formatList, type RuleViolation } from "../finding.ts";
import { findReachable } from "../graph-search.ts";
import { listLimitedPermits } from "../limited-permits.ts";
import { listEnds, type Reachability } from "../reachable-states.ts";
import { StateGraph } from "../state-graph.ts";

/** Finds the permits that an object can come to hold until it is deleted (`permit-never-released`). */
export function findUnreleasedPermits(reachability: Reachability): RuleViolation[] {
  return listLimitedPermits(reachability).flatMap(({ task, options }): RuleViolation[] => {
    const { traps, hasExit } = findTrapsOfHolder(reachability, task);
    if (traps.length === 0) return [];
    const state = formatStateName(task.node);
    const cause = hasExit
      ? `Once in ${formatList(traps)}, the machine never leaves ${state}`
      : `The machine never leaves ${state}`;
    return [
      {
        rule: "permit-never-released",
        states: hasExit ? traps : [task.node, ...traps],
        problem: `${cause}, so the resource keeps the permit ${options.name} for as long as it exists.`,
        fix: `Add a transition out of ${state}, or invoke the permit in a state that holds only the work that needs it.`,
      },
    ];
  });
}

/** Finds the innermost states in which a holder can end up, and whether any holder can leave the permit's state. */
function findTrapsOfHolder(reachability: Reachability, permit: Task): { traps: ChartNode[]; hasExit: boolean } {
  const { chart, routes, beforeDeletion } = reachability;
  const isGrant = ({ trigger }: Edge): boolean => trigger.kind === "done" && trigger.task === permit;
  const isExit = ({ destination }: Edge): boolean =>
    destination !== undefined && destination.domain !== permit.node && isWithin(permit.node, destination.domain);
  const listInnerTargets = (edge: Edge): ChartNode[] => {
    if (isExit(edge) || !edge.destination) return [];
    return reachability.listTargets(edge.destination).filter((leaf) => isWithin(leaf, permit.node));
  };
  // A permit is granted once, so its `onDone` is no way on for a holder.
  const listEdges = (leaf: ChartNode): Edge[] =>
    reachability.listEdges(leaf).filter((edge) => edge.trigger.kind !== "deletion" && !isGrant(edge));

  const granted = [...(chart.cleanUp.has(permit.node) ? routes.keys() : beforeDeletion)]
    .filter((leaf) => isWithin(leaf, permit.node))
    .flatMap((leaf) => {
      const grants = reachability.listEdges(leaf).filter(isGrant);
      const mayStay = grants.length === 0 || grants.some(({ destination }) => !destination);
      return [...(mayStay ? [leaf] : []), ...grants.flatMap(listInnerTargets)];
    });
  const holding = findReachable(granted, (leaf) => listEdges(leaf).flatMap(listInnerTargets));
  const ends = listEnds(reachability);
  const releases = (leaf: ChartNode): boolean => ends.includes(leaf) || listEdges(leaf).some(isExit);
  const graph = new StateGraph(reachability, holding, (leaf) => listEdges(leaf).filter((edge) => !isExit(edge)));
  return {
    traps: graph.findTraps().flatMap((states) => (states.some(releases) ? [] : states)),
    hasExit: [...holding].some(releases),
  };
}
