import type { AnyEventObject } from "xstate";
import { messageOf } from "../../resource/errors.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Observed } from "../../resource/resource.ts";
import type { KubeObject } from "../../resource/object.ts";
import { activeNodes, type Chart, failsOnResume, type Task, type Timer } from "../chart/chart.ts";
import { PARENT } from "../chart/child-actions.ts";
import type { MachineState, TaskRecord, TimerRecord } from "../checkpoint/checkpoint.ts";
import type { ContextAndEvent, Interpreter, Macrostep } from "../chart/interpreter.ts";
import { cloneJson, type JsonObject, toJson } from "../checkpoint/json.ts";
import { isComplete, type ChartNode } from "../chart/state-nodes.ts";
import { listMachines, type MachinePath } from "../checkpoint/machine-tree.ts";
import { findNextOccurrence, formatSchedule } from "../../resource/formats/cron.ts";
import { withPermitRequests } from "./permits.ts";
import { Stall } from "./stall.ts";

/**
 * The event that the author's functions get when there is no real one. Sending it to a machine only re-evaluates
 * `always`.
 */
export const NO_EVENT: AnyEventObject = { type: "xstate.init" };

/** What a step needs from outside. The core has no clock and no randomness of its own. */
export interface StepEnvironment {
  observed: Observed<KubeObject>;
  now: number;
  newId: () => string;
  /** The object is being deleted, which a schedule or a window that is not valid must not prevent. */
  deleting?: boolean;
  /** Removes secrets from the messages that a step stores. */
  secrets?: Redactor;
}

/** The context as the author's code sees it. It is a copy, so that code which mutates it cannot alter a checkpoint. */
export function buildContext(checkpoint: MachineState, observed: StepEnvironment["observed"]): Record<string, unknown> {
  return { ...cloneJson(checkpoint.context), ...observed };
}

/** Where a machine is, as the interpreter needs to know it. */
export function toPosition(
  machine: MachineState,
  observed: StepEnvironment["observed"],
): Parameters<Interpreter["send"]>[0] {
  const { state, historyStates, children } = machine;
  return {
    state,
    historyStates,
    context: buildContext(machine, observed),
    childIds: children && Object.keys(children),
  };
}

/** Computes a task's input. The event that led to its state is not stored, so reading `event` throws. */
export function resolveTaskInput(
  { input }: Task,
  checkpoint: MachineState,
  observed: StepEnvironment["observed"],
): unknown {
  if (typeof input !== "function") return input;
  return input(Object.defineProperty({ context: buildContext(checkpoint, observed) }, "event", UNAVAILABLE_EVENT));
}

const UNAVAILABLE_EVENT: PropertyDescriptor = {
  enumerable: true,
  get(): never {
    throw new Error("it reads the event, which would not survive a restart. Assign what it needs to the context first");
  },
};

export function isFinished(chart: Chart, checkpoint: MachineState): boolean {
  const active = activeNodes(chart, checkpoint.state);
  return isComplete(chart.machine.root, (node) => active.includes(node));
}

export function isCleaningUp(chart: Chart, checkpoint: MachineState): boolean {
  return activeNodes(chart, checkpoint.state).some((node) => chart.cleanUp.has(node));
}

/**
 * Returns the checkpoint after a macrostep. Each state that was entered gets new task runs and timer deadlines, and
 * each state that was left loses them.
 */
