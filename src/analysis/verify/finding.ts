import type { RuleName } from "../../resource/resource.ts";
import { listDescendants, listAncestorNodes, type ChartNode, pathOf } from "../../core/chart/state-nodes.ts";

/** One transition on the way to a state. `from` and `to` are the paths of innermost states. */
export interface PathStep {
  from: string;
  event: string;
  to: string;
}

export interface Finding {
  rule: RuleName | "bad-waiver";
  /** The state's path. The root's is empty. */
  state: string;
  problem: string;
  fix: string;
  /** A shortest way from the initial state, if there is any. In a parallel state it follows one region. */
  route: readonly PathStep[] | undefined;
  /** The reason that the chart gives, if it waives the finding. */
  waived: string | undefined;
}

/** What a rule has found, before waivers and before those with one cause become one finding. */
export interface RuleViolation {
  rule: RuleName;
  /** The first is the one to name. A waiver on any of them counts. */
  states: readonly ChartNode[];
  /** The state around them at which one edit mends this fault and its like. */
  cause?: ChartNode | undefined;
  problem: string;
  fix: string;
}

/** The outermost state around `node` with no exception inside it. */
export function widest(node: ChartNode, isException: (node: ChartNode) => boolean): ChartNode | undefined {
  return listAncestorNodes(node).findLast((ancestor) => !listDescendants(ancestor).some(isException));
}

/** Names for a sentence, cut short if there are many. */
export function listOf(items: readonly (ChartNode | string)[]): string {
  const names = [...new Set(items.map((item) => (typeof item === "string" ? item : pathOf(item) || "the root")))];
  const shown = names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : shown.join("");
}
