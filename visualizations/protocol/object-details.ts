import type {
  CommandOutcome,
  TaskRecord,
  TimelineEntry as RecordedEntry,
} from "../../src/core/checkpoint/checkpoint.ts";
import type { Countdown } from "../../src/analysis/describe/countdown.ts";
import type { Explanation } from "../../src/analysis/describe/explain.ts";
import type { MessageSummary } from "../../src/analysis/describe/messages.ts";

export interface TimelineEntry extends RecordedEntry {
  /** The transition is in no stored checkpoint: its write was deferred, or the checkpoint is kept in memory. */
  unstored?: boolean | undefined;
}

/** The child machines of one object that have the same chart, and are in the same state. */
export interface ChildMachineGroup {
  /** The first few ids, as text. */
  ids: string;
  count: number;
  /** The names among `actors` that lead to their chart. */
  names: readonly string[];
  leaves: string[];
  ended: boolean;
}

/** One object and its machine. */
export interface ObjectDetails extends Explanation {
  name: string;
  namespace: string | undefined;
  uid: string;
  generation: number | undefined;
  labels: Record<string, string>;
  leaves: string[];
  since: number;
  message: string | undefined;
  /** The tasks and timers of all its machines. */
  tasks: (TaskRecord & { id: string })[];
  timers: Countdown[];
  machines: ChildMachineGroup[];
  mailbox: MessageSummary[];
  lastCommand: CommandOutcome | undefined;
  timeline: TimelineEntry[];
  conditions: Record<string, unknown>[];
  context: unknown;
  /** The object's status without the checkpoint and the conditions. */
  status: unknown;
  spec: unknown;
}
