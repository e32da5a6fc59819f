import {
  listDescendants,
  listAncestorNodes,
  type ChartNode,
  formatStateName,
  listTransitions,
} from "../../../core/chart/state-nodes.ts";
import { closureOf, trapsOf } from "../components.ts";
import { type RuleViolation, listOf } from "../finding.ts";
import { landingOf } from "../transition-targets.ts";
import type { Survey } from "../reachable-states.ts";
import { triggersOf } from "../triggers.ts";

/** Reports each state that nothing leads to, together with the states that only it leads to (`unreachable`). */
export function unreachableStates({ chart, commands, reached }: Survey): RuleViolation[] {
  const nodes = [...chart.nodes.values()];
  const lost = nodes.filter(
    (node) => node.type !== "history" && !reached.has(node) && reached.has(node.parent as ChartNode),
  );
  if (lost.length === 0) return [];

  const ways = nodes.flatMap(listTransitions).flatMap((transition) => {
    const outermostLost = (node: ChartNode): ChartNode[] =>
      listAncestorNodes(node).filter((above) => lost.includes(above));
    const entered = transition.target?.length ? landingOf(transition).leaves : [];
    const [from] = outermostLost(transition.source);
    return [...new Set(entered.flatMap(outermostLost))].map((to) => ({ transition, from, to }));
  });
  // An `onDone` that never fires is explained by a final state that is never reached.
  const causesOf = ({ from, transition: { source, eventType } }: (typeof ways)[number]): ChartNode[] => {
    if (from) return [from];
    const inside = eventType === `xstate.done.state.${source.id}` ? listDescendants(source) : [];
    return inside.filter((node) => node.type === "final" && lost.includes(node));
  };
  const before = new Map(lost.map((node) => [node, ways.filter(({ to }) => to === node).flatMap(causesOf)]));
  const after = new Map(lost.map((node) => [node, lost.filter((other) => before.get(other)?.includes(node))]));
  const triggerOf = triggersOf(chart, commands);

  return trapsOf(lost, (node) => before.get(node) ?? []).map((heads): RuleViolation => {
    const states = heads.sort((a, b) => a.order - b.order);
    const [first, ...rest] = [...closureOf(states, (node) => after.get(node) ?? [])] as [ChartNode, ...ChartNode[]];
    const behind = rest.length > 0 ? ` So ${listOf(rest)} cannot be reached either.` : "";
    const way = ways.find(({ from, to }) => !from && states.includes(to));
    if (!way) {
      return {
        rule: "unreachable",
        states,
        problem: `No transition leads to ${listOf([first])} from a state that can be active.${behind}`,
        fix: "Add a transition to it, or remove it.",
      };
    }
    const trigger = triggerOf(way.transition.eventType, way.transition.source);
    return {
      rule: "unreachable",
      states,
      problem: `The transition on "${trigger.label}" of ${formatStateName(way.transition.source)} leads to ${listOf([way.to])}, but never fires.${behind}`,
      fix:
        trigger.kind === "completed"
          ? `Give ${formatStateName(trigger.node)}, or each of its regions, a final state.`
          : trigger.kind === "done" && trigger.task.work.type === "callback"
            ? "A callback is never done. Let it send an event, and handle that."
            : "Look for a transition with no guard that comes first: in the same list, in an inner state, or as an always.",
    };
  });
}
