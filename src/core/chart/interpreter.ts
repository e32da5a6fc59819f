import {
  type AnyActorLogic,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  and,
  createMachine,
  type StateValue,
} from "xstate";
import {
  activeNodes,
  RESOURCE_CHANGED,
  type Chart,
  RESOURCE_DELETING,
  DEPENDENTS_CHANGED,
  shareStateValue,
} from "./chart.ts";
import { reportEntered, reportTransitions } from "./chart-observers.ts";
import { findChildIdFault, findSpawnFault, PARENT } from "./child-actions.ts";
import { shorten } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import type { MachineState } from "../checkpoint/checkpoint.ts";
import { type ChartNode, pathOf, takes, toStateValue } from "./state-nodes.ts";
import { collectEffects, PARENT_REF } from "./transition.ts";

/** A machine's state, history states and context. The context includes the fields that the runtime supplies. */
export interface MachinePosition extends Pick<MachineState, "state" | "historyStates"> {
  context: Record<string, unknown>;
}

/** A position, with the ids of the machine's children. */
type PositionWithChildren = MachinePosition & { childIds?: readonly string[] };

/** Stands for one child machine within one macrostep. Two children that have the same id in turn have different ones. */
export interface ChildRef {
  id: string;
}

/** A use of XState that the runtime does not support. No `onError` receives it, so it cannot be hidden. */
export class ChartMistake extends Error {}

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
  | { type: "spawn"; child: ChildRef; src: string; input: unknown; isInvoked: boolean }
  | { type: "stop"; child: ChildRef }
  /** With no `child`, the machine sends the event to itself. */
  | { type: "send"; child: ChildRef | typeof PARENT | undefined; event: AnyEventObject; id?: string; delay?: number }
  | { type: "emit"; event: AnyEventObject }
  | { type: "log"; label: string | undefined; value: unknown }
  | { type: "action"; name: string; run: () => unknown };

/** The result of sending one event: where the machine came to rest, and what happened on the way, in order. */
export interface Macrostep {
  position: MachinePosition;
  entries: MacrostepEntry[];
  /** Whether the machine has reached its final state, and its output if so. */
  done: boolean;
  output: unknown;
}

/** A held event carries a test under this key, and only the states that pass it may take the event. */
export const OPEN_TO: unique symbol = Symbol("open to");
export type OfferedEvent = AnyEventObject & { [OPEN_TO]?: (node: ChartNode) => boolean };

/**
 * Computes macrosteps without running any action or task. It is the only caller of XState's transition functions. If
 * the author's code throws, so does the method.
 */
export interface Interpreter {
  /** `given` is the input from a parent machine. The runtime's `observed` fields are added to it. */
  start(given: unknown, observed: object): Macrostep;
  /** The states whose transitions would take the event. */
  findTakers(position: PositionWithChildren, event: OfferedEvent): ChartNode[];
  send(position: PositionWithChildren, event: OfferedEvent): Macrostep;
}

const ENTERED = "kubactor.entered";
const SPAWN = "xstate.spawnChild";
const MAX_MICROSTEPS = 1000;

type ChartConfig = Record<string, unknown>;
type TransitionGuard = (args: { event: OfferedEvent }) => boolean;
/** What XState has resolved for a `spawnChild`, an `invoke` or a `sendTo`. */
type ActorParams = {
  actorRef: ChildRef;
  id: unknown;
  src: unknown;
  systemId: unknown;
  input: unknown;
  to: unknown;
  event: OfferedEvent;
  delay: number | undefined;
};
type CollectedEffect = {
  type: string;
  params: never;
  info: ContextAndEvent & { self?: unknown };
  exec?: (info: ContextAndEvent, params: unknown) => unknown;
};

const INTERPRETERS: WeakMap<Chart, Interpreter> = new WeakMap();

/** Takes the place of each child machine, so that XState reports what it would do with the child and runs none of it. */
const CHILD_PLACEHOLDER = {
  getInitialSnapshot: () => ({ status: "active" }),
  transition: (snapshot) => snapshot,
  getPersistedSnapshot: (snapshot) => snapshot,
} as AnyActorLogic;

