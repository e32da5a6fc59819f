import { messageOf } from "../../resource/errors.ts";

const STALL_REASONS = ["InvalidSpec", "TooLarge", "UnreadableCheckpoint", "InvalidContext", "MachineError"] as const;

export type StallReason = (typeof STALL_REASONS)[number];

/** Whether the reason of a `Stalled` condition is one of the runtime's, and not one of a state or a task. */
export function isStallReason(reason: string | undefined): boolean {
  return STALL_REASONS.some((known) => known === reason);
}

/** An error that stops an actor. The actor starts no task and fires no timer until the cause is gone. */
export class Stall extends Error {
  readonly reason: StallReason;

  constructor(reason: StallReason, message: string, cause?: unknown) {
    super(message, { cause });
    this.reason = reason;
  }
}

/** Turns what the author's code threw into a stall. `during` completes "The machine failed …". */
export function asStall(error: unknown, during: string): Stall {
  if (error instanceof Stall) return error;
  return new Stall("MachineError", `The machine failed ${during}: ${messageOf(error)}`, error);
}

/** Runs `action`, and returns the stall that it throws, if any. Any other error is thrown on. */
export function catchStall(action: () => void): Stall | undefined {
  try {
    action();
    return undefined;
  } catch (error) {
    if (error instanceof Stall) return error;
    throw error;
  }
}
