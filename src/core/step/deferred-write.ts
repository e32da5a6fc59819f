import { isDeepStrictEqual } from "node:util";
import { activeNodes, type Chart } from "../chart/chart.ts";
import type { Checkpoint, ChildCheckpoint, MachineState, TaskRecord } from "../checkpoint/checkpoint.ts";
import {
  findMachine,
  listMachines,
  listRuns,
  type MachinePath,
  qualify,
  ROOT_PATH,
} from "../checkpoint/machine-tree.ts";
import { isIdempotent, isLeaf } from "../chart/state-nodes.ts";

// A checkpoint is normally stored before a task starts. A task in a state tagged `idempotent` is safe to repeat, so
// while only such tasks run, the write is deferred. If the machine then comes back to where it was, nothing is written.
//
// In this file, `stored` is the checkpoint from before the deferral, and `current` is where the machine is in memory.

/** Whether an `idempotent` state is running a task that the stored checkpoint does not record. */
export function isWriteDeferred(chart: Chart, stored: Checkpoint | undefined, current: Checkpoint): boolean {
  return listRuns(chart, current).some(
    ({ path, task: { id, idempotent, work }, record: { runId, done } }) =>
      idempotent && work.type === "promise" && !done && findMachine(stored, path)?.tasks[id]?.runId !== runId,
  );
}

/** Whether something has happened that the `idempotent` tag does not cover, and that must be stored without waiting. */
export function mustWriteNow(chart: Chart, stored: Checkpoint | undefined, current: Checkpoint): boolean {
  const hasLeftIdempotent = listMachines(chart, current).some((running) =>
    hasUncoveredChange(running.chart, findMachine(stored, running.path), running.machine),
  );
  // A child machine that has ended is no longer listed, but the end of its task must be stored like that of any other.
  const endedRuns = stored?.children ? listRuns(chart, stored).filter(({ path }) => !findMachine(current, path)) : [];
  return hasLeftIdempotent || endedRuns.some(({ task }) => !task.idempotent && task.work.type === "promise");
}

function hasUncoveredChange(chart: Chart, stored: MachineState | undefined, current: MachineState): boolean {
  const before = stored ? activeNodes(chart, stored.state) : [];
  const entered = activeNodes(chart, current.state).filter((node) => !before.includes(node));
  if (entered.some((node) => isLeaf(node) && !isIdempotent(node))) return true;
  return [...chart.tasks.values()].some(({ id, idempotent, work }) => {
    const [was, is] = [stored?.tasks[id], current.tasks[id]];
    if (idempotent) return false;
    return work.type === "promise" ? !isDeepStrictEqual(was, is) : is !== undefined && was === undefined;
  });
}

/**
 * If `current` adds nothing to `stored`, returns the checkpoint to continue from without a write.
 *
 * After a deferred write, the timers that have not `fired` keep their earlier deadlines, even if those have passed.
 * Otherwise frequent trips through `idempotent` states would postpone a periodic timer for ever.
 */
export function reuseIfUnchanged(
  chart: Chart,
  stored: Checkpoint,
  current: Checkpoint,
  deferred: { fired: readonly string[] } | undefined,
): Checkpoint | undefined {
  const members = ["observed", "observedIn", "partlyObserved", "lastCommand"] as const;
  if (!members.every((member) => isDeepStrictEqual(stored[member], current[member]))) return undefined;
  return reuseMachine(chart, stored, current, deferred, ROOT_PATH);
}

function reuseMachine<T extends MachineState>(
  chart: Chart,
  stored: T,
  current: T,
  deferred: { fired: readonly string[] } | undefined,
  path: MachinePath,
): T | undefined {
  const own = reuseOwnRecords(chart, stored, current, deferred, path);
  if (!own || !(stored.children ?? current.children)) return own;
  const children = mergeRecords<ChildCheckpoint>(stored.children ?? {}, current.children ?? {}, (was, is, id) => {
    const childChart = chart.childMachines.get(is.src)?.chart;
    if (!childChart || was.src !== is.src || was.done !== is.done || was.spawned !== is.spawned) return undefined;
    return was === is ? was : reuseMachine(childChart, was, is, deferred, [...path, id]);
  });
  return children && (deferred ? { ...own, children } : own);
}

function reuseOwnRecords<T extends MachineState>(
  chart: Chart,
  stored: T,
  current: T,
  deferred: { fired: readonly string[] } | undefined,
  path: MachinePath,
): T | undefined {
  const members = ["state", "context", "historyStates"] as const;
  if (!members.every((member) => isDeepStrictEqual(stored[member], current[member]))) return undefined;
  if (!deferred) {
    const same = isDeepStrictEqual(stored.tasks, current.tasks) && isDeepStrictEqual(stored.timers, current.timers);
    return same ? stored : undefined;
  }

  const tasks = mergeRecords(stored.tasks, current.tasks, (was, is, id) => {
    const task = chart.tasks.get(id);
    if (!isDeepStrictEqual(pickOutcome(was), pickOutcome(is))) return undefined;
    if (task?.work.type !== "promise") return was;
    return task.idempotent || was.runId === is.runId ? is : undefined;
  });
  const timers = mergeRecords(stored.timers, current.timers, (was, is, id) => {
    // A schedule must not fire early after a restart, so its new deadline is always stored.
    if (was.cron !== is.cron || (is.cron !== undefined && deferred.fired.includes(qualify(path, id)))) return undefined;
    if (was.fired !== is.fired || was.to !== is.to || !isDeepStrictEqual(was.event, is.event)) return undefined;
    return !deferred.fired.includes(qualify(path, id)) && Date.parse(was.at) <= Date.parse(is.at) ? was : is;
  });
  return tasks && timers && { ...stored, tasks, timers };
}

function pickOutcome({ done, error, terminal, waiting, permit }: TaskRecord): unknown {
  return [done, error, terminal, waiting, permit];
}

/** Picks one record for each id. Returns undefined if the two sides have different ids, or if `pick` rejects a pair. */
function mergeRecords<T>(
  before: Record<string, T>,
  after: Record<string, T>,
  pick: (was: T, is: T, id: string) => T | undefined,
): Record<string, T> | undefined {
  if (Object.keys(before).length !== Object.keys(after).length) return undefined;
  const picked: Record<string, T> = {};
  for (const [id, is] of Object.entries(after)) {
    const was = before[id];
    const record = was && pick(was, is, id);
    if (!record) return undefined;
    picked[id] = record;
  }
  return picked;
}
