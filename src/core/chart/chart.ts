import type { AnyActorLogic, AnyEventObject, AnyStateMachine, StateValue } from "xstate";
import type { CronSchedule } from "../../resource/formats/cron.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Work } from "../../resource/task.ts";
import { messageOf } from "../../resource/errors.ts";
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

/** Parallel regions can combine into any number of state values. */
const MAX_SHARED_STATE_VALUES = 100;

/** The key of `migrate` in a child machine's config, which `provide` keeps. The symbol is registered, like our others. */
export const MIGRATE: unique symbol = Symbol.for("kubactor.migrate");

/** An `invoke` of the chart that runs work, and not a machine. */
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

/** An `invoke` of a machine. */
export interface InvokedMachine extends Pick<Task, "name" | "node" | "input" | "actorId" | "events"> {
  /** The child's id: the one that the author gave, or else `State.Path/name`. */
  id: string;
  src: string;
}

/** A machine among the `actors` of another. */
export interface ChildMachine {
  chart: Chart;
  /** The `migrate` that was given to `defineChildMachine`. */
  migrate: unknown;
}

/** An `after` of the chart, or an `invoke` of `Resource.schedule`. */
export interface Timer {
  id: string;
  name: string;
  node: ChartNode;
  event: string;
  delay: number | ((args: { context: object; event: AnyEventObject }) => number);
  /** If this is set, it gives the deadline, and `delay` is not used. `actorId` is then that of the `invoke`. */
  schedule?: { actorId: string; find(resource: KubeObject): CronSchedule | undefined };
}

/** An index of an XState machine's states, tasks and timers, built once for each controller. */
export interface Chart {
  machine: AnyStateMachine;
  version: number;
  /** All states by path, in document order. */
  nodes: ReadonlyMap<string, ChartNode>;
  tasks: ReadonlyMap<string, Task>;
  timers: ReadonlyMap<string, Timer>;
  /** Those of its tasks that come from `Resource.permit`. */
  permits: readonly Task[];
  hasSchedules: boolean;
  invokedMachines: readonly InvokedMachine[];
  /** The machines that it can invoke or spawn, by their names in `actors`. */
  childMachines: ReadonlyMap<string, ChildMachine>;
  /** The states that only `resource.deleting` leads to. */
  cleanUp: ReadonlySet<ChartNode>;
  /** The states that can be reached without `resource.deleting`. */
  ordinary: ReadonlySet<ChartNode>;
  handlesDeletion: boolean;
  /** Caches `activeNodes` for nested state values. A step asks a dozen times, and there may be hundreds of nodes. */
  activeNodesCache: WeakMap<object, ChartNode[]>;
  /** The values that `shareStateValue` has returned lately, by their JSON. */
  stateValues: Map<string, StateValue>;
}

