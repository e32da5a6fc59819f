import {
  type AnyActorLogic,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  and,
  createMachine,
  initialTransition,
  transition,
} from "xstate";
import { activeNodes, RESOURCE_CHANGED, type Chart, RESOURCE_DELETING, DEPENDENTS_CHANGED } from "./chart.ts";
import { findActionRefusal, unsupported } from "./check-chart.ts";
import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import { type ChartNode, pathOf, takes, toStateValue } from "./state-nodes.ts";

/** Where a machine is. The context includes what the runtime supplies. */
export type MachinePosition = Pick<Checkpoint, "state" | "historyStates"> & { context: Record<string, unknown> };

/** What the context and event were at some point of a macrostep. */
export interface ContextAndEvent {
  context: object;
  event: AnyEventObject;
}

/** One thing that happened during a macrostep. */
export type MacrostepEntry =
  | { type: "entered"; node: ChartNode; moment: ContextAndEvent }
  | { type: "raise"; id: string | undefined; event: AnyEventObject; delay: number }
  | { type: "cancel"; id: string }
  | { type: "emit"; event: AnyEventObject }
  | { type: "log"; label: string | undefined; value: unknown }
  | { type: "action"; name: string; run: () => unknown };

export interface Macrostep {
  position: MachinePosition;
  happenings: MacrostepEntry[];
}

/** Set on `dependents.changed` to close it to some states. */
export const OPEN_TO: unique symbol = Symbol("open to");
export type OfferedEvent = AnyEventObject & { [OPEN_TO]?: (node: ChartNode) => boolean };

/** The only place that speaks to XState's transition functions. They all throw what the author's code throws. */
export interface Interpreter {
  start(input: object): Macrostep;
  /** The states whose transitions would take the event. */
  takers(position: MachinePosition, event: OfferedEvent): ChartNode[];
  send(position: MachinePosition, event: OfferedEvent): Macrostep;
}

const ENTERED = "kubactor.entered";
const MAX_MICROSTEPS = 1000;

type ChartConfig = Record<string, unknown>;
type TransitionGuard = (args: { event: OfferedEvent }) => boolean;
type CollectedEffect = {
  type: string;
  params: never;
  info: ContextAndEvent;
  exec?: (info: ContextAndEvent, params: unknown) => unknown;
};

export function createInterpreter(chart: Chart): Interpreter {
  const machine = deriveMachine(chart);
  // `transition` builds a throwaway actor on each call. Given the machine itself, that would rerun the initial step.
  const logic = {
    transition: (snapshot, event, scope) => machine.transition(snapshot, event, scope),
    getInitialSnapshot: (scope, input) => (input ? machine.getInitialSnapshot(scope, input) : { status: "active" }),
  } as AnyActorLogic;
  const byId = new Map([...chart.nodes.values()].map((node) => [node.id, node]));
  const original = (node: ChartNode): ChartNode => byId.get(node.id) as ChartNode;
  const derived = (path: string): ChartNode =>
    (chart.nodes.get(path) as ChartNode).path.reduce(
      (node: ChartNode, key) => node.states[key] as ChartNode,
      machine.root,
    );

  const snapshotOf = ({ state, context, historyStates }: MachinePosition): AnyMachineSnapshot =>
    machine.resolveState({
      value: toStateValue(chart.machine.root, activeNodes(chart, state)),
      context,
      historyValue: Object.fromEntries(
        Object.entries(historyStates).map(([path, remembered]) => [derived(path).id, remembered.map(derived)]),
      ),
    });

  const moveOf = ([snapshot, effects]: [AnyMachineSnapshot, unknown[]]): Macrostep => {
    if (snapshot.status === "error") throw snapshot.error;
    const happenings = (effects as CollectedEffect[]).flatMap(happeningsOf);
    if (Object.keys(snapshot.children).length > 0) throw new Error(`it ${unsupported("spawn")}`);
    const historyStates = Object.entries(snapshot.historyValue as Record<string, ChartNode[]>).map(([id, nodes]) => [
      pathOf(byId.get(id) as ChartNode),
      nodes.map(pathOf).sort(),
    ]);
    return {
      position: { state: snapshot.value, context: snapshot.context, historyStates: Object.fromEntries(historyStates) },
      happenings,
    };
  };

  return {
    start: (input) => moveOf(initialTransition(logic, input)),
    takers: (position, event) =>
      machine
        .getTransitionData(snapshotOf(position), event)
        .filter(takes)
        .map(({ source }) => original(source)),
    send: (position, event) => moveOf(transition(logic, snapshotOf(position), event)),
  };
}

