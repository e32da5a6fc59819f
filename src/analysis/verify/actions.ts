import type { Chart } from "../../core/chart/chart.ts";
import { type ChartNode, listTransitions } from "../../core/chart/state-nodes.ts";

/**
 * What can be read from an action without running it. XState's built-in actions carry their type, and `raise`,
 * `sendTo` and `spawnChild` also carry their arguments.
 */
interface ActionBody {
  type?: string;
  event?: { type: string } | (() => unknown);
  delay?: unknown;
  to?: unknown;
  src?: unknown;
  id?: unknown;
}

/** An action, with its state. `eventType` is that of its transition, unless it is an entry, exit or initial action. */
export interface PlacedAction {
  node: ChartNode;
  eventType: string | undefined;
  body: ActionBody;
}

/** The events that a chart sends to itself. */
export interface RaisedEvents {
  types: ReadonlySet<string>;
  /** Whether some action computes the event that it raises. Any event may then be raised. */
  computed: boolean;
}

export function listActions(chart: Chart): PlacedAction[] {
  return [...chart.nodes.values()].flatMap((node) => {
    const place = (actions: readonly unknown[], eventType?: string): PlacedAction[] =>
      resolveActions(chart, actions).map((body) => ({ node, eventType, body }));
    return [
      ...place([...node.entry, ...node.exit, ...(node.type === "compound" ? node.initial.actions : [])]),
      ...listTransitions(node).flatMap(({ actions, eventType }) => place(actions, eventType)),
    ];
  });
}

/** Collects the events that any action of the chart raises. */
export function findRaisedEvents(chart: Chart): RaisedEvents {
  const bodies = listActions(chart)
    .map(({ body }) => body)
    .filter(isRaising);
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
