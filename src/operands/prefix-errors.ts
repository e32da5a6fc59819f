import { isTerminal, messageOf, TerminalError } from "../resource/errors.ts";

/**
 * Runs the action, and puts `where` before the message of any error that it throws. A terminal error stays terminal.
 */
export async function prefixErrors<T>(where: string | undefined, action: () => T | Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (cause) {
    if (where === undefined) throw cause;
    // Status lists the failures of several operands one after the other, so each must end with a full stop.
    const message = `${where}: ${messageOf(cause).replace(/(?<![.!?…])$/, ".")}`;
    const error = isTerminal(cause) ? new TerminalError(message, { cause }) : new Error(message, { cause });
    if (cause instanceof Error) error.stack = cause.stack;
    throw error;
  }
}
