import { isDeepStrictEqual } from "node:util";
import { activeNodes, type Chart } from "../chart/chart.ts";
import type { Checkpoint, TaskRecord } from "../checkpoint/checkpoint.ts";
import { isIdempotent, isLeaf } from "../chart/state-nodes.ts";

// A lap is the stretch between two checkpoints during which only tasks of `idempotent` states run.
// `settled` is the checkpoint from before it, and `current` is where the machine has got to in memory.

/** Whether an `idempotent` state has a task under way that the settled checkpoint does not know of. */
export function isWriteDeferred(chart: Chart, settled: Checkpoint | undefined, current: Checkpoint): boolean {
  return Object.entries(current.tasks).some(([id, { runId, done }]) => {
    const task = chart.tasks.get(id);
    return task?.idempotent && task.work.type === "promise" && !done && settled?.tasks[id]?.runId !== runId;
  });
}

/** Whether something has happened that the `idempotent` tag does not cover, and that must be stored without waiting. */
export function mustWriteNow(chart: Chart, settled: Checkpoint | undefined, current: Checkpoint): boolean {
  const before = settled ? activeNodes(chart, settled.state) : [];
  const entered = activeNodes(chart, current.state).filter((node) => !before.includes(node));
  if (entered.some((node) => isLeaf(node) && !isIdempotent(node))) return true;
  return [...chart.tasks.values()].some(({ id, idempotent, work }) => {
    const [was, is] = [settled?.tasks[id], current.tasks[id]];
    if (idempotent) return false;
    return work.type === "promise" ? !isDeepStrictEqual(was, is) : is !== undefined && was === undefined;
  });
}

/**
 * If `current` says nothing that `settled` does not, returns the checkpoint to carry on from without a write.
 * After a lap that keeps the deadlines of the timers that it has not `fired`, even those that have passed meanwhile,
 * or frequent laps would put a periodic timer off for ever.
 */
export function reuseIfUnchanged(
  chart: Chart,
  settled: Checkpoint,
  current: Checkpoint,
  lap: { fired: readonly string[] } | undefined,
): Checkpoint | undefined {
  const members = ["state", "context", "observed", "historyStates", "lastCommand"] as const;
  if (!members.every((member) => isDeepStrictEqual(settled[member], current[member]))) return undefined;
  if (!lap) {
    const same = isDeepStrictEqual(settled.tasks, current.tasks) && isDeepStrictEqual(settled.timers, current.timers);
    return same ? settled : undefined;
  }

  const tasks = merge(settled.tasks, current.tasks, (was, is, id) => {
    const task = chart.tasks.get(id);
    if (!isDeepStrictEqual(outcomeOf(was), outcomeOf(is))) return undefined;
    if (task?.work.type !== "promise") return was;
    return task.idempotent || was.runId === is.runId ? is : undefined;
  });
  const timers = merge(settled.timers, current.timers, (was, is, id) => {
    if (was.fired !== is.fired || !isDeepStrictEqual(was.event, is.event)) return undefined;
    return !lap.fired.includes(id) && Date.parse(was.at) <= Date.parse(is.at) ? was : is;
  });
  return tasks && timers && { ...settled, tasks, timers };
}

function outcomeOf({ done, error, terminal }: TaskRecord): unknown {
  return [done, error, terminal];
}

/** Picks one record for each id. Undefined if the ids differ, or if `pick` finds a pair that does. */
function merge<T>(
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
