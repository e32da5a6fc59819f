import { messageOf } from "../../resource/errors.ts";
import { checkWindow } from "../../resource/formats/cron.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { PermitOptions, PermitRequest } from "../../resource/permit.ts";
import type { Chart, Task } from "../chart/chart.ts";
import { isWithin } from "../chart/state-nodes.ts";
import type { MachineState } from "../checkpoint/checkpoint.ts";
import { Stall } from "./stall.ts";

const LONGEST_KEY = 253;

export function findPermitOptions({ work }: Task): PermitOptions | undefined {
  return work.type === "promise" ? work.permit : undefined;
}

/** Whether a task of this machine must wait for a permit that the machine has not been granted. */
export function isBehindPermit(chart: Chart, machine: MachineState, task: Task): boolean {
  return chart.permits.some((permit) => {
    const record = machine.tasks[permit.id];
    // Two permits of one state are asked for together.
    const isBeside = findPermitOptions(task) !== undefined && task.node === permit.node;
    return record !== undefined && !record.done && !isBeside && isWithin(task.node, permit.node);
  });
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
    if (!record || (record.done && record.permit) || isBehindPermit(chart, machine, task)) continue;
    const options = findPermitOptions(task) as PermitOptions;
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
