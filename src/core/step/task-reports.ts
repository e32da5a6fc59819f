import type { AnyEventObject } from "xstate";
import { isTerminal, messageOf } from "../../resource/errors.ts";
import { failsOnResume, type Task } from "../chart/chart.ts";
import type { Checkpoint, TaskRecord } from "../checkpoint/checkpoint.ts";
import type { CheckpointDraft } from "./checkpoint-draft.ts";

/** What a run has to tell its machine. */
export type TaskOutcome =
  | { type: "done"; output: unknown }
  /** With `inChart` the fault is the machine's own, which no `onError` should hide. */
  | { type: "failed"; error: unknown; inChart?: true }
  /** It is still at work and not failing: a task asked to be run again, or a restarted callback has held up. */
  | { type: "alive" }
  | { type: "event"; event: AnyEventObject }
  | { type: "snapshot"; value: unknown };

export type TaskReport = TaskOutcome & { task: Task; runId: string };

const MESSAGE_INTERVAL = 60_000;

/** Whether the report comes from a run that the checkpoint still waits for. */
export function isAwaited({ task, runId }: TaskReport, checkpoint: Checkpoint): boolean {
  const record = checkpoint.tasks[task.id];
  return record?.runId === runId && !record.done;
}

/** Gives an awaited report to the machine. Returns false if its run carries on with nothing to tell the machine. */
export function deliverReport(
  draft: CheckpointDraft,
  report: TaskReport,
  settled: Checkpoint | undefined,
  now: number,
): boolean {
  const { task, runId } = report;
  const { actorId, events, name } = task;
  const recorded = (record: Omit<TaskRecord, "runId">): Partial<Checkpoint> => ({
    tasks: { ...draft.checkpoint.tasks, [task.id]: { runId, ...record } },
  });

  switch (report.type) {
    case "done":
      draft.send({ type: events.done, output: report.output, actorId }, `${name}.done`, recorded({ done: true }));
      return true;
    case "event":
      draft.send(report.event, report.event.type);
      return true;
    case "snapshot":
      draft.send({ type: events.snapshot, snapshot: { status: "active", context: report.value } }, `${name}.snapshot`);
      return true;
    case "alive":
      draft.amend(recorded({}));
      return false;
    case "failed": {
      const event = { type: events.error, error: report.error, actorId };
      if (!report.inChart && draft.takers(event, `${name}.error`).length > 0) {
        draft.send(event, `${name}.error`, recorded({ done: true }));
        return true;
      }
      // A message about an earlier spec would mislead, and taking a change costs a write anyway.
      const last = [draft.checkpoint, settled?.observed === draft.checkpoint.observed ? settled : undefined]
        .map((checkpoint) => checkpoint?.tasks[task.id])
        .find((record) => record?.error !== undefined);
      draft.amend(recorded(failureOf(report.error, task, last, now)));
      return false;
    }
  }
}

function failureOf(thrown: unknown, task: Task, last: TaskRecord | undefined, now: number): Omit<TaskRecord, "runId"> {
  const error = messageOf(thrown);
  const failedAt = last?.error === error ? last.failedAt : new Date(now).toISOString();
  // No later attempt will correct a terminal message, so it is never held back.
  if (isTerminal(thrown) || failsOnResume(task)) return { error, failedAt, terminal: true };
  // The wall clock may have stepped back since.
  const recent = last && !last.terminal && Math.abs(now - Date.parse(last.failedAt ?? "")) < MESSAGE_INTERVAL;
  return recent ? { error: last.error, failedAt: last.failedAt } : { error, failedAt };
}
