import {
  RESOURCE_CHANGED,
  type Chart,
  RESOURCE_DELETING,
  DEPENDENTS_CHANGED,
  type InvokedMachine,
  type Task,
  type Timer,
} from "../../core/chart/chart.ts";
import { canCoexist, type ChartNode, pathOf } from "../../core/chart/state-nodes.ts";
import { findRaisedEvents } from "./actions.ts";
import { type ChildOutlook, maySend, type Relatives } from "./relatives.ts";

/** What makes a transition fire. The label is the event's name in a checkpoint's history, if it appears there. */
export type Trigger = { label: string } & (
  | { kind: "change" | "deletion" | "dependents" | "always" | "command" }
  /** The chart may raise the event itself. */
  | { kind: "raised" }
  /** Only a callback, an observable or another machine could send the event. */
  | { kind: "sent" }
  | { kind: "done" | "error" | "snapshot"; task: Task }
  /** The `onDone` and the `onError` of an invoked machine. */
  | { kind: "finished" | "failed"; machine: InvokedMachine; outlook: ChildOutlook }
  | { kind: "timer"; timer: Timer }
  | { kind: "completed"; node: ChartNode }
);

/** The event type under which XState files `always` transitions. */
export const ALWAYS = "";

/** Returns a function that tells where events of a type come from while a state is active. */
export function createTriggerFinder(
  chart: Chart,
  commands: readonly string[],
  { fromParent, children }: Relatives,
): (type: string, leaf: ChartNode) => Trigger {
  const raised = findRaisedEvents(chart);
  const known = new Map<string, Trigger>([
    [ALWAYS, { kind: "always", label: "always" }],
    [RESOURCE_CHANGED, { kind: "change", label: RESOURCE_CHANGED }],
    [RESOURCE_DELETING, { kind: "deletion", label: RESOURCE_DELETING }],
    [DEPENDENTS_CHANGED, { kind: "dependents", label: DEPENDENTS_CHANGED }],
  ]);
  // A child machine gets a held event only if its parent passes it on.
  for (const held of [RESOURCE_CHANGED, RESOURCE_DELETING, DEPENDENTS_CHANGED]) {
    if (fromParent && !maySend(fromParent, held)) known.delete(held);
  }
  for (const label of commands) if (!raised.types.has(label)) known.set(label, { kind: "command", label });
  // Tasks of different states may have one id, and then they have the same events.
  const outcomes = new Map<string, { node: ChartNode; trigger: Trigger }[]>();
  const addOutcome = (type: string, node: ChartNode, trigger: Trigger): void =>
    void outcomes.set(type, [...(outcomes.get(type) ?? []), { node, trigger }]);
  for (const task of chart.tasks.values()) {
    for (const kind of ["done", "error", "snapshot"] as const) {
      addOutcome(task.events[kind], task.node, { kind, task, label: `${task.name}.${kind}` });
    }
  }
  for (const machine of chart.invokedMachines) {
    const { node, name, events, src } = machine;
    const outlook = children.get(src) as ChildOutlook;
    addOutcome(events.done, node, { kind: "finished", machine, outlook, label: `${name}.done` });
    addOutcome(events.error, node, { kind: "failed", machine, outlook, label: `${name}.error` });
  }
  for (const timer of chart.timers.values()) {
    known.set(timer.event, { kind: "timer", timer, label: `after.${timer.name}` });
  }
  for (const node of chart.nodes.values()) {
    known.set(`xstate.done.state.${node.id}`, { kind: "completed", node, label: `${pathOf(node)}.onDone` });
  }
  return (label, leaf) => {
    const sameId = outcomes.get(label) ?? [];
    const outcome = sameId.find(({ node }) => canCoexist(node, leaf)) ?? sameId[0];
    if (outcome) return outcome.trigger;
    const mayBeRaised = raised.computed || raised.types.has(label) || isWildcard(label);
    return known.get(label) ?? { kind: mayBeRaised ? "raised" : "sent", label };
  };
}

/** Whether the trigger fires within the macrostep that enters a state, before any held event is offered there. */
export function isInstant({ kind }: Trigger): boolean {
  return kind === "always" || kind === "raised" || kind === "completed";
}

export function isWildcard(descriptor: string): boolean {
  return descriptor === "*" || descriptor.endsWith(".*");
}
