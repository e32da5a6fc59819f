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
import { findActionRefusal, describeUnsupported } from "./check-chart.ts";
import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import { type ChartNode, pathOf, takes, toStateValue } from "./state-nodes.ts";

/** A machine's state, history states and context. The context includes the fields that the runtime supplies. */
export type MachinePosition = Pick<Checkpoint, "state" | "historyStates"> & { context: Record<string, unknown> };

/** What the context and event were at some point of a macrostep. */
export interface ContextAndEvent {
  context: object;
  event: AnyEventObject;
}

/** One thing that happened during a macrostep. */
export type MacrostepEntry =
  | { type: "entered"; node: ChartNode; contextAndEvent: ContextAndEvent }
  | { type: "raise"; id: string | undefined; event: AnyEventObject; delay: number }
  | { type: "cancel"; id: string }
  | { type: "emit"; event: AnyEventObject }
  | { type: "log"; label: string | undefined; value: unknown }
  | { type: "action"; name: string; run: () => unknown };

/** The result of sending one event: where the machine came to rest, and what happened on the way, in order. */
export interface Macrostep {
  position: MachinePosition;
  entries: MacrostepEntry[];
}

/** A `dependents.changed` event carries a test under this key, and only the states that pass it may take the event. */
export const OPEN_TO: unique symbol = Symbol("open to");
export type OfferedEvent = AnyEventObject & { [OPEN_TO]?: (node: ChartNode) => boolean };

/**
 * Computes macrosteps without running any action or task. It is the only caller of XState's transition functions. If
 * the author's code throws, so does the method.
 */
export interface Interpreter {
  start(input: object): Macrostep;
  /** The states whose transitions would take the event. */
  findTakers(position: MachinePosition, event: OfferedEvent): ChartNode[];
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

  const toSnapshot = ({ state, context, historyStates }: MachinePosition): AnyMachineSnapshot =>
    machine.resolveState({
      value: toStateValue(chart.machine.root, activeNodes(chart, state)),
      context,
      historyValue: Object.fromEntries(
        Object.entries(historyStates).map(([path, remembered]) => [derived(path).id, remembered.map(derived)]),
      ),
    });

  const toMacrostep = ([snapshot, effects]: [AnyMachineSnapshot, unknown[]]): Macrostep => {
    if (snapshot.status === "error") throw snapshot.error;
    const entries = (effects as CollectedEffect[]).flatMap(toMacrostepEntries);
    if (Object.keys(snapshot.children).length > 0) throw new Error(`it ${describeUnsupported("spawn")}`);
    const historyStates = Object.entries(snapshot.historyValue as Record<string, ChartNode[]>).map(([id, nodes]) => [
      pathOf(byId.get(id) as ChartNode),
      nodes.map(pathOf).sort(),
    ]);
    return {
      position: { state: snapshot.value, context: snapshot.context, historyStates: Object.fromEntries(historyStates) },
      entries: entries,
    };
  };

  return {
    start: (input) => toMacrostep(initialTransition(logic, input)),
    findTakers: (position, event) =>
      machine
        .getTransitionData(toSnapshot(position), event)
        .filter(takes)
        .map(({ source }) => original(source)),
    send: (position, event) => toMacrostep(transition(logic, toSnapshot(position), event)),
  };
}

function toMacrostepEntries({ type, params, info, exec }: CollectedEffect): MacrostepEntry[] {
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
      return [{ type: "entered", node: given.node, contextAndEvent: info }];
    case "xstate.raise":
      // XState has already processed a `raise` with no delay.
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
 * Copies the author's machine, keeping only the event handlers of `invoke` and `after`, because the runtime runs tasks
 * and timers from the checkpoint. So that it knows when to start them, each state gets an entry action that reports it.
 */
function deriveMachine({ machine, tasks, timers }: Chart): AnyStateMachine {
  const derive = (node: ChartNode): ChartConfig => {
    const { invoke: _invoke, after = {}, on = {}, entry = [], ...rest } = node.config;
    const handlers: ChartConfig = {};
    for (const [descriptor, written] of Object.entries(on)) {
      const runtimeGuard = createRuntimeGuard(descriptor, node);
      handlers[descriptor] = runtimeGuard
        ? toTransitionConfigs(written).map((config) => addGuard(runtimeGuard, config))
        : written;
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

/**
 * The guard that the runtime adds to a handler, if any. One keeps `dependents.changed` from a region that has already
 * taken it. The other keeps a wildcard from swallowing held events and the errors of tasks.
 */
function createRuntimeGuard(descriptor: string, node: ChartNode): TransitionGuard | undefined {
  if (descriptor === DEPENDENTS_CHANGED) return ({ event }) => event[OPEN_TO]?.(node) ?? true;
  if (!descriptor.endsWith("*")) return undefined;
  return ({ event: { type } }) =>
    type !== RESOURCE_CHANGED &&
    type !== RESOURCE_DELETING &&
    type !== DEPENDENTS_CHANGED &&
    !type.startsWith("xstate.error.actor.");
}

function toTransitionConfigs(written: unknown): ChartConfig[] {
  return [written].flat().map((one) => (typeof one === "object" ? (one as ChartConfig) : { target: one }));
}

function addGuard(runtimeGuard: TransitionGuard, config: ChartConfig): ChartConfig {
  return { ...config, guard: config.guard ? and([runtimeGuard, config.guard as TransitionGuard]) : runtimeGuard };
}