export function getInterpreter(chart: Chart): Interpreter {
  const interpreter = INTERPRETERS.get(chart) ?? createInterpreter(chart);
  INTERPRETERS.set(chart, interpreter);
  return interpreter;
}

function createInterpreter(chart: Chart): Interpreter {
  const machine = deriveMachine(chart);
  const byId = new Map([...chart.nodes.values()].map((node) => [node.id, node]));
  const original = (node: ChartNode): ChartNode => byId.get(node.id) as ChartNode;
  const derived = (path: string): ChartNode =>
    (chart.nodes.get(path) as ChartNode).path.reduce(
      (node: ChartNode, key) => node.states[key] as ChartNode,
      machine.root,
    );

  // XState never changes a snapshot, so what it works out from a state value serves every machine in that state.
  const resolved = new WeakMap<object, AnyMachineSnapshot>();
  const resolveState = (state: StateValue): AnyMachineSnapshot => {
    const active = activeNodes(chart, state);
    const key = typeof state === "string" ? (active.at(-1) as ChartNode) : state;
    const snapshot =
      resolved.get(key) ?? machine.resolveState({ value: toStateValue(chart.machine.root, active), context: {} });
    resolved.set(key, snapshot);
    return snapshot;
  };

  const toSnapshot = ({ state, context, historyStates, childIds = [] }: PositionWithChildren): AnyMachineSnapshot => ({
    ...resolveState(state),
    context,
    historyValue: Object.fromEntries(
      Object.entries(historyStates).map(([path, remembered]) => [derived(path).id, remembered.map(derived)]),
    ),
    children: Object.fromEntries(childIds.map((id) => [id, new StoredChild(id)])),
  });

  const toMacrostep = (compute: Parameters<typeof collectEffects>[0], childIds?: readonly string[]): Macrostep => {
    let snapshot: AnyMachineSnapshot;
    let effects: unknown[];
    try {
      [snapshot, effects] = collectEffects(reportTransitions(chart, compute));
      if (snapshot.status === "error") throw snapshot.error;
    } catch (error) {
      throw explainUnknownTarget(error, childIds);
    }
    const entries = toMacrostepEntries(chart, effects as CollectedEffect[]);
    reportEntered(chart, entries);
    const spawned: unknown[] = entries.flatMap((entry) => (entry.type === "spawn" ? entry.child : []));
    const isKnown = (child: unknown): boolean => child instanceof StoredChild || spawned.includes(child);
    if (!Object.values(snapshot.children).every(isKnown)) {
      throw new ChartMistake(
        "it uses spawn, whose actor reference would not survive a restart. Use spawnChild instead",
      );
    }
    const historyStates = Object.entries(snapshot.historyValue as Record<string, ChartNode[]>).map(([id, nodes]) => [
      pathOf(byId.get(id) as ChartNode),
      nodes.map(pathOf).sort(),
    ]);
    return {
      position: {
        state: shareStateValue(chart, snapshot.value),
        context: snapshot.context,
        historyStates: Object.fromEntries(historyStates),
      },
      entries,
      done: snapshot.status === "done",
      output: snapshot.output,
    };
  };

  return {
    start(given, observed) {
      if (given !== undefined && !isRecord(given)) throw new ChartMistake("its input must be an object");
      return toMacrostep((scope) => machine.getInitialSnapshot(scope, { given, observed }));
    },
    findTakers: (position, event) =>
      machine
        .getTransitionData(toSnapshot(position), event)
        .filter(takes)
        .map(({ source }) => original(source)),
    send: (position, event) =>
      toMacrostep((scope) => machine.transition(toSnapshot(position), event, scope), position.childIds),
  };
}

/** What XState sees of a child that an earlier macrostep started. */
class StoredChild implements ChildRef {
  readonly id: string;

  constructor(id: string) {
    this.id = id;
  }
}

function explainUnknownTarget(error: unknown, childIds: readonly string[] = []): unknown {
  const id =
    error instanceof Error ? /^Unable to send event to actor '(.*)' from/s.exec(error.message)?.[1] : undefined;
  if (id === undefined) return error;
  const known = childIds.length > 0 ? `Its children are ${shorten(childIds.join(", "), 200)}` : "It has none now";
  return new ChartMistake(`it sends an event to "${id}", which is not one of its child machines. ${known}`);
}