export function advance(
  chart: Chart,
  before: MachineState,
  { position, entries }: Macrostep,
  environment: StepEnvironment,
): MachineState {
  const entered = new Set<ChartNode>();
  const timers = { ...before.timers };
  /** Who gets each of the delayed events that this macrostep has sent. */
  const targets = new Map<string, unknown>();
  for (const entry of entries) {
    if (entry.type === "entered") {
      entered.add(entry.node);
      for (const timer of chart.timers.values()) {
        if (timer.node === entry.node) {
          setTimer(
            timers,
            timer.id,
            timer.schedule ? undefined : armTimer(timer, entry.contextAndEvent, environment.now),
          );
        }
      }
    } else if (entry.type === "cancel") delete timers[`raise:${entry.id}`];
    else if (entry.type === "stop" || entry.type === "spawn") {
      // An event that was meant for one child must not reach the next child with that id.
      for (const [id, record] of Object.entries(timers)) {
        const isForNewChild = entry.type === "spawn" && targets.get(id) === entry.child;
        if (record.to === entry.child.id && !isForNewChild) delete timers[id];
      }
    } else if ((entry.type === "raise" || entry.type === "send") && (entry.delay ?? Infinity) !== Infinity) {
      const id = entry.id === undefined ? findUnusedId(entry.event.type, timers) : `raise:${entry.id}`;
      const event = toStorable(entry.event, "event") as AnyEventObject;
      const target = entry.type === "send" ? entry.child : undefined;
      const at = computeDeadline(environment.now, entry.delay, entry.event.type);
      targets.set(id, target);
      setTimer(timers, id, target ? { at, event, to: target === PARENT ? target : target.id } : { at, event });
    }
  }
  const { resource: _resource, dependents: _dependents, now: _now, ...context } = position.context;
  const moved: MachineState = { ...before, ...position, context: toStorable(context, "context"), timers };
  return withTimers(chart, withTasks(chart, moved, environment, entered), environment);
}

/** Gives each task of the active states a run, and drops all others. */
export function withTasks<T extends MachineState>(
  chart: Chart,
  checkpoint: T,
  { newId }: Pick<StepEnvironment, "newId">,
  entered?: ReadonlySet<ChartNode>,
): T {
  const tasks: Record<string, TaskRecord> = {};
  const active = new Set(isFinished(chart, checkpoint) ? [] : activeNodes(chart, checkpoint.state));
  for (const { id, node } of chart.tasks.values()) {
    if (active.has(node)) {
      tasks[id] = (entered?.has(node) ? undefined : checkpoint.tasks[id]) ?? { runId: newId() };
    }
  }
  return { ...checkpoint, tasks };
}

/** Drops the deadlines of states that are not active. Delayed `raise`s outlive their state. */
export function withoutStaleTimers<T extends MachineState>(chart: Chart, checkpoint: T): T {
  if (isFinished(chart, checkpoint)) return { ...checkpoint, timers: {} };
  const active = activeNodes(chart, checkpoint.state);
  const kept = Object.entries(checkpoint.timers).filter(
    ([id, { event }]) => event || active.some((node) => node === chart.timers.get(id)?.node),
  );
  return { ...checkpoint, timers: Object.fromEntries(kept) };
}

/**
 * Marks the `resume: "fail"` tasks that an actor stores but does not start, so that they do not get `Interrupted` after
 * a restart. A task `waits` if the actor is paused, stopping or stalled, or if it lacks a permit. Removing the mark
 * changes the checkpoint, so the removal is stored before the task starts.
 */
export function markUnstarted(
  chart: Chart,
  before: MachineState | undefined,
  current: MachineState,
  waits: ((task: Task) => boolean) | undefined,
): Pick<MachineState, "tasks"> | undefined {
  if (!waits && !Object.values(current.tasks).some(({ unstarted }) => unstarted)) return undefined;
  const tasks = Object.entries(current.tasks).map(([id, { unstarted, ...record }]) => {
    const task = chart.tasks.get(id);
    const isNew = before?.tasks[id]?.runId !== record.runId;
    const isUnstarted = task && (unstarted ?? (isNew && failsOnResume(task))) && waits?.(task);
    return [id, isUnstarted ? { ...record, unstarted: true } : record];
  });
  return { tasks: Object.fromEntries(tasks) };
}

/** Whether `withTimers` could change anything, as when an `after` of the active states has no deadline. */
export function mayLackTimer(chart: Chart, { state, timers }: MachineState): boolean {
  // Schedules and the requests for permits follow the spec, so any edit may change them.
  if (chart.hasSchedules || chart.permits.length > 0) return true;
  const active = activeNodes(chart, state);
  return [...chart.timers.values()].some(({ id, node }) => !timers[id] && active.includes(node));
}