/** Indexes a machine. It throws only on what cannot be indexed: `checkChart` looks for other mistakes. */
export function readChart(machine: AnyStateMachine, ancestors: readonly AnyStateMachine[] = []): Chart {
  const nodes = listDescendants(machine.root);
  const ordinary = findReachableNodes(machine.root, (transition) => transition.eventType !== RESOURCE_DELETING);
  const version = Number(machine.version ?? 1);
  if (!Number.isSafeInteger(version) || version < 1) {
    throw new Error(`its version must be a whole number from 1 up, such as "2", not "${machine.version}"`);
  }
  const invokes = nodes.flatMap(readInvokes);
  const work = invokes.filter((invoke) => "work" in invoke);
  const schedules = work.flatMap(toScheduleTimer);
  const tasks = work.filter(({ id }) => !schedules.some((timer) => timer.id === id));
  return {
    machine,
    version,
    nodes: new Map(nodes.map((node) => [pathOf(node), node])),
    tasks: new Map(tasks.map((task) => [task.id, task])),
    permits: tasks.filter((task) => task.work.type === "promise" && task.work.permit),
    hasSchedules: schedules.length > 0,
    invokedMachines: invokes.filter((invoke) => "src" in invoke),
    childMachines: readChildMachines(machine, ancestors),
    timers: new Map([...nodes.flatMap(readTimers), ...schedules].map((timer) => [timer.id, timer])),
    cleanUp: new Set([...findReachableNodes(machine.root, () => true)].filter((node) => !ordinary.has(node))),
    ordinary,
    handlesDeletion: nodes.some((node) => handles(node, RESOURCE_DELETING)),
    activeNodesCache: new WeakMap(),
    stateValues: new Map(),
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

/**
 * Returns one object for all state values that are equal. Thousands of machines rest in the same few states, and so
 * share both the value and all that is cached for it.
 */
export function shareStateValue({ stateValues }: Chart, state: StateValue): StateValue {
  if (typeof state === "string") return state;
  const key = JSON.stringify(state);
  const known = stateValues.get(key);
  if (known) return known;
  if (stateValues.size === MAX_SHARED_STATE_VALUES) stateValues.clear();
  stateValues.set(key, state);
  return state;
}

/** Lists a chart and the charts of all machines that can run below it, each with the names that lead to it. */
export function listCharts(chart: Chart, names: readonly string[] = []): { chart: Chart; names: readonly string[] }[] {
  const below = [...chart.childMachines].flatMap(([name, child]) => listCharts(child.chart, [...names, name]));
  return [{ chart, names }, ...below];
}

/** Lists the tasks of a chart and of all machines that can run below it. */
export function listAllTasks(chart: Chart): Task[] {
  return listCharts(chart).flatMap((found) => [...found.chart.tasks.values()]);
}

export function isMachine(logic: unknown): logic is AnyStateMachine {
  return typeof logic === "object" && logic !== null && "root" in logic;
}

function readChildMachines(parent: AnyStateMachine, ancestors: readonly AnyStateMachine[]): Map<string, ChildMachine> {
  const children = new Map<string, ChildMachine>();
  for (const [name, logic] of Object.entries(parent.implementations.actors)) {
    if (!isMachine(logic)) continue;
    if (logic === parent || ancestors.includes(logic)) throw new Error(`the child machine "${name}" contains itself`);
    try {
      children.set(name, {
        chart: readChart(logic, [...ancestors, parent]),
        migrate: (logic.config as { [MIGRATE]?: unknown })[MIGRATE],
      });
    } catch (error) {
      throw new Error(`in the child machine "${name}", ${messageOf(error)}`);
    }
  }
  return children;
}

function readInvokes(node: ChartNode): (Task | InvokedMachine)[] {
  const written = [node.config.invoke ?? []].flat() as { id?: string; src: string | AnyActorLogic }[];
  const names: string[] = [];
  return node.invoke.map((invoke, index): Task | InvokedMachine => {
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
    const common = {
      id: `${pathOf(node)}/${name}`,
      name,
      node,
      input: invoke.input,
      actorId: invoke.id,
      events: {
        done: `xstate.done.actor.${invoke.id}`,
        error: `xstate.error.actor.${invoke.id}`,
        snapshot: `xstate.snapshot.${invoke.id}`,
      },
    };
    if (isMachine(logic)) {
      if (typeof src === "string") return { ...common, id: id ?? common.id, src };
      throw new Error(
        `${formatStateName(node)} invokes a machine that has no name, by which a checkpoint could refer to it. Add it to the actors given to setup()`,
      );
    }
    const work = toWork(logic);
    if (!work) {
      throw new Error(
        `${formatStateName(node)} invokes an actor that is not a promise, a callback, an observable or a machine ("${name}"), whose own state would not survive a restart. Use a child machine or a task instead`,
      );
    }
    return { ...common, work, idempotent: isIdempotent(node) };
  });
}

/** A schedule is a deadline like that of an `after`, and fires the event that its `onDone` listens for. */
function toScheduleTimer({ id, name, node, work, actorId, events }: Task): Timer[] {
  const find = work.type === "promise" ? work.schedule : undefined;
  return find ? [{ id, name, node, event: events.done, delay: () => Infinity, schedule: { actorId, find } }] : [];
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
