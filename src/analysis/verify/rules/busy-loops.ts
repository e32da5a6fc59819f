import { listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { assigns, listRaisedAtOnce } from "../actions.ts";
import { type RuleViolation, formatList } from "../finding.ts";
import { StateGraph } from "../state-graph.ts";
import type { Edge } from "../edges.ts";
import { listEnds, type Reachability } from "../reachable-states.ts";
import { listEnteredLeaves } from "../transition-targets.ts";
import { isInstant } from "../triggers.ts";

/** Finds the cycles that no guard can end, and that wait for nothing except tasks (`never-rests`). */
export function findBusyLoops(reachability: Reachability): RuleViolation[] {
  const listEdges = (leaf: ChartNode): Edge[] => listForcedEdges(reachability, leaf);

  return new StateGraph(reachability, reachability.routes.keys(), listEdges)
    .findCycles()
    .map((states): RuleViolation => {
      const triggers = states
        .flatMap(listEdges)
        .filter(({ destination }) => destination?.leaves.some((leaf) => states.includes(leaf)) ?? true)
        .map(({ trigger }) => trigger);
      const round = `The machine loops through ${formatList(states)} on ${formatList(triggers.map(({ label }) => `"${label}"`))}`;
      const violation = { rule: "never-rests", states } as const;
      if (triggers.every(isInstant)) {
        return {
          ...violation,
          problem: `${round} within one step, which stalls the resource.`,
          fix: "Put a guard on one of these transitions, or make it wait for an event or a delay.",
        };
      }
      if (triggers.some(({ kind }) => kind === "error")) {
        return {
          ...violation,
          problem: `${round} with no pause, for as long as the task fails.`,
          fix: "Remove the onError, so that the task is retried with backoff, or lead it to a state with an after.",
        };
      }
      return {
        ...violation,
        problem: `${round} with no pause and no end.`,
        fix: "Rest in a state that waits for a change or an after. To poll, let the task return again(delay).",
      };
    });
}

/** Whether a child machine runs from its start to its end with no guard, and waits for nothing except tasks. */
export function finishesAtOnce(reachability: Reachability): boolean {
  const listEdges = (leaf: ChartNode): Edge[] =>
    listForcedEdges(reachability, leaf).filter(({ trigger }) => trigger.kind !== "error");
  const leading = new StateGraph(reachability, reachability.routes.keys(), listEdges).findLeadingTo(
    listEnds(reachability),
  );
  return listEnteredLeaves(reachability.chart.machine.root).every((leaf) => leading.has(leaf));
}

function listForcedEdges(reachability: Reachability, leaf: ChartNode): Edge[] {
  return listImmediateEdges(reachability, leaf).filter(
    ({ forced, destination }) => forced && !destination?.historyTargets.length,
  );
}

/**
 * Lists the edges that are taken just because the state was entered: they need no external event, and nothing can come
 * before them.
 */
function listImmediateEdges(reachability: Reachability, leaf: ChartNode): Edge[] {
  const { chart } = reachability;
  const edges = reachability.listEdges(leaf);
  const instant = edges.filter(({ trigger }) => isInstant(trigger));
  if (instant.length > 1 || instant.some(({ from }) => from !== leaf)) return [];

  const [only] = instant;
  if (only?.trigger.kind === "always") {
    // XState stops repeating an `always` that changes neither state nor context.
    const stays = only.destination?.leaves.includes(leaf) ?? true;
    return !stays || assigns(chart, only.transition.actions) ? instant : [];
  }
  if (only) {
    const { trigger } = only;
    const follows =
      trigger.kind === "completed"
        ? trigger.node === leaf.parent && trigger.node.type === "compound"
        : listRaisedAtOnce(chart, leaf.entry).includes(trigger.label);
    return follows && only.destination ? instant : [];
  }

  // A task in a `ready` state is assumed to be a watch or a poll, which returns only when there is work.
  const rests = listAncestorNodes(leaf).some(({ tags }) => tags.includes("ready"));
  return edges.filter(({ trigger, destination }) => {
    if (!destination) return false;
    if (trigger.kind === "timer") return trigger.timer.node === leaf && trigger.timer.delay === 0;
    if (trigger.kind === "finished") return trigger.machine.node === leaf && trigger.outlook.finishesAtOnce && !rests;
    if (trigger.kind !== "done" && trigger.kind !== "error") return false;
    return trigger.task.node === leaf && trigger.task.work.type === "promise" && !(rests && trigger.kind === "done");
  });
}
