import type { AnyEventObject } from "xstate";
import { isTerminal, messageOf } from "../../resource/errors.ts";
import { failsOnResume, type Task } from "../chart/chart.ts";
import type { Checkpoint, TaskRecord } from "../checkpoint/checkpoint.ts";
import { findMachine, type MachinePath } from "../checkpoint/machine-tree.ts";
import type { CheckpointDraft } from "./checkpoint-draft.ts";

/** What one run of a task reports to its machine. */
export type TaskOutcome =
  | { type: "done"; output: unknown }
  /** `inChart` marks a mistake in the chart itself, which is not given to `onError`, so that it cannot be hidden. */
  | { type: "failed"; error: unknown; inChart?: true }
  /** The task is still running and is not failing: it returned `again`, it is `waiting` for a child, or a restarted callback has kept running. */
  | { type: "alive"; waiting?: string | undefined }
  | { type: "event"; event: AnyEventObject }
  | { type: "snapshot"; value: unknown };

/** With a `path`, the task is that of a child machine. */
export type TaskReport = TaskOutcome & { task: Task; runId: string; path?: MachinePath };

/** The stored message of a task that keeps failing changes at most this often, to limit status writes. */
const MESSAGE_INTERVAL = 60_000;

/** Whether the report comes from a run that the checkpoint still waits for. */
export function isAwaited({ task, runId, path }: TaskReport, checkpoint: Checkpoint): boolean {
  const record = findMachine(checkpoint, path)?.tasks[task.id];
  return record?.runId === runId && !record.done;
}

/**
 * Applies an awaited report. Returns whether the machine got an event. If it did not, only the task's record changed.
 */
export function deliverReport(
  draft: CheckpointDraft,
  report: TaskReport,
  stored: Checkpoint | undefined,
  now: number,
): boolean {
  const { task, runId, path } = report;
  const { actorId, events, name } = task;
  const tasks = findMachine(draft.checkpoint, path)?.tasks;
  const { permit } = tasks?.[task.id] ?? {};
  const recorded = (record: Omit<TaskRecord, "runId">): Partial<Checkpoint> => ({
    tasks: { ...tasks, [task.id]: { runId, ...(permit && { permit }), ...record } },
  });

  switch (report.type) {
    case "done":
      draft.send({ type: events.done, output: report.output, actorId }, `${name}.done`, {
        path,
        changes: recorded({ done: true }),
      });
      return true;
    case "event":
      draft.send(report.event, report.event.type, { path });
      return true;
    case "snapshot":
      draft.send({ type: events.snapshot, snapshot: { status: "active", context: report.value } }, `${name}.snapshot`, {
        path,
      });
      return true;
    case "alive":
      draft.amend(recorded(report.waiting === undefined ? {} : { waiting: report.waiting }), path);
      return false;
    case "failed": {
      const event = { type: events.error, error: report.error, actorId };
      if (!report.inChart && draft.findTakers(event, `${name}.error`, path).length > 0) {
        draft.send(event, `${name}.error`, { path, changes: recorded({ done: true }) });
        return true;
      }
      // The stored message is not reused once a change has been taken: it would be about the old spec, and a write is
      // needed anyway.
      const last = [draft.checkpoint, stored?.observed === draft.checkpoint.observed ? stored : undefined]
        .map((checkpoint) => findMachine(checkpoint, path)?.tasks[task.id])
        .find((record) => record?.error !== undefined);
      draft.amend(recorded(recordFailure(report.error, task, last, now)), path);
      return false;
    }
  }
}

function recordFailure(
  thrown: unknown,
  task: Task,
  last: TaskRecord | undefined,
  now: number,
): Omit<TaskRecord, "runId"> {
  const error = messageOf(thrown);
  const failedAt = last?.error === error ? last.failedAt : new Date(now).toISOString();
  // No later attempt will correct a terminal message, so it is never held back.
  if (isTerminal(thrown) || failsOnResume(task)) return { error, failedAt, terminal: true };
  // The difference may be negative, because the wall clock can step back.
  const recent = last && !last.terminal && Math.abs(now - Date.parse(last.failedAt ?? "")) < MESSAGE_INTERVAL;
  return recent ? { error: last.error, failedAt: last.failedAt } : { error, failedAt };
}
