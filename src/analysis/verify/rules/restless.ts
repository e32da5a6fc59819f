import { listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { assigns, raisedAtOnce } from "../actions.ts";
import { type RuleViolation, listOf } from "../finding.ts";
import { Graph } from "../graph.ts";
import type { Move } from "../state-transitions.ts";
import type { Survey } from "../reachable-states.ts";
import { isInstant } from "../triggers.ts";

/** Finds the cycles that no guard can end, and that wait for nothing except tasks (`never-rests`). */
export function restlessCycles(survey: Survey): RuleViolation[] {
  const movesOf = (leaf: ChartNode): Move[] =>
    promptMoves(survey, leaf).filter(({ forced, landing }) => forced && !landing?.recalls.length);

  return new Graph(survey, survey.routes.keys(), movesOf).cycles().map((states): RuleViolation => {
    const triggers = states
      .flatMap(movesOf)
      .filter(({ landing }) => landing?.leaves.some((leaf) => states.includes(leaf)) ?? true)
      .map(({ trigger }) => trigger);
    const round = `The machine goes round ${listOf(states)} on ${listOf(triggers.map(({ label }) => `"${label}"`))}`;
    const fault = { rule: "never-rests", states } as const;
    if (triggers.every(isInstant)) {
      return {
        ...fault,
        problem: `${round} within one step, which stalls the resource.`,
        fix: "Put a guard on one of these transitions, or make it wait for an event or a delay.",
      };
    }
    if (triggers.some(({ kind }) => kind === "error")) {
      return {
        ...fault,
        problem: `${round} with no pause, for as long as the task fails.`,
        fix: "Remove the onError, so that the task is retried with backoff, or lead it to a state with an after.",
      };
    }
    return {
      ...fault,
      problem: `${round} with no pause and no end.`,
      fix: "Rest in a state that waits for a change or an after. To poll, let the task return again(delay).",
    };
  });
}

/**
 * Lists the edges that are taken just because the state was entered: they need no external event, and nothing can come
 * before them.
 */
function promptMoves(survey: Survey, leaf: ChartNode): Move[] {
  const { chart } = survey;
  const moves = survey.movesOf(leaf);
  const instant = moves.filter(({ trigger }) => isInstant(trigger));
  if (instant.length > 1 || instant.some(({ from }) => from !== leaf)) return [];

  const [only] = instant;
  if (only?.trigger.kind === "always") {
    // XState stops repeating an `always` that changes neither state nor context.
    const stays = only.landing?.leaves.includes(leaf) ?? true;
    return !stays || assigns(chart, only.transition.actions) ? instant : [];
  }
  if (only) {
    const { trigger } = only;
    const follows =
      trigger.kind === "completed"
        ? trigger.node === leaf.parent && trigger.node.type === "compound"
        : raisedAtOnce(chart, leaf.entry).includes(trigger.label);
    return follows && only.landing ? instant : [];
  }

  // A task in a `ready` state is assumed to be a watch or a poll, which returns only when there is work.
  const rests = listAncestorNodes(leaf).some(({ tags }) => tags.includes("ready"));
  return moves.filter(({ trigger, landing }) => {
    if (!landing) return false;
    if (trigger.kind === "timer") return trigger.timer.node === leaf && trigger.timer.delay === 0;
    if (trigger.kind !== "done" && trigger.kind !== "error") return false;
    return trigger.task.node === leaf && trigger.task.work.type === "promise" && !(rests && trigger.kind === "done");
  });
}
