import { DEPENDENTS_CHANGED } from "../chart/chart.ts";
import { listDescendants, handles, isWithin, type ChartNode, findRegion } from "../chart/state-nodes.ts";

/**
 * A held `dependents.changed`, represented by the parallel regions that have taken it so far. Each region takes it
 * once.
 */
export type HeldDependentsEvent = readonly ChartNode[];

/**
 * Whether a state's handler may still take the event. It may not if its region has already taken it. As in XState, a
 * handler in an active region also hides the handlers of that region's ancestors.
 */
export function isOpenTo(held: HeldDependentsEvent, active: readonly ChartNode[], node: ChartNode): boolean {
  return !held.some((region) => isWithin(node, region) || (active.includes(region) && isWithin(region, node)));
}

/** Records that `takers` took the event. Returns undefined once no active region still has to take it. */
export function recordTakers(
  held: HeldDependentsEvent,
  active: readonly ChartNode[],
  takers: readonly ChartNode[],
): HeldDependentsEvent | undefined {
  const taken = [...held, ...takers.map(findRegion)];
  const isStillHeld = active
    .filter((node) => findRegion(node) === node && isOpenTo(taken, active, node))
    .some((region) => listDescendants(region).some((node) => handles(node, DEPENDENTS_CHANGED)));
  return isStillHeld ? taken : undefined;
}
