import { RESOURCE_DELETING } from "../../../core/chart/chart.ts";
import { isComplete, listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { findPermitOptions } from "../../../core/step/permits.ts";
import { type RuleViolation, formatList, findOutermostWithout } from "../finding.ts";
import { StateGraph } from "../state-graph.ts";
import { listCompletedStates, leadsAway, type Edge } from "../edges.ts";
import { isBeside, listEnds, type Reachability } from "../reachable-states.ts";
import { isInstant, type Trigger } from "../triggers.ts";

/**
 * Finds the states in which a deleted object keeps its finalizer: either for ever (`deletion-never-ends`), or until
 * something happens that may never happen (`deletion-can-wait`).
 */
export function findDeletionProblems(reachability: Reachability): RuleViolation[] {
  const { chart, reached } = reachability;
  if (!chart.handlesDeletion) return [];
  const leaves = [...reachability.routes.keys()];
  const ends = listEnds(reachability);
  const listEdges = (leaf: ChartNode): readonly Edge[] =>
    ends.includes(leaf) ? [] : listEdgesInDeletion(reachability, leaf);
  // A region that has finished is not reported because another region cannot finish.
  const awaitsOthers = (leaf: ChartNode): boolean =>
    listCompletedStates(leaf).some((node) => !isComplete(node, (other) => reached.has(other)));

  const possible = new StateGraph(reachability, leaves, listEdges);
  const canFinish = possible.findLeadingTo(ends);
  const endless = possible
    .findTraps()
    .filter((states) => !states.some((leaf) => canFinish.has(leaf)) && !states.every(awaitsOthers))
    .map((states) => reportNeverEnds(reachability, states, canFinish));

  const isBound = createInevitabilityTest(reachability);
  const takers = new Set(reachability.edges.filter(isDeletion).map(({ from }) => from));
  const waiting = new StateGraph(reachability, leaves, (leaf) => listEdges(leaf).filter(isBound))
    .findTraps()
    .filter(
      (states) => states.every((leaf) => canFinish.has(leaf) && !ends.includes(leaf)) && !states.every(awaitsOthers),
    )
    .map((states) => reportCanWait(reachability, states, takers));
  return [...endless, ...waiting];
}

/** Whether a child machine is bound to finish during a deletion. With `isCleanUp`, a clean-up state has invoked it. */
export function isBoundToFinish(reachability: Reachability, isCleanUp: boolean): boolean {
  const ends = listEnds(reachability);
  const isBound = createInevitabilityTest(reachability, isCleanUp);
  const listEdges = (leaf: ChartNode): Edge[] =>
    ends.includes(leaf) ? [] : listEdgesInDeletion(reachability, leaf).filter(isBound);
  return new StateGraph(reachability, reachability.routes.keys(), listEdges)
    .findTraps()
    .every((states) => states.some((leaf) => ends.includes(leaf)));
}

function listEdgesInDeletion(reachability: Reachability, leaf: ChartNode): readonly Edge[] {
  const edges = reachability.listEdges(leaf);
  // `resource.deleting` is offered before every other external event.
  const leavesAtOnce = leadsAway(edges.filter((edge) => isDeletion(edge) && edge.from === leaf));
  return leavesAtOnce ? edges.filter((edge) => isDeletion(edge) || isInstant(edge.trigger)) : edges;
}

function isDeletion({ trigger }: Edge): boolean {
  return trigger.kind === "deletion";
}

/**
 * Returns a test of whether an edge is taken even if nobody sends anything and every task fails.
 *
 * The clean-up's own tasks and waits are assumed to end, because the finalizer exists to keep the object until they do.
 * With `isCleanUp`, the whole chart is part of a clean-up.
 */
function createInevitabilityTest(reachability: Reachability, isCleanUp: boolean = false): (edge: Edge) => boolean {
  const { cleanUp } = reachability.chart;
  const deletions = [...new Map(reachability.edges.filter(isDeletion).map((edge) => [edge.transition, edge])).values()];
  const entered = new Set(deletions.flatMap(({ destination }) => destination?.leaves ?? []));
  const handlers = deletions.map(({ transition }) => transition.source);
  const serving = new Set(
    [...reachability.routes.keys()].filter(
      (leaf) => entered.has(leaf) || handlers.some((node) => isBeside(node, leaf)),
    ),
  );

  return ({ from, trigger, transition, certain }) => {
    const cleans = isCleanUp || (cleanUp.has(from) ? cleanUp.has(transition.source) : serving.has(from));
    switch (trigger.kind) {
      case "change":
      case "command":
        return false;
      case "raised":
      case "completed":
        return true;
      case "timer":
        // A resource may have no schedule.
        return trigger.timer.schedule ? cleans : trigger.timer.delay !== Infinity;
      case "deletion":
        return certain;
      case "always":
        return certain || cleans;
      case "error":
        // A child resource may neither become ready nor fail.
        return (certain && trigger.task.work.type === "promise" && !trigger.task.work.child) || cleans;
      case "finished":
        return cleans ? trigger.outlook.finishesUnattended : certain && trigger.outlook.mustFinish;
      case "failed":
        // A child machine retries its failing tasks itself. It fails only if its own code throws.
        return false;
      default:
        return cleans;
    }
  };
}

function reportNeverEnds(
  { chart, reached }: Reachability,
  states: ChartNode[],
  canFinish: ReadonlySet<ChartNode>,
): RuleViolation {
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
    cause: findOutermostWithout(states[0] as ChartNode, (node) => canFinish.has(node)),
    problem: `No way leads from ${formatList(states)} to the machine's end, so a deleted resource keeps its finalizer for ever.`,
    fix,
  };
}

