import type { Chart } from "../../core/chart/chart.ts";
import { listTransitions } from "../../core/chart/state-nodes.ts";

/**
 * What can be read from an action without running it. XState's built-in actions carry their type, and `raise` also
 * carries its arguments.
 */
interface ActionBody {
  type?: string;
  event?: { type: string } | (() => unknown);
  delay?: unknown;
}

/** The events that a chart sends to itself. */
export interface RaisedEvents {
  types: ReadonlySet<string>;
  /** Whether some action computes the event that it raises. Any event may then be raised. */
  computed: boolean;
}

/** Collects the events that any action of the chart raises. */
export function findRaisedEvents(chart: Chart): RaisedEvents {
  const actions = [...chart.nodes.values()].flatMap((node) => [
    ...node.entry,
    ...node.exit,
    ...(node.type === "compound" ? node.initial.actions : []),
    ...listTransitions(node).flatMap((transition) => transition.actions),
  ]);
  const bodies = resolveActions(chart, actions).filter(isRaising);
  return {
    types: new Set(bodies.flatMap(listRaisedTypes)),
    computed: bodies.some(({ event }) => typeof event !== "object"),
  };
}

/** The events that the actions are sure to raise with no delay. */
export function listRaisedAtOnce(chart: Chart, actions: readonly unknown[]): string[] {
  return resolveActions(chart, actions)
    .filter((body) => isRaising(body) && body.delay === undefined)
    .flatMap(listRaisedTypes);
}

export function mayRaise(chart: Chart, actions: readonly unknown[]): boolean {
  return resolveActions(chart, actions).some(isRaising);
}

export function assigns(chart: Chart, actions: readonly unknown[]): boolean {
  return resolveActions(chart, actions).some(({ type }) => type === "xstate.assign");
}

function resolveActions({ machine }: Chart, actions: readonly unknown[]): ActionBody[] {
  return actions.map((action) => {
    if (typeof action === "function") return action as ActionBody;
    const name = typeof action === "string" ? action : (action as { type: string }).type;
    return (machine.implementations.actions[name] ?? {}) as ActionBody;
  });
}

function isRaising({ type }: ActionBody): boolean {
  return type === "xstate.raise" || type === "xstate.enqueueActions";
}

function listRaisedTypes({ event }: ActionBody): string[] {
  return typeof event === "object" ? [event.type] : [];
}
