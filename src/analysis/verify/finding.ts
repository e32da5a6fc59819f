import type { RuleName } from "../../resource/resource.ts";
import { listDescendants, listAncestorNodes, type ChartNode, pathOf } from "../../core/chart/state-nodes.ts";

/** One transition on the way to a state. `from` and `to` are the paths of innermost states. */
export interface PathStep {
  from: string;
  event: string;
  to: string;
}

/** A mistake that `kubactor verify` reports, with its fix. */
export interface Finding {
  rule: RuleName | "bad-waiver";
  /** The child machine that has the state, by its name among `actors`. A nested one is written `outer>inner`. */
  machine?: string;
  /** The state's path. The root's is empty. */
  state: string;
  problem: string;
  fix: string;
  /** A shortest path from the initial state, if there is one. Inside a parallel state, it follows one region. */
  route: readonly PathStep[] | undefined;
  /** The reason that the chart gives, if it waives the finding. */
  waived: string | undefined;
}

/** What a rule returns. `verifyChart` applies the waivers, and merges violations with one cause into one finding. */
export interface RuleViolation {
  rule: RuleName;
  /** The states concerned. The finding names the first, and a waiver on any of them applies. */
  states: readonly ChartNode[];
  /** The enclosing state in which one edit would fix this violation and similar ones. */
  cause?: ChartNode | undefined;
  problem: string;
  fix: string;
}

/** What a rule about the controller's kind returns. A waiver on the machine's root covers it. */
export type KindViolation = Pick<RuleViolation, "rule" | "problem" | "fix">;

/** Finds the outermost ancestor of `node`, or `node` itself, that has no `isException` state inside it. */
export function findOutermostWithout(
  node: ChartNode,
  isException: (node: ChartNode) => boolean,
): ChartNode | undefined {
  return listAncestorNodes(node).findLast((ancestor) => !listDescendants(ancestor).some(isException));
}

/** Joins names for a sentence, as in "A, B and C". A long list is cut short. */
export function formatList(items: readonly (ChartNode | string)[]): string {
  const names = [...new Set(items.map((item) => (typeof item === "string" ? item : pathOf(item) || "the root")))];
  const shown = names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : shown.join("");
}
