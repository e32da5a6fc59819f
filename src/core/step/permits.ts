import { messageOf } from "../../resource/errors.ts";
import { checkWindow } from "../../resource/formats/cron.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { PermitOptions, PermitRequest } from "../../resource/permit.ts";
import type { Chart, Task } from "../chart/chart.ts";
import { isWithin } from "../chart/state-nodes.ts";
import type { MachineState } from "../checkpoint/checkpoint.ts";
import { findRunningMachine, listMachines, type RecordedRun, type RunningMachine } from "../checkpoint/machine-tree.ts";
import { Stall } from "./stall.ts";

const LONGEST_KEY = 253;

export function findPermitOptions({ work }: Task): PermitOptions | undefined {
  return work.type === "promise" ? work.permit : undefined;
}

type PlacedTask = Pick<RecordedRun, "path" | "task">;

/** Whether a task lies in the state that invokes a permit, or in a child machine that is invoked there. */
export function isBeneathPermit(rootChart: Chart, root: MachineState, run: PlacedTask, permit: PlacedTask): boolean {
  if (!permit.path.every((id, index) => run.path[index] === id)) return false;
  const childId = run.path[permit.path.length];
  if (childId === undefined) return mustFollow(run.task, permit.task);
  // A spawned machine belongs to no state.
  const { invokedMachines = [] } = findRunningMachine(rootChart, root, permit.path)?.chart ?? {};
  return invokedMachines.some(({ id, node }) => id === childId && isWithin(node, permit.task.node));
}

/** Returns a test of whether a task lies beneath a permit that has not been granted, or undefined if all have been. */
export function findPermitGate(chart: Chart, root: MachineState): ((run: PlacedTask) => boolean) | undefined {
  if (chart.permits.length === 0 && !root.children) return undefined;
  const awaited = listMachines(chart, root).flatMap(({ path, chart: { permits }, machine }) =>
    permits.filter((task) => isAwaited(machine, task)).map((task) => ({ path, task })),
  );
  return awaited.length > 0 ? (run) => awaited.some((permit) => isBeneathPermit(chart, root, run, permit)) : undefined;
}

/**
 * Takes back the requests that a child machine has made while a permit of a machine above it is not granted. Otherwise
 * one object could hold the inner permit and wait for the outer, and another the reverse.
 */
export function withdrawRequests(
  { chart, machine }: RunningMachine,
  isBehindPermit: (task: Task) => boolean,
): Pick<MachineState, "tasks"> | undefined {
  const early = chart.permits.flatMap((task) => {
    const record = machine.tasks[task.id];
    return record?.permit && !record.done && isBehindPermit(task) ? [[task.id, { runId: record.runId }] as const] : [];
  });
  return early.length > 0 ? { tasks: { ...machine.tasks, ...Object.fromEntries(early) } } : undefined;
}

/**
 * Whether a task must wait for a permit of the same machine. The permits of one state are asked for in the order of
 * their names. If they were asked for together, two objects could each get one and wait for the other.
 */
export function mustFollow(task: Task, permit: Task): boolean {
  const own = findPermitOptions(task);
  if (!own || task.node !== permit.node) return isWithin(task.node, permit.node);
  const { name } = findPermitOptions(permit) as PermitOptions;
  return name === own.name ? permit.id < task.id : name < own.name;
}

function isAwaited({ tasks }: MachineState, { id }: Task): boolean {
  return tasks[id] !== undefined && !tasks[id].done;
}

/**
 * Records the request of each permit that the machine waits for, as the resource has it now. The request of a granted
 * permit stays as it was. One inside the state of another is not asked for until that other has been granted.
 */
export function withPermitRequests<T extends MachineState>(
  chart: Chart,
  machine: T,
  { resource, now, deleting }: { resource: KubeObject; now: number; deleting: boolean | undefined },
): T {
  if (chart.permits.length === 0) return machine;
  const tasks = { ...machine.tasks };
  for (const task of chart.permits) {
    const record = tasks[task.id];
    const options = findPermitOptions(task) as PermitOptions;
    // If the chart has renamed a permit, its holders queue for the new one.
    if (!record || (record.done && record.permit?.name === options.name)) continue;
    if (chart.permits.some((other) => isAwaited(machine, other) && mustFollow(task, other))) continue;
    const since = record.permit?.since ?? new Date(now).toISOString();
    try {
      tasks[task.id] = { ...record, permit: { name: options.name, since, ...readRequest(options, resource, now) } };
    } catch (error) {
      // A deletion must be able to finish whatever the spec holds.
      if (!deleting) {
        throw new Stall("InvalidSpec", `The permit ${options.name} cannot be asked for: ${messageOf(error)}.`, error);
      }
      tasks[task.id] = { ...record, permit: record.permit ?? { name: options.name, since } };
    }
  }
  return { ...machine, tasks };
}

function readRequest(options: PermitOptions, resource: KubeObject, now: number): Partial<PermitRequest> {
  const request: Partial<PermitRequest> = {};
  const [key, rank, window] = [options.key?.(resource), options.rank?.(resource), options.window?.(resource)];
  if (key !== undefined && (typeof key !== "string" || key.length > LONGEST_KEY)) {
    throw new Error(`its key must be a text of up to ${LONGEST_KEY} characters`);
  }
  if (rank !== undefined && !Number.isFinite(rank)) throw new Error(`its rank must be a number, not ${String(rank)}`);
  if (key !== undefined) request.key = key.toWellFormed();
  if (rank) request.rank = rank;
  if (window) {
    checkWindow(window, now);
    const { cron, duration, timeZone } = window;
    request.window = timeZone ? { cron, duration, timeZone } : { cron, duration };
  }
  return request;
}
