import { canCoexist, type ChartNode, isLeaf, formatStateName } from "../../../core/chart/state-nodes.ts";
import { assigns, mayRaise } from "../actions.ts";
import type { RuleViolation } from "../finding.ts";
import type { Edge } from "../edges.ts";
import { isBeside, type Reachability } from "../reachable-states.ts";

/**
 * Finds the handlers that consume a change without re-entering their state, so that its task continues with what it
 * read before the change (`task-not-restarted`).
 */
export function findTasksNotRestarted({ chart, edges }: Reachability): RuleViolation[] {
  const changes = edges.filter(({ trigger }) => trigger.kind === "change" || trigger.kind === "dependents");
  return [...new Map(changes.map((edge) => [edge.transition, edge.trigger]))].flatMap(
    ([transition, trigger]): RuleViolation[] => {
      const { source, target, reenter, actions } = transition;
      const toItself = target?.length === 1 && target[0] === source;
      // With no target, an `assign` may be a note for the task's `onDone` to read.
      const forgets = !target && trigger.kind === "change" && !assigns(chart, actions);
      if (!((toItself && !reenter) || forgets) || mayRaise(chart, actions)) return [];
      // A callback is meant to keep running if its state has child states, or if the handler has no target.
      // The request for a permit follows the spec by itself.
      const task = [...chart.tasks.values()]
        .filter((other) => !chart.permits.includes(other))
        .find(({ node, work }) => node === source && (work.type === "promise" || (toItself && isLeaf(source))));
      // An action may pass the change on to a child machine.
      const ignored = toItself && isLeaf(source) && actions.length === 0;
      const machine = chart.invokedMachines.find(({ node }) => node === source && ignored);
      if (!task && !machine) return [];
      return [
        {
          rule: "task-not-restarted",
          states: [source],
          problem: `It takes "${trigger.label}" without being entered again, so the ${task ? "task" : "child machine"} "${(task ?? machine)?.name}" is not run for that change.`,
          fix: `Add ${toItself ? "" : "the state as target, and "}reenter: true to the transition, or remove it so that the change is held for a later state.`,
        },
      ];
    },
  );
}

/**
 * Finds the states that lack an `onDone`, so that the resource stays `Reconciling` after its work is done
 * (`stuck-after-task`).
 */
export function findStuckAfterTasks(reachability: Reachability): RuleViolation[] {
  const { chart, beforeDeletion, relatives } = reachability;
  const resting = [...chart.nodes.values()].filter(({ tags }) => tags.includes("ready") || tags.includes("stalled"));
  // A chart that never says `ready` may well rest in any state.
  if (!resting.some(({ tags }) => tags.includes("ready"))) return [];

  const ending = [
    ...[...chart.tasks.values()].flatMap(({ node, name, work }) =>
      work.type === "promise" && !work.permit ? { node, name, noun: "task", verb: "succeeds" } : [],
    ),
    // A permit beside other work needs no `onDone`, since that work starts with the grant.
    ...chart.permits.flatMap(({ node, name }) =>
      node.invoke.length === 1 ? { node, name, noun: "permit", verb: "is granted" } : [],
    ),
    ...chart.invokedMachines.flatMap(({ node, name, src }) =>
      relatives.children.get(src)?.canFinish ? { node, name, noun: "child machine", verb: "finishes" } : [],
    ),
  ];
  return ending.flatMap(({ node, name, noun, verb }): RuleViolation[] => {
    if (!beforeDeletion.has(node) || resting.some((other) => canCoexist(other, node))) return [];
    const edges = reachability.listEdges(node);
    // A state with no edge at all is reported as a dead end instead.
    if (edges.every(({ trigger }) => trigger.kind === "deletion")) return [];
    if (edges.some((edge) => mayFollowSuccess(edge, node))) return [];
    if ([...beforeDeletion].some((other) => isBeside(other, node))) return [];
    return [
      {
        rule: "stuck-after-task",
        states: [node],
        problem: `Nothing follows when the ${noun} "${name}" ${verb}, so the resource stays Reconciling in ${formatStateName(node)}.`,
        fix: `Give the ${noun} an onDone, or tag the state "ready" if the machine is meant to rest there.`,
      },
    ];
  });
}

/** Whether the edge may lead onwards after the task has succeeded, as opposed to starting over. */
function mayFollowSuccess({ trigger, transition }: Edge, node: ChartNode): boolean {
  if (["change", "deletion", "error", "failed"].includes(trigger.kind)) return false;
  const startsOver = trigger.kind === "dependents" && transition.target?.includes(node) === true;
  return !startsOver;
}
