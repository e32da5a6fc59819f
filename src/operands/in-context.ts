import { isTerminal, messageOf, TerminalError } from "../resource/errors.ts";

/** Puts `where` before the message of whatever the action throws. A terminal failure stays one. */
export async function inContext<T>(where: string | undefined, action: () => T | Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (cause) {
    if (where === undefined) throw cause;
    // Status lists the failures of several operands one after the other.
    const message = `${where}: ${messageOf(cause).replace(/(?<![.!?…])$/, ".")}`;
    const error = isTerminal(cause) ? new TerminalError(message, { cause }) : new Error(message, { cause });
    if (cause instanceof Error) error.stack = cause.stack;
    throw error;
  }
}
