import type { Message } from "../../resource/mailbox.ts";
import type { StepEnvironment } from "./advance.ts";
import type { VersionedFingerprint } from "./fingerprint.ts";
import type { Stall } from "./stall.ts";

/** What a step reacts to. Like the input of any reconcile, it says how things are now, not what has happened. */
export interface Observation extends StepEnvironment {
  /** If this differs from the one in the checkpoint, `resource.changed` is offered. */
  fingerprint: string;
  /** Present if the kind has several versions, and the fingerprint is the controller's own. */
  versionedFingerprint?: VersionedFingerprint | undefined;
  /** The object is being deleted, or is to be cleaned up as if it were. */
  deleting: boolean;
  /** Why the spec cannot be used. */
  invalid?: Stall | undefined;
  /** Why the latest edit cannot be used, if the machine continues without it. Commands are refused meanwhile. */
  refusedEdit?: Stall | undefined;
  /** The waiting command, as it was written and not yet validated. */
  command?: unknown;
  /** The commands from other resources that wait in the mailbox, oldest first. */
  messages?: readonly Message[] | undefined;
  /** Why every such command is refused, if the controller cannot decide one exactly once. */
  messageRefusal?: string | undefined;
  /** A dependent has changed since the last step. */
  dependentsChanged?: boolean;
  /** The fingerprint that the machine had last taken when a task read the resource at a different one. */
  fingerprintBeforeUntakenRead?: string | undefined;
  /**
   * While this is set, the machine gets only the reports of running tasks. A pause refuses commands, and a shutdown
   * leaves them for the next process.
   */
  suspended?: "paused" | "stopping" | undefined;
}
