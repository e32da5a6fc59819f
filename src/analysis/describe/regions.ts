import { RESOURCE_CHANGED } from "../../core/chart/chart.ts";
import { listActiveStates, listAncestorStates, type OutlineNode, type OutlineTree } from "../../core/outline/tree.ts";

/**
 * Lists the innermost active regions that handle `resource.changed` somewhere, are not among the `takers`, and have
 * not finished. `observedGeneration` waits for these.
 */
export function listRegionsOwingChange(
  tree: OutlineTree,
  leaves: readonly string[],
  takers: readonly string[],
): OutlineNode[] {
  const active = listActiveStates(tree, leaves);
  const taken = active.filter(({ path }) => takers.includes(path));
  const isWithin = (inner: OutlineNode, outer: OutlineNode): boolean => listAncestorStates(inner).includes(outer);
  const owing = [...tree.states.values()].filter(
    (region) =>
      region.parent?.type === "parallel" &&
      active.includes(region) &&
      handlesChange(region) &&
      !taken.some((taker) => isWithin(taker, region) || isWithin(region, taker)) &&
      !region.children.some((child) => child.type === "final" && active.includes(child)),
  );
  return owing.filter((region) => !owing.some((other) => other !== region && isWithin(other, region)));
}

function handlesChange({ transitions = [], children }: OutlineNode): boolean {
  return (
    transitions.some(({ on, name, shields }) => on === "event" && name === RESOURCE_CHANGED && !shields) ||
    children.some(handlesChange)
  );
}
