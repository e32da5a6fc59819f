import {
  listDescendants,
  listAncestorNodes,
  type ChartNode,
  formatStateName,
  listTransitions,
} from "../../../core/chart/state-nodes.ts";
import { findReachable, findTraps } from "../graph-search.ts";
import { type RuleViolation, formatList } from "../finding.ts";
import { findDestination } from "../transition-targets.ts";
import type { Reachability } from "../reachable-states.ts";
import { createTriggerFinder } from "../triggers.ts";

/** Reports each state that nothing leads to, together with the states that only it leads to (`unreachable`). */
export function findUnreachableStates({ chart, commands, relatives, reached }: Reachability): RuleViolation[] {
  const nodes = [...chart.nodes.values()];
  const unreached = nodes.filter(
    (node) => node.type !== "history" && !reached.has(node) && reached.has(node.parent as ChartNode),
  );
  if (unreached.length === 0) return [];

  const ways = nodes.flatMap(listTransitions).flatMap((transition) => {
    const listUnreachedAncestors = (node: ChartNode): ChartNode[] =>
      listAncestorNodes(node).filter((above) => unreached.includes(above));
    const entered = transition.target?.length ? findDestination(transition).leaves : [];
    const [from] = listUnreachedAncestors(transition.source);
    return [...new Set(entered.flatMap(listUnreachedAncestors))].map((to) => ({ transition, from, to }));
  });
  // An `onDone` that never fires is explained by a final state that is never reached.
  const listCauses = ({ from, transition: { source, eventType } }: (typeof ways)[number]): ChartNode[] => {
    if (from) return [from];
    const inside = eventType === `xstate.done.state.${source.id}` ? listDescendants(source) : [];
    return inside.filter((node) => node.type === "final" && unreached.includes(node));
  };
  const before = new Map(unreached.map((node) => [node, ways.filter(({ to }) => to === node).flatMap(listCauses)]));
  const after = new Map(
    unreached.map((node) => [node, unreached.filter((other) => before.get(other)?.includes(node))]),
  );
  const findTrigger = createTriggerFinder(chart, commands, relatives);

  return findTraps(unreached, (node) => before.get(node) ?? []).map((heads): RuleViolation => {
    const states = heads.sort((a, b) => a.order - b.order);
    const [first, ...rest] = [...findReachable(states, (node) => after.get(node) ?? [])] as [ChartNode, ...ChartNode[]];
    const behind = rest.length > 0 ? ` So ${formatList(rest)} cannot be reached either.` : "";
    const way = ways.find(({ from, to }) => !from && states.includes(to));
    if (!way) {
      return {
        rule: "unreachable",
        states,
        problem: `No transition leads to ${formatList([first])} from a state that can be active.${behind}`,
        fix: "Add a transition to it, or remove it.",
      };
    }
    const trigger = findTrigger(way.transition.eventType, way.transition.source);
    return {
      rule: "unreachable",
      states,
      problem: `The transition on "${trigger.label}" of ${formatStateName(way.transition.source)} leads to ${formatList([way.to])}, but never fires.${behind}`,
      fix:
        trigger.kind === "completed"
          ? `Give ${formatStateName(trigger.node)}, or each of its regions, a final state.`
          : trigger.kind === "finished" && !trigger.outlook.canFinish
            ? `The child machine "${trigger.machine.src}" never finishes. Lead it to a top-level final state.`
            : trigger.kind === "done" && trigger.task.work.type === "callback"
              ? "A callback is never done. Let it send an event, and handle that."
              : trigger.kind === "error" && chart.permits.includes(trigger.task)
                ? "A permit never fails. To give up waiting for it, add an after."
                : "Look for a transition with no guard that comes first: in the same list, in an inner state, or as an always.",
    };
  });
}
