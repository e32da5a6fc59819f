import type { AnyActorLogic, AnyEventObject, AnyStateMachine, StateValue } from "xstate";
import type { Work } from "../../resource/task.ts";
import {
  resolveActiveNodes,
  listDescendants,
  handles,
  isIdempotent,
  formatStateName,
  type ChartNode,
  pathOf,
} from "./state-nodes.ts";
import { findReachableNodes } from "./reachability.ts";
import { toWork } from "./actor-logic.ts";

export const RESOURCE_CHANGED = "resource.changed";
export const RESOURCE_DELETING = "resource.deleting";
export const DEPENDENTS_CHANGED = "dependents.changed";

/** An `invoke` of the chart. */
export interface Task {
  /** `State.Path/name`. Unlike the ids that XState generates, this stays the same across versions of XState. */
  id: string;
  name: string;
  node: ChartNode;
  work: Work;
  idempotent: boolean;
  input: unknown;
  /** XState's id for the invoked actor. */
  actorId: string;
  /** The types of the events that its `onDone`, `onError` and `onSnapshot` listen for. */
  events: { done: string; error: string; snapshot: string };
}

/** An `after` of the chart. */
export interface Timer {
  id: string;
  name: string;
  node: ChartNode;
  event: string;
  delay: number | ((args: { context: object; event: AnyEventObject }) => number);
}

/** An index of an XState machine's states, tasks and timers, built once for each controller. */
export interface Chart {
  machine: AnyStateMachine;
  version: number;
  /** All states by path, in document order. */
  nodes: ReadonlyMap<string, ChartNode>;
  tasks: ReadonlyMap<string, Task>;
  timers: ReadonlyMap<string, Timer>;
  /** The states that only `resource.deleting` leads to. */
  cleanUp: ReadonlySet<ChartNode>;
  /** The states that can be reached without `resource.deleting`. */
  ordinary: ReadonlySet<ChartNode>;
  handlesDeletion: boolean;
  /** Caches `activeNodes` for nested state values. A step asks a dozen times, and there may be hundreds of nodes. */
  activeNodesCache: WeakMap<object, ChartNode[]>;
}

/** Indexes a machine. It throws only on what cannot be indexed: `checkChart` looks for other mistakes. */
export function readChart(machine: AnyStateMachine): Chart {
  const nodes = listDescendants(machine.root);
  const ordinary = findReachableNodes(machine.root, (transition) => transition.eventType !== RESOURCE_DELETING);
  const version = Number(machine.version ?? 1);
  if (!Number.isSafeInteger(version) || version < 1) {
    throw new Error(`its version must be a whole number from 1 up, such as "2", not "${machine.version}"`);
  }
  return {
    machine,
    version,
    nodes: new Map(nodes.map((node) => [pathOf(node), node])),
    tasks: new Map(nodes.flatMap(readTasks).map((task) => [task.id, task])),
    timers: new Map(nodes.flatMap(readTimers).map((timer) => [timer.id, timer])),
    cleanUp: new Set([...findReachableNodes(machine.root, () => true)].filter((node) => !ordinary.has(node))),
    ordinary,
    handlesDeletion: nodes.some((node) => handles(node, RESOURCE_DELETING)),
    activeNodesCache: new WeakMap(),
  };
}

/** Whether the task has `resume: "fail"`. */
export function failsOnResume({ work }: Task): boolean {
  return work.type === "promise" && work.options.resume === "fail";
}

/** The nodes that a state value makes active, in document order, starting with the root. */
export function activeNodes(chart: Chart, state: StateValue): ChartNode[] {
  if (typeof state !== "object" || state === null) return resolveActiveNodes(chart.machine.root, state);
  const nodes = chart.activeNodesCache.get(state) ?? resolveActiveNodes(chart.machine.root, state);
  chart.activeNodesCache.set(state, nodes);
  return nodes;
}

function readTasks(node: ChartNode): Task[] {
  const written = [node.config.invoke ?? []].flat() as { id?: string; src: string | AnyActorLogic }[];
  const names: string[] = [];
  return node.invoke.map((invoke, index): Task => {
    const { id, src } = written[index] as (typeof written)[number];
    const base = id ?? (typeof src === "string" ? src : "task");
    const repeats = names.filter((earlier) => earlier === base).length;
    names.push(base);
    const name = repeats === 0 ? base : `${base}#${repeats + 1}`;

    const logic =
      typeof src === "string" ? (node.machine.implementations.actors[src] as AnyActorLogic | undefined) : src;
    if (!logic) {
      throw new Error(`${formatStateName(node)} invokes "${name}", which is not among the actors given to setup()`);
    }
    const work = toWork(logic);
    if (!work) {
      const what = "root" in logic ? "a machine" : "an actor that is not a promise, a callback or an observable";
      throw new Error(
        `${formatStateName(node)} invokes ${what} ("${name}"), whose own state would not survive a restart. Use nested states or a task instead`,
      );
    }
    return {
      id: `${pathOf(node)}/${name}`,
      name,
      node,
      work,
      idempotent: isIdempotent(node),
      input: invoke.input,
      actorId: invoke.id,
      events: {
        done: `xstate.done.actor.${invoke.id}`,
        error: `xstate.error.actor.${invoke.id}`,
        snapshot: `xstate.snapshot.${invoke.id}`,
      },
    };
  });
}

function readTimers(node: ChartNode): Timer[] {
  return node.after.map(({ delay: written, eventType }): Timer => {
    const name = String(written);
    const delay = typeof written === "number" ? written : (node.machine.implementations.delays[name] as Timer["delay"]);
    if (delay === undefined) {
      throw new Error(`${formatStateName(node)} waits for "${name}", which is not among the delays given to setup()`);
    }
    return { id: `${pathOf(node)}/${name}`, name, node, event: eventType, delay };
  });
}