function reportCanWait(reachability: Reachability, states: ChartNode[], takers: ReadonlySet<ChartNode>): RuleViolation {
  const first = states[0] as ChartNode;
  const exits = states.flatMap((leaf) => reachability.listEdges(leaf));
  const awaited = [...new Set(exits.flatMap(describeAwaited))];
  const until = awaited.length > 0 ? `: it needs ${awaited.slice(0, 3).join(", or ")}` : "";
  const violation = { rule: "deletion-can-wait", states } as const;
  if (states.some((leaf) => reachability.chart.cleanUp.has(leaf))) {
    return {
      ...violation,
      problem: `The clean-up can wait for ever in ${formatList(states)}${until}.`,
      fix: "Add an after that tries again or gives up.",
    };
  }
  const mayNeverFail = exits.some(
    ({ trigger }) =>
      trigger.kind === "finished" || findChildKind(trigger) || findPermitName(trigger) || isSchedule(trigger),
  );
  const bound = `bound the wait with ${mayNeverFail ? "an after" : "an onError or an after"}`;
  const shield = listAncestorNodes(first).find((node) => node.transitions.has(RESOURCE_DELETING));
  return {
    ...violation,
    cause: findOutermostWithout(first, (node) => takers.has(node)),
    problem: `A deletion can wait for ever in ${formatList(states)}${until}.`,
    fix: shield
      ? `Let the "${RESOURCE_DELETING}" handler of ${formatList([shield])} take it with no guard, or ${bound}.`
      : `Handle "${RESOURCE_DELETING}" there or in a state around it, or ${bound}.`,
  };
}

function findChildKind(trigger: Trigger): string | undefined {
  return trigger.kind === "done" && trigger.task.work.type === "promise"
    ? trigger.task.work.child?.kind.kind
    : undefined;
}

function findPermitName(trigger: Trigger): string | undefined {
  return trigger.kind === "done" ? findPermitOptions(trigger.task)?.name : undefined;
}

function isSchedule(trigger: Trigger): boolean {
  return trigger.kind === "timer" && trigger.timer.schedule !== undefined;
}

function describeAwaited({ trigger, certain }: Edge): string[] {
  switch (trigger.kind) {
    case "timer":
      return isSchedule(trigger) ? [`the schedule "${trigger.timer.name}" to be due`] : [];
    case "done": {
      const permit = findPermitName(trigger);
      if (permit) return [`the permit ${permit} to be granted`];
      const [kind, { name }] = [findChildKind(trigger), trigger.task];
      return [kind ? `the ${kind} of "${name}" to be ready` : `the task "${name}" to succeed`];
    }
    case "finished":
      return [`the child machine "${trigger.machine.name}" to finish`];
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
