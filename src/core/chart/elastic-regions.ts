import type { StateValue } from "xstate";
import { isRecord } from "../../resource/object.ts";
import { listChildStates, type ChartNode } from "./state-nodes.ts";

/**
 * Adapts a stored state value to the regions that each `meta.elastic` state has now. A region that is new, or whose
 * stored state no longer exists, begins in its initial state without running its entry actions. Such regions must be
 * flat.
 */
export function fitElasticRegions(node: ChartNode, value: StateValue): StateValue {
  if (!isRecord(value)) return value;
  if (node.type === "parallel" && node.meta?.elastic) {
    const stateIn = ({ key, states, initial }: ChartNode): unknown =>
      Object.keys(states).find((state) => state === value[key]) ?? initial.target[0]?.key;
    return Object.fromEntries(listChildStates(node).map((region) => [region.key, stateIn(region)])) as StateValue;
  }
  const inner = Object.entries(value).map(([key, below]) => {
    const child = listChildStates(node).find((candidate) => candidate.key === key);
    return [key, child && below ? fitElasticRegions(child, below) : below];
  });
  return Object.fromEntries(inner);
}