function happeningsOf({ type, params, info, exec }: CollectedEffect): MacrostepEntry[] {
  const refusal = findActionRefusal(type);
  if (refusal) throw new Error(`it ${refusal}`);
  const given: {
    node: ChartNode;
    id?: string;
    sendId: string;
    event: AnyEventObject;
    delay?: number;
    label?: string;
    value: unknown;
  } = params;
  switch (type) {
    case ENTERED:
      return [{ type: "entered", node: given.node, moment: info }];
    case "xstate.raise":
      // One with no delay has been processed already.
      return given.delay === undefined ? [] : [{ type: "raise", id: given.id, event: given.event, delay: given.delay }];
    case "xstate.cancel":
      return [{ type: "cancel", id: given.sendId }];
    case "xstate.emit":
      return [{ type: "emit", event: given.event }];
    case "xstate.log":
      return [{ type: "log", label: given.label, value: given.value }];
    default:
      return exec ? [{ type: "action", name: type, run: () => exec(info, params) }] : [];
  }
}

/**
 * The author's machine with `invoke` and `after` reduced to their event handlers, since the runtime runs tasks and
 * timers from the checkpoint. In their place, every state reports being entered.
 */
function deriveMachine({ machine, tasks, timers }: Chart): AnyStateMachine {
  const derive = (node: ChartNode): ChartConfig => {
    const { invoke: _invoke, after = {}, on = {}, entry = [], ...rest } = node.config;
    const handlers: ChartConfig = {};
    for (const [descriptor, written] of Object.entries(on)) {
      const gate = gateFor(descriptor, node);
      handlers[descriptor] = gate ? listOf(written).map((config) => behind(gate, config)) : written;
    }
    for (const { node: owner, actorId, events } of tasks.values()) {
      const invoke = owner === node ? node.invoke.find(({ id }) => id === actorId) : undefined;
      if (invoke?.onDone) handlers[events.done] = invoke.onDone;
      if (invoke?.onError) handlers[events.error] = invoke.onError;
      if (invoke?.onSnapshot) handlers[events.snapshot] = invoke.onSnapshot;
    }
    for (const timer of timers.values()) if (timer.node === node) handlers[timer.event] = after[timer.name];
    return {
      ...rest,
      on: handlers,
      entry: [entry, { type: ENTERED, params: { node } }].flat(),
      states: Object.fromEntries(Object.values(node.states).map((child) => [child.key, derive(child)])),
    };
  };
  const { context, options } = machine.config;
  const config: ChartConfig = {
    ...derive(machine.root),
    context: (args: { input: object }): object => ({
      ...(typeof context === "function" ? context(args) : context),
      ...args.input,
    }),
    options: { maxIterations: MAX_MICROSTEPS, ...options },
  };
  return createMachine(config, machine.implementations);
}

function gateFor(descriptor: string, node: ChartNode): TransitionGuard | undefined {
  if (descriptor === DEPENDENTS_CHANGED) return ({ event }) => event[OPEN_TO]?.(node) ?? true;
  if (!descriptor.endsWith("*")) return undefined;
  return ({ event: { type } }) =>
    type !== RESOURCE_CHANGED &&
    type !== RESOURCE_DELETING &&
    type !== DEPENDENTS_CHANGED &&
    !type.startsWith("xstate.error.actor.");
}

function listOf(written: unknown): ChartConfig[] {
  return [written].flat().map((one) => (typeof one === "object" ? (one as ChartConfig) : { target: one }));
}

function behind(gate: TransitionGuard, config: ChartConfig): ChartConfig {
  return { ...config, guard: config.guard ? and([gate, config.guard as TransitionGuard]) : gate };
}
