import type { AnyEventObject, StateValue } from "xstate";
import { z } from "zod";
import { describeIssues } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import type { JsonObject } from "./json.ts";

/** The version of the layout of `status.machine`. It is independent of a machine's own version. */
export const FORMAT = 1;

/** What a checkpoint records about the current run of one task. */
export interface TaskRecord {
  runId: string;
  /**
   * Set on a `resume: "fail"` task whose state was stored by a paused or stopping actor, so no process has begun it.
   */
  unstarted?: true;
  /** The task has finished, and the machine stayed in its state. */
  done?: true;
  /** The message of the task's last failure. `failedAt` is when that was recorded. */
  error?: string;
  failedAt?: string;
  /** The failure is not retried. */
  terminal?: true;
}

/** What a checkpoint records about one `after` or delayed `raise`. `at` is its deadline. */
export interface TimerRecord {
  at: string;
  /** For an `after`, the milliseconds that it was set for. If the timer repeats, this is its period. */
  delay?: number;
  /**
   * The timer's position among those with the same deadline, omitted for the first. It is needed because the API server
   * does not keep the order of keys.
   */
  order?: number;
  /** The event of a delayed `raise`. The event of an `after` is found in the chart. */
  event?: AnyEventObject;
  /** The timer has fired, and the machine stayed in its state. */
  fired?: true;
}

export interface CommandOutcome {
  id: string;
  type: string;
  at: string;
  outcome: "accepted" | "refused";
  reason?: string;
}

export interface HistoryEntry {
  at: string;
  event: string;
  from?: string;
  to: string;
}

/** Everything that another process needs to continue a machine. A checkpoint is never mutated. */
export interface Checkpoint {
  state: StateValue;
  context: JsonObject;
  /** The fingerprint of the resource when the machine last took a change. By default that is its generation. */
  observed?: string;
  /** For each history state's path, the paths that it remembers. */
  historyStates: Record<string, string[]>;
  tasks: Record<string, TaskRecord>;
  timers: Record<string, TimerRecord>;
  lastCommand?: CommandOutcome;
  history: HistoryEntry[];
}

/** `status.machine`, with its empty members filled in. */
export interface StoredCheckpoint extends Checkpoint {
  format: number;
  version: number;
  uid?: string;
  writeId?: string;
}

const time = z.string().refine((text) => !Number.isNaN(Date.parse(text)), "not a time");
const flag = z.literal(true).optional();
const optionalText = z.string().optional();

const storedSchema = z.object({
  format: z.literal(FORMAT),
  version: z.int().min(1),
  uid: optionalText,
  writeId: optionalText,
  state: z.custom<StateValue>((value) => typeof value === "string" || isRecord(value), "not a state value"),
  context: z.custom<JsonObject>(isRecord, "not an object").default({}),
  observed: optionalText,
  historyStates: z.record(z.string(), z.array(z.string())).default({}),
  tasks: z
    .record(
      z.string(),
      z.object({
        runId: z.string(),
        unstarted: flag,
        done: flag,
        error: optionalText,
        failedAt: time.optional(),
        terminal: flag,
      }),
    )
    .default({}),
  timers: z
    .record(
      z.string(),
      z.object({
        at: time,
        delay: z.number().optional(),
        order: z.int().optional(),
        event: z.looseObject({ type: z.string() }).optional(),
        fired: flag,
      }),
    )
    .default({}),
  lastCommand: z
    .object({
      id: z.string(),
      type: z.string(),
      at: time,
      outcome: z.enum(["accepted", "refused"]),
      reason: optionalText,
    })
    .optional(),
  history: z.array(z.object({ at: time, event: z.string(), from: optionalText, to: z.string() })).default([]),
});

/** Checks the shape of `status.machine`, but not whether it fits a chart. It throws an error that gives the reason. */
export function parseCheckpoint(stored: unknown): StoredCheckpoint {
  if (isRecord(stored) && typeof stored.format === "number" && stored.format > FORMAT) {
    throw new Error(`it has format ${stored.format}, from a newer kubactor`);
  }
  const parsed = storedSchema.safeParse(stored);
  if (!parsed.success) throw new Error(describeIssues("status.machine", parsed.error));
  return parsed.data;
}

/** What goes into `status.machine`: the checkpoint without its empty members. */
export function toStored(
  { state, ...members }: Checkpoint,
  stamp: { version: number; uid: string; writeId: string },
): Record<string, unknown> {
  const filled = Object.entries(members).filter(
    ([, member]) => member !== undefined && (typeof member !== "object" || Object.keys(member).length > 0),
  );
  return { format: FORMAT, ...stamp, state, ...Object.fromEntries(filled) };
}
