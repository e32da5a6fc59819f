import { RESOURCE_DELETING } from "../../../core/chart/chart.ts";
import { isComplete, listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { type RuleViolation, listOf, widest } from "../finding.ts";
import { Graph } from "../graph.ts";
import { completedBy, leadsAway, type Move } from "../state-transitions.ts";
import { isBeside, type Survey } from "../reachable-states.ts";
import { isInstant } from "../triggers.ts";

/**
 * Finds the states in which a deleted object keeps its finalizer: either for ever (`deletion-never-ends`), or until
 * something happens that may never happen (`deletion-can-wait`).
 */
export function deletionFaults(survey: Survey): RuleViolation[] {
  const { chart, reached } = survey;
  if (!chart.handlesDeletion) return [];
  const leaves = [...survey.routes.keys()];
  const ends = leaves.filter((leaf) => completedBy(leaf).includes(chart.machine.root));
  const movesOf = (leaf: ChartNode): readonly Move[] => {
    const moves = ends.includes(leaf) ? [] : survey.movesOf(leaf);
    // `resource.deleting` is offered before every other external event.
    const leavesAtOnce = leadsAway(moves.filter((move) => isDeletion(move) && move.from === leaf));
    return leavesAtOnce ? moves.filter((move) => isDeletion(move) || isInstant(move.trigger)) : moves;
  };
  // A region that has finished is not reported because another region cannot finish.
  const awaitsOthers = (leaf: ChartNode): boolean =>
    completedBy(leaf).some((node) => !isComplete(node, (other) => reached.has(other)));

  const possible = new Graph(survey, leaves, movesOf);
  const hopeful = possible.leadingTo(ends);
  const endless = possible
    .traps()
    .filter((states) => !states.some((leaf) => hopeful.has(leaf)) && !states.every(awaitsOthers))
    .map((states) => neverEnds(survey, states, hopeful));

  const isBound = boundToHappen(survey);
  const takers = new Set(survey.moves.filter(isDeletion).map(({ from }) => from));
  const waiting = new Graph(survey, leaves, (leaf) => movesOf(leaf).filter(isBound))
    .traps()
    .filter(
      (states) => states.every((leaf) => hopeful.has(leaf) && !ends.includes(leaf)) && !states.every(awaitsOthers),
    )
    .map((states) => canWait(survey, states, takers));
  return [...endless, ...waiting];
}

function isDeletion({ trigger }: Move): boolean {
  return trigger.kind === "deletion";
}

/**
 * Returns a test of whether an edge is taken even if nobody sends anything and every task fails.
 *
 * The clean-up's own tasks and waits are assumed to end, because the finalizer exists to keep the object until they do.
 */
function boundToHappen(survey: Survey): (move: Move) => boolean {
  const { cleanUp } = survey.chart;
  const deletions = [...new Map(survey.moves.filter(isDeletion).map((move) => [move.transition, move])).values()];
  const entered = new Set(deletions.flatMap(({ landing }) => landing?.leaves ?? []));
  const handlers = deletions.map(({ transition }) => transition.source);
  const serving = new Set(
    [...survey.routes.keys()].filter((leaf) => entered.has(leaf) || handlers.some((node) => isBeside(node, leaf))),
  );

  return ({ from, trigger, transition, certain }) => {
    const cleans = cleanUp.has(from) ? cleanUp.has(transition.source) : serving.has(from);
    switch (trigger.kind) {
      case "change":
      case "command":
        return false;
      case "raised":
      case "completed":
        return true;
      case "timer":
        return trigger.timer.delay !== Infinity;
      case "deletion":
        return certain;
      case "always":
        return certain || cleans;
      case "error":
        return (certain && trigger.task.work.type === "promise") || cleans;
      default:
        return cleans;
    }
  };
}

function neverEnds({ chart, reached }: Survey, states: ChartNode[], hopeful: ReadonlySet<ChartNode>): RuleViolation {
  const { root } = chart.machine;
  const cleaning = states.some((leaf) => chart.cleanUp.has(leaf));
  const fix = !isComplete(root, (node) => reached.has(node))
    ? `End the clean-up in a state with type: "final" ${root.type === "parallel" ? "in each region" : "at the top level"}.`
    : cleaning
      ? "Add a transition from there towards the top-level final state, or an after that tries again."
      : `Handle "${RESOURCE_DELETING}" there, with a clean-up state as its target.`;
  return {
    rule: "deletion-never-ends",
    states,
    cause: widest(states[0] as ChartNode, (node) => hopeful.has(node)),
    problem: `No way leads from ${listOf(states)} to the machine's end, so a deleted resource keeps its finalizer for ever.`,
    fix,
  };
}

function canWait(survey: Survey, states: ChartNode[], takers: ReadonlySet<ChartNode>): RuleViolation {
  const first = states[0] as ChartNode;
  const exits = states.flatMap((leaf) => survey.movesOf(leaf));
  const awaited = [...new Set(exits.flatMap(waitOf))];
  const until = awaited.length > 0 ? `: it needs ${awaited.slice(0, 3).join(", or ")}` : "";
  const fault = { rule: "deletion-can-wait", states } as const;
  if (states.some((leaf) => survey.chart.cleanUp.has(leaf))) {
    return {
      ...fault,
      problem: `The clean-up can wait for ever in ${listOf(states)}${until}.`,
      fix: "Add an after that tries again or gives up.",
    };
  }
  const shield = listAncestorNodes(first).find((node) => node.transitions.has(RESOURCE_DELETING));
  return {
    ...fault,
    cause: widest(first, (node) => takers.has(node)),
    problem: `A deletion can wait for ever in ${listOf(states)}${until}.`,
    fix: shield
      ? `Let the "${RESOURCE_DELETING}" handler of ${listOf([shield])} take it with no guard, or bound the wait with an onError or an after.`
      : `Handle "${RESOURCE_DELETING}" there or in a state around it, or bound the wait with an onError or an after.`,
  };
}

function waitOf({ trigger, certain }: Move): string[] {
  switch (trigger.kind) {
    case "done":
      return [`the task "${trigger.task.name}" to succeed`];
    case "command":
      return [`the command "${trigger.label}"`];
    case "sent":
    case "snapshot":
      return [`the event "${trigger.label}"`];
    case "change":
      return ["a change of the resource"];
    case "dependents":
      return ["a change of a dependent"];
    case "always":
    case "deletion":
      return certain ? [] : [`a guard on "${trigger.label}" to pass`];
    default:
      return [];
  }
}
