import { DEPENDENTS } from "../chart/chart.ts";
import { descendantsOf, handles, isWithin, type Node, regionOf } from "../chart/state-nodes.ts";

/** A held `dependents.changed`: the parallel regions that have taken it so far. */
export type Hold = readonly Node[];

/**
 * Whether a state's handler may still take the event. It may not once its region has, and, as in XState,
 * a handler in an active region hides those of the states around it.
 */
export function isOpenTo(hold: Hold, active: readonly Node[], node: Node): boolean {
  return !hold.some((region) => isWithin(node, region) || (active.includes(region) && isWithin(region, node)));
}

/** The hold after these states took the event, or undefined once no active region is still owed it. */
export function afterTaking(hold: Hold, active: readonly Node[], takers: readonly Node[]): Hold | undefined {
  const taken = [...hold, ...takers.map(regionOf)];
  const owed = active
    .filter((node) => regionOf(node) === node && isOpenTo(taken, active, node))
    .some((region) => descendantsOf(region).some((node) => handles(node, DEPENDENTS)));
  return owed ? taken : undefined;
}