function toMacrostepEntries(chart: Chart, effects: readonly CollectedEffect[]): MacrostepEntry[] {
  const spawned = effects.flatMap(({ type, params }) => (type === SPAWN ? (params as ActorParams).actorRef : []));
  return effects.flatMap((effect) => toActorEntries(chart, effect, spawned) ?? toOwnEntries(effect));
}

/** Translates an effect that concerns another machine. Returns undefined for any other effect. */
function toActorEntries(
  chart: Chart,
  effect: CollectedEffect,
  spawned: readonly unknown[],
): MacrostepEntry[] | undefined {
  const params: ActorParams = effect.params;
  if (effect.type === "xstate.stopChild" && chart.childMachines.size === 0) {
    throw new ChartMistake("it uses stopChild, but no machine is among its actors. A task ends with its state");
  }
  if (effect.type === "xstate.stopChild") return params ? [{ type: "stop", child: params as unknown as ChildRef }] : [];
  if (effect.type === SPAWN) {
    const { actorRef: child, src, input, id } = params;
    const fault = findSpawnFault(chart, params) ?? findChildIdFault(child.id);
    if (fault) throw new ChartMistake(`it ${fault}`);
    const isInvoked = chart.invokedMachines.some((invoked) => invoked.id === id && invoked.src === src);
    return [{ type: "spawn", child, src: src as string, input, isInvoked }];
  }
  if (effect.type !== "xstate.sendTo") return undefined;
  const { to, id, delay } = params;
  const { [OPEN_TO]: _openTo, ...event } = params.event;
  const isChild = to instanceof StoredChild || spawned.includes(to);
  if (!isChild && to !== PARENT_REF && to !== effect.info.self) {
    throw new ChartMistake("it sends an event to an actor reference. Name a child machine by its id instead");
  }
  const child = isChild ? (to as ChildRef) : to === PARENT_REF ? PARENT : undefined;
  return [{ type: "send", child, event, id: id as string | undefined, delay }];
}

function toOwnEntries({ type, params, info, exec }: CollectedEffect): MacrostepEntry[] {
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
 * An `invoke` of a machine stays, with a placeholder for the machine.
 */
function deriveMachine({ machine, tasks, timers, invokedMachines, childMachines }: Chart): AnyStateMachine {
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
    for (const { node: owner, name, event, schedule } of timers.values()) {
      if (owner !== node) continue;
      const written = schedule ? node.invoke.find(({ id }) => id === schedule.actorId)?.onDone : after[name];
      if (written) handlers[event] = written;
    }
    const invoke = invokedMachines.flatMap(({ node: owner, actorId, id, src, input }) => {
      const written = owner === node ? node.invoke.find((candidate) => candidate.id === actorId) : undefined;
      return written ? { id, src, input, onDone: written.onDone, onError: written.onError } : [];
    });
    return {
      ...rest,
      invoke,
      on: handlers,
      entry: [entry, { type: ENTERED, params: { node } }].flat(),
      states: Object.fromEntries(Object.values(node.states).map((child) => [child.key, derive(child)])),
    };
  };
  const { context, options } = machine.config;
  const config: ChartConfig = {
    ...derive(machine.root),
    context: ({ input: { given, observed }, ...args }: { input: { given?: object; observed: object } }): object => ({
      ...(typeof context === "function" ? context({ ...args, input: { ...given, ...observed } }) : context),
      ...observed,
    }),
    options: { maxIterations: MAX_MICROSTEPS, ...options },
  };
  const placeholders = Object.fromEntries([...childMachines.keys()].map((name) => [name, CHILD_PLACEHOLDER]));
  const { actors, ...implementations } = machine.implementations;
  return createMachine(config, { ...implementations, actors: { ...actors, ...placeholders } });
}

/**
 * The guard that the runtime adds to a handler, if any. One keeps a held change from a region that has already
 * taken it. The other keeps a wildcard from swallowing held events and the errors of tasks.
 */
function createRuntimeGuard(descriptor: string, node: ChartNode): TransitionGuard | undefined {
  if (descriptor === DEPENDENTS_CHANGED || descriptor === RESOURCE_CHANGED) {
    return ({ event }) => event[OPEN_TO]?.(node) ?? true;
  }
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
