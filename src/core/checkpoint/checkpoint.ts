import type { AnyEventObject, StateValue } from "xstate";
import { z } from "zod";
import { describeIssues } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import type { PermitRequest } from "../../resource/permit.ts";
import type { JsonObject } from "./json.ts";

/** The version of the layout of `status.machine`. It is independent of a machine's own version. */
export const FORMAT = 1;
/** The format of a checkpoint that has child machines. A kubactor that knows only format 1 would drop them. */
const FORMAT_WITH_CHILDREN = 2;

/** What a checkpoint records about the current run of one task. */
export interface TaskRecord {
  runId: string;
  /**
   * Set on a `resume: "fail"` task that no process has begun, because its actor was paused or stopping, or lacked a
   * permit.
   */
  unstarted?: true;
  /** The task has finished, and the machine stayed in its state. */
  done?: true;
  /** The message of the task's last failure. `failedAt` is when that was recorded. */
  error?: string;
  failedAt?: string;
  /** The failure is not retried. */
  terminal?: true;
  /** What a task from `Resource.child` or `Resource.permit` is waiting for, as a sentence. */
  waiting?: string;
  /** For `Resource.permit`: what is asked for. Once the task is `done`, the permit is held. */
  permit?: PermitRequest;
}

/** What a checkpoint records about one `after`, or one delayed `raise` or `sendTo`. `at` is its deadline. */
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
  /** Who gets the event, if not the machine itself: a child machine's id, or `#_parent`. */
  to?: string;
  /** For `Resource.schedule`: the schedule that gave the deadline. An edit of it gives a new one. */
  cron?: string;
  /** The timer has fired, and the machine stayed in its state. */
  fired?: true;
}

export interface CommandOutcome {
  id: string;
  type: string;
  at: string;
  outcome: "accepted" | "refused";
  reason?: string;
  /** The sender's user name, if the command gave one. */
  by?: string;
}

export interface HistoryEntry {
  at: string;
  event: string;
  from?: string;
  to: string;
  /** Who sent the command: a user name, or another resource. */
  by?: string;
  /** Present if the event was a command. */
  outcome?: CommandOutcome["outcome"];
}

/** A transition, or a command that caused none. */
export interface TimelineEntry extends HistoryEntry {
  /** The command caused no transition, so `from` and `to` are both the state that decided it. */
  stayed?: true;
  /** Why the command was refused. */
  reason?: string;
  /** Steps before this one are missing. */
  afterGap?: true;
}

/** The entries of the timeline that are not in `history`, in a compact form. */
export interface PackedHistory {
  names: string[];
  steps: string;
}

/** The state of one machine, and of the child machines below it. */
export interface MachineState {
  state: StateValue;
  context: JsonObject;
  /** For each history state's path, the paths that it remembers. */
  historyStates: Record<string, string[]>;
  tasks: Record<string, TaskRecord>;
  timers: Record<string, TimerRecord>;
  /** By id. Absent if there are none. */
  children?: Record<string, ChildCheckpoint> | undefined;
}

export interface ChildCheckpoint extends MachineState {
  /** The machine's name among its parent's `actors`. */
  src: string;
  version: number;
  /** It comes from `spawnChild`, and so outlives the state that started it. */
  spawned?: true;
  /** It has finished, failed or been stopped. */
  done?: true;
}

/** Everything that another process needs to continue a machine. A checkpoint is never mutated. */
export interface Checkpoint extends MachineState {
  /** The fingerprint of the resource when the machine last took a change. By default that is its generation. */
  observed?: string;
  /** For a custom fingerprint of a kind with several versions: the version, such as `v1`, that `observed` is valid in. */
  observedIn?: string;
  /** Present while some parallel regions have taken a change, and others have yet to. */
  partlyObserved?: { fingerprint: string; regions: string[] } | undefined;
  lastCommand?: CommandOutcome;
  /** The last few transitions. */
  history: HistoryEntry[];
  /** Earlier transitions, and the commands that caused none. */
  packedHistory?: PackedHistory | undefined;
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
const outcome = z.enum(["accepted", "refused"]);

const machineShape = {
  version: z.int().min(1),
  state: z.custom<StateValue>((value) => typeof value === "string" || isRecord(value), "not a state value"),
  context: z.custom<JsonObject>(isRecord, "not an object").default({}),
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
        waiting: optionalText,
        permit: z
          .object({
            name: z.string(),
            key: optionalText,
            rank: z.number().optional(),
            window: z.object({ cron: z.string(), duration: z.string(), timeZone: optionalText }).optional(),
            since: time,
          })
          .optional(),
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
        to: optionalText,
        cron: optionalText,
        fired: flag,
      }),
    )
    .default({}),
  children: z.lazy((): z.ZodType<Record<string, ChildCheckpoint>> => z.record(z.string(), childSchema)).optional(),
};

const childSchema: z.ZodType<ChildCheckpoint> = z.object({
  ...machineShape,
  src: z.string(),
  spawned: flag,
  done: flag,
});

const storedSchema = z.object({
  format: z.literal([FORMAT, FORMAT_WITH_CHILDREN]),
  ...machineShape,
  uid: optionalText,
  writeId: optionalText,
  observed: optionalText,
  observedIn: optionalText,
  partlyObserved: z.object({ fingerprint: z.string(), regions: z.array(z.string()) }).optional(),
  lastCommand: z
    .object({
      id: z.string(),
      type: z.string(),
      at: time,
      outcome,
      reason: optionalText,
      by: optionalText,
    })
    .optional(),
  history: z
    .array(
      z.object({
        at: time,
        event: z.string(),
        from: optionalText,
        to: z.string(),
        by: optionalText,
        outcome: outcome.optional(),
      }),
    )
    .default([]),
  // No machine depends on it, so a damaged one does not make the checkpoint unreadable.
  packedHistory: z
    .object({ names: z.array(z.string()), steps: z.string() })
    .optional()
    .catch(undefined),
});

/** Checks the shape of `status.machine`, but not whether it fits a chart. It throws an error that gives the reason. */
export function parseCheckpoint(stored: unknown): StoredCheckpoint {
  if (isRecord(stored) && typeof stored.format === "number" && stored.format > FORMAT_WITH_CHILDREN) {
    throw new Error(`it has format ${stored.format}, from a newer kubactor`);
  }
  const parsed = storedSchema.safeParse(stored);
  if (!parsed.success) throw new Error(describeIssues("status.machine", parsed.error));
  return parsed.data;
}

/** What goes into `status.machine`: the checkpoint without its empty members. */
export function toStored(
  checkpoint: Checkpoint,
  stamp: { version: number; uid: string; writeId: string },
): Record<string, unknown> {
  return { format: checkpoint.children ? FORMAT_WITH_CHILDREN : FORMAT, ...stamp, ...withoutEmptyMembers(checkpoint) };
}

function withoutEmptyMembers({ state, children, ...members }: MachineState): Record<string, unknown> {
  const filled: [string, unknown][] = Object.entries(members).filter(
    ([, member]) => member !== undefined && (typeof member !== "object" || Object.keys(member).length > 0),
  );
  if (children) {
    const stored = Object.entries(children).map(([id, child]) => [id, withoutEmptyMembers(child)]);
    filled.push(["children", Object.fromEntries(stored)]);
  }
  return { state, ...Object.fromEntries(filled) };
}