/** Gives each `after` and schedule of the active states a deadline, drops all others, and renews the requests for permits. */
export function withTimers(chart: Chart, checkpoint: MachineState, environment: StepEnvironment): MachineState {
  const { timers } = withoutStaleTimers(chart, checkpoint);
  const active = new Set(isFinished(chart, checkpoint) ? [] : activeNodes(chart, checkpoint.state));
  for (const timer of chart.timers.values()) {
    if (!active.has(timer.node)) continue;
    if (timer.schedule) armSchedule(timers, timer, environment);
    if (timer.schedule || timers[timer.id]) continue;
    setTimer(
      timers,
      timer.id,
      armTimer(timer, { context: buildContext(checkpoint, environment.observed), event: NO_EVENT }, environment.now),
    );
  }
  const { observed, now, deleting } = environment;
  return withPermitRequests(chart, { ...checkpoint, timers }, { resource: observed.resource, now, deleting });
}

/** Gives a schedule its next occurrence as a deadline, unless it has one from the same cron text and time zone. */
function armSchedule(
  timers: MachineState["timers"],
  { id, name, schedule }: Timer,
  environment: StepEnvironment,
): void {
  const { observed, now, deleting } = environment;
  if (timers[id]?.fired) return;
  try {
    const found = schedule?.find(observed.resource);
    const cron = found && formatSchedule(found);
    if (cron === timers[id]?.cron) return;
    const at = found ? findNextOccurrence(found, now) : Infinity;
    setTimer(timers, id, at === Infinity ? undefined : { at: new Date(at).toISOString(), delay: at - now, cron });
  } catch (error) {
    if (!deleting) throw new Stall("InvalidSpec", `The schedule ${name} cannot be used: ${messageOf(error)}.`, error);
    delete timers[id];
  }
}

/** A timer whose deadline has passed, in the machine at `path`. */
export interface DueTimer {
  path: MachinePath;
  chart: Chart;
  id: string;
  record: TimerRecord;
}

/**
 * Lists the timers that are due, by deadline and then, as in XState, in the order in which their machine armed them.
 * Where that leaves a tie, a parent comes before its children, and those come in the order of their ids.
 */
export function listDueTimers(rootChart: Chart, root: MachineState, now: number): DueTimer[] {
  return listMachines(rootChart, root)
    .flatMap(({ path, chart, machine }) =>
      Object.entries(machine.timers)
        .filter(([, { at, fired }]) => !fired && Date.parse(at) <= now)
        .map(([id, record]) => ({ path, chart, id, record })),
    )
    .sort(({ record: a }, { record: b }) => Date.parse(a.at) - Date.parse(b.at) || (a.order ?? 0) - (b.order ?? 0));
}

/** Sets a timer, ordered after all others with the same deadline. With no `record`, it removes the timer. */
function setTimer(timers: MachineState["timers"], id: string, record: TimerRecord | undefined): void {
  delete timers[id];
  if (!record) return;
  const taken = Object.values(timers).flatMap(({ at, order = 0 }) => (at === record.at ? order : []));
  timers[id] = taken.length > 0 ? { ...record, order: Math.max(...taken) + 1 } : record;
}

function armTimer({ delay, name }: Timer, contextAndEvent: ContextAndEvent, now: number): TimerRecord | undefined {
  const milliseconds = typeof delay === "function" ? delay(contextAndEvent) : delay;
  if (milliseconds === Infinity) return undefined;
  const at = computeDeadline(now, milliseconds, name);
  return { at, delay: Date.parse(at) - now };
}

function computeDeadline(now: number, delay: unknown, name: string): string {
  const at = new Date(typeof delay === "number" ? now + Math.max(0, Math.ceil(delay)) : Number.NaN);
  if (Number.isNaN(at.getTime())) {
    throw new Error(`the delay of "${name}" is ${String(delay)}. Give a number of milliseconds, or Infinity for never`);
  }
  return at.toISOString();
}

/**
 * Makes up a key for a delayed `raise` that has no id. It has its own prefix, so that no id can cancel or replace it.
 */
function findUnusedId(type: string, timers: MachineState["timers"]): string {
  let id = `event:${type}`;
  for (let count = 2; id in timers; count++) id = `event:${type}#${count}`;
  return id;
}

function toStorable(value: object, place: string): JsonObject {
  try {
    return toJson(value, place) as JsonObject;
  } catch (error) {
    throw new Stall(
      "InvalidContext",
      `The ${place} cannot be stored as JSON: ${messageOf(error)}. Use only plain objects, arrays, strings, finite numbers, booleans and null.`,
    );
  }
}
