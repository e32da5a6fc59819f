import { isRecord } from "../../resource/object.ts";
import type { Chart } from "../../core/chart/chart.ts";
import { listAncestorNodes, type ChartNode } from "../../core/chart/state-nodes.ts";
import type { RuleName } from "../../resource/resource.ts";
import type { RuleViolation } from "./finding.ts";

/** The rules about the controller's kind, and not its chart. */
export const KIND_RULES: readonly string[] = ["bad-conversion", "lossy-conversion", "unchecked-conversion", "bad-crd"];

export const RULES: readonly string[] = Object.keys({
  unreachable: true,
  "dead-end": true,
  "never-takes-change": true,
  "task-not-restarted": true,
  "stuck-after-task": true,
  "never-rests": true,
  "deletion-can-wait": true,
  "deletion-never-ends": true,
  "unhandled-command": true,
  "unknown-event": true,
  "permit-order": true,
  "permit-never-released": true,
  "bad-conversion": true,
  "lossy-conversion": true,
  "unchecked-conversion": true,
  "bad-crd": true,
} satisfies Record<RuleName, true>);

/** One member of a state's `meta.waive`, as written. */
export interface Waiver {
  node: ChartNode;
  rule: string;
  /** Empty if the chart gives no reason. Such a waiver waives nothing. */
  reason: string;
}

export function listWaivers(chart: Chart): Waiver[] {
  return [...chart.nodes.values()].flatMap((node) => {
    const written: unknown = node.meta?.waive ?? {};
    // A bare name, or a list of names, is a waiver that lacks its reason.
    const entries = isRecord(written) ? Object.entries(written) : [written].flat().map((rule) => [rule, ""]);
    return entries
      .filter(([, reason]) => reason !== undefined)
      .map(([rule, reason]) => ({ node, rule: String(rule), reason: typeof reason === "string" ? reason.trim() : "" }));
  });
}

/** Finds the innermost waiver that covers the violation. */
export function findWaiver({ rule, states }: RuleViolation, waivers: readonly Waiver[]): Waiver | undefined {
  const valid = waivers.filter((waiver) => waiver.rule === rule && waiver.reason);
  return states
    .flatMap(listAncestorNodes)
    .flatMap((node) => valid.filter((waiver) => waiver.node === node))
    .sort((a, b) => b.node.path.length - a.node.path.length)[0];
}

/** Says what is wrong with a waiver that covers no violation. */
export function describeUnusedWaiver({ rule, reason }: Waiver): { problem: string; fix: string } {
  if (!RULES.includes(rule)) {
    return { problem: `It waives "${rule}", which is not a rule.`, fix: `Name one of ${RULES.join(", ")}.` };
  }
  if (!reason) {
    return {
      problem: `It waives "${rule}" without a reason.`,
      fix: `Write meta: { waive: { "${rule}": "why this is intended" } }.`,
    };
  }
  return {
    problem: `It waives "${rule}", but has no such finding to waive.`,
    fix: "Remove the waiver, so that it cannot hide a later mistake.",
  };
}
