import { type Chart, activeNodes, RESOURCE_CHANGED } from "../chart/chart.ts";
import { type ChartNode, findRegion, handles, isWithin, listDescendants } from "../chart/state-nodes.ts";
import type { Checkpoint } from "../checkpoint/checkpoint.ts";

// `resource.changed` and `dependents.changed` are held until every parallel region that handles them has taken them.

/** The regions that have taken a held event so far. Each region takes it once. */
export type RegionTakers = readonly ChartNode[];

/**
 * Whether a state's handler may still take the event. It may not if its region has already taken it. As in XState, a
 * handler in an active region also hides the handlers of that region's ancestors.
 */
export function isOpenTo(taken: RegionTakers, active: readonly ChartNode[], node: ChartNode): boolean {
  return !taken.some((region) => isWithin(node, region) || (active.includes(region) && isWithin(region, node)));
}

/** Lists the active regions that handle the event somewhere, and have yet to take it. */
export function listOwingRegions(event: string, taken: RegionTakers, active: readonly ChartNode[]): ChartNode[] {
  return active.filter(
    (region) =>
      findRegion(region) === region &&
      isOpenTo(taken, active, region) &&
      listDescendants(region).some((node) => handles(node, event)),
  );
}

/** The regions that have taken the change to `fingerprint`. */
export function listChangeTakers(chart: Chart, { partlyObserved }: Checkpoint, fingerprint: string): RegionTakers {
  if (partlyObserved?.fingerprint !== fingerprint) return [];
  return partlyObserved.regions.flatMap((path) => chart.nodes.get(path) ?? []);
}

/** Whether `resource.changed` is held. With `node`, it asks only whether that state's region has yet to take it. */
export function isChangeHeld(chart: Chart, checkpoint: Checkpoint, fingerprint: string, node?: ChartNode): boolean {
  if (!checkpoint.partlyObserved) return checkpoint.observed !== fingerprint;
  return !node || !listChangeTakers(chart, checkpoint, fingerprint).some((region) => isWithin(node, region));
}

/**
 * Whether some regions have taken the change, and no other is left to wait for. A region that has been left or has
 * finished cannot take it any more.
 */
export function isChangeComplete(chart: Chart, checkpoint: Checkpoint, taken: RegionTakers): boolean {
  const active = activeNodes(chart, checkpoint.state);
  const hasFinished = (region: ChartNode): boolean =>
    active.some((node) => node.parent === region && node.type === "final");
  const standsBeside = (region: ChartNode): boolean => region.parent !== undefined && !hasFinished(region);
  const isLeft = !taken.some((region) => active.includes(region));
  return isLeft || !listOwingRegions(RESOURCE_CHANGED, taken, active).some(standsBeside);
}
