import { DEPENDENTS_CHANGED } from "../chart/chart.ts";
import { listDescendants, handles, isWithin, type ChartNode, findRegion } from "../chart/state-nodes.ts";

/** A held `dependents.changed`: the parallel regions that have taken it so far. */
export type HeldDependentsEvent = readonly ChartNode[];

/**
 * Whether a state's handler may still take the event. It may not once its region has, and, as in XState,
 * a handler in an active region hides those of the states around it.
 */
export function isOpenTo(hold: HeldDependentsEvent, active: readonly ChartNode[], node: ChartNode): boolean {
  return !hold.some((region) => isWithin(node, region) || (active.includes(region) && isWithin(region, node)));
}

/** The hold after these states took the event, or undefined once no active region is still owed it. */
export function afterTaking(
  hold: HeldDependentsEvent,
  active: readonly ChartNode[],
  takers: readonly ChartNode[],
): HeldDependentsEvent | undefined {
  const taken = [...hold, ...takers.map(findRegion)];
  const owed = active
    .filter((node) => findRegion(node) === node && isOpenTo(taken, active, node))
    .some((region) => listDescendants(region).some((node) => handles(node, DEPENDENTS_CHANGED)));
  return owed ? taken : undefined;
}
