import type { ChildCheckpoint, MachineState, StoredCheckpoint } from "../core/checkpoint/checkpoint.ts";
import type { Message } from "../resource/mailbox.ts";

/** The members of a checkpoint that are not stored while they are empty. */
type Omissible = "context" | "historyStates" | "tasks" | "timers" | "history";

type AsStored<T extends MachineState> = Omit<T, Omissible | "children"> &
  Partial<Pick<T, Omissible & keyof T>> & { children?: Record<string, AsStored<ChildCheckpoint>> };

/**
 * An object as a test reads it, with the status fields that the runtime writes. They are not in a resource's own type,
 * since a controller's `status` function must not return them.
 */
export type StoredObject<T> = T & { status?: { machine?: AsStored<StoredCheckpoint>; mailbox?: Message[] } };
