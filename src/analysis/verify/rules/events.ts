import { canCoexist, handles, formatStateName } from "../../../core/chart/state-nodes.ts";
import { formatList, type RuleViolation } from "../finding.ts";
import { listChildIds, listSendings, maySend } from "../relatives.ts";
import type { Reachability } from "../reachable-states.ts";

/** Finds the commands that the resource declares and no state takes (`unhandled-command`). */
export function findUnhandledCommands({ chart, commands, edges, reached }: Reachability): RuleViolation[] {
  const taken = new Set(edges.map(({ trigger }) => trigger.label));
  return commands.flatMap((command): RuleViolation[] => {
    const handlers = [...chart.nodes.values()].filter((node) => handles(node, command));
    // A handler in a state that is never reached is that state's fault.
    if (taken.has(command) || handlers.some((node) => !reached.has(node))) return [];
    const [hidden] = handlers;
    return [
      {
        rule: "unhandled-command",
        states: [hidden ?? chart.machine.root],
        problem: `The resource declares the command "${command}", but no state takes it, so it is always refused.`,
        fix: hidden
          ? `The handler of ${formatStateName(hidden)} never fires. Look for an empty handler or an always that comes first.`
          : `Handle "${command}" in a state, or remove it from the resource's commands.`,
      },
    ];
  });
}

/** Finds the handlers of events that are not declared, not raised, and not sent by any callback or machine (`unknown-event`). */
export function findUnknownEvents({ chart, edges, relatives }: Reachability): RuleViolation[] {
  const { fromParent, fromChildren } = relatives;
  const childIds = listChildIds(chart);
  const isFromMachine = (event: string): boolean => {
    const ended = /^xstate\.(?:done|error)\.actor\.(.+)/s.exec(event)?.[1];
    if (ended !== undefined && (childIds.includes(ended) || childIds.includes(undefined))) return true;
    return maySend([...(fromParent ?? []), ...fromChildren], event);
  };
  const senders = [...chart.tasks.values()].filter(
    ({ work }) => work.type === "callback" || (work.type === "observable" && work.emits === "events"),
  );
  const handlers = new Map<string, Set<RuleViolation["states"][number]>>();
  for (const { trigger, transition } of edges) {
    if (trigger.kind !== "sent" || transition.eventType !== trigger.label) continue;
    handlers.set(trigger.label, (handlers.get(trigger.label) ?? new Set()).add(transition.source));
  }
  return [...handlers].flatMap(([event, nodes]): RuleViolation[] => {
    const states = [...nodes];
    if (isFromMachine(event) || states.some((state) => senders.some(({ node }) => canCoexist(node, state)))) return [];
    return [
      {
        rule: "unknown-event",
        states,
        problem: fromParent
          ? `It handles "${event}", which its parent never sends or forwards, is never raised, and has no callback to send it.`
          : `It handles "${event}", which is not a command, is never raised, and has no callback${childIds.length > 0 ? " or child machine" : ""} to send it.`,
        fix: fromParent
          ? `Correct the name, or let the parent pass "${event}" on with forwardTo or sendTo.`
          : `Correct the name, or declare "${event}" in the resource's commands.`,
      },
    ];
  });
}

/** Finds each `sendTo` and `forwardTo` of a fixed id that no child machine can have (`unknown-event`). */
export function findUnknownReceivers({ chart }: Reachability): RuleViolation[] {
  const ids = listChildIds(chart);
  if (!ids.every((id) => id !== undefined)) return [];
  const known =
    ids.length > 0 ? `Its children have the ids ${formatList(ids.map((id) => `"${id}"`))}.` : "It starts none.";
  const sendings = new Map(
    listSendings(chart).map((sending) => [JSON.stringify([sending.node.id, sending.to]), sending]),
  );
  return [...sendings.values()]
    .filter(({ to }) => to !== undefined && !to.startsWith("#_") && !ids.includes(to))
    .map(({ node, to }) => ({
      rule: "unknown-event",
      states: [node],
      problem: `It sends an event to "${to}", which is the id of no machine that it invokes or spawns. ${known}`,
      fix: `Correct the id, or give an invoke or a spawnChild the id "${to}".`,
    }));
}
