import { canCoexist, handles, formatStateName } from "../../../core/chart/state-nodes.ts";
import type { RuleViolation } from "../finding.ts";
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

/** Finds the handlers of events that are not declared, not raised, and not sent by any callback (`unknown-event`). */
export function findUnknownEvents({ chart, edges }: Reachability): RuleViolation[] {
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
    if (states.some((state) => senders.some(({ node }) => canCoexist(node, state)))) return [];
    return [
      {
        rule: "unknown-event",
        states,
        problem: `It handles "${event}", which is not a command, is never raised, and has no callback to send it.`,
        fix: `Correct the name, or declare "${event}" in the resource's commands.`,
      },
    ];
  });
}
