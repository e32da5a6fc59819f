import type { Unreached } from "./coverage.ts";
import { COUNTED_ID } from "./harness/determinism.ts";
import { rewriteMessage } from "./harness/trace/recorder.ts";

/** What was never reached must not bury the failures, so their error shows only this many lines of it. */
const SHOWN_LINES = 12;

/** Reduces an error's message to what two runs with the same cause share: its first line, with no numbers or ids. */
export function toSignature(message: string): string {
  return (message.split("\n")[0] as string).replace(COUNTED_ID, "#").replace(/\d+(\.\d+)?/g, "#");
}

/**
 * Makes one error of the distinct failures of `explore` or `fuzz`, followed by what the runs never reached. A single
 * failure stays the same error, so that a test runner still shows its own diff and line.
 */
export function joinFailures(failures: readonly Error[], unreached: Unreached | undefined): Error {
  const ending =
    unreached && unreached.states.length + unreached.transitions.length > 0 ? [shortenLines(unreached.text)] : [];
  const [first] = failures;
  if (first && failures.length === 1) return rewriteMessage(first, (message) => [message, ...ending].join("\n\n"));
  const parts = failures.map(({ message }, index) => `--- Failure ${index + 1} of ${failures.length} ---\n${message}`);
  // Test runners would print each member of an AggregateError again, or only those.
  return new Error([`There are ${failures.length} distinct failures.`, ...parts, ...ending].join("\n\n"));
}

function shortenLines(text: string): string {
  const lines = text.split("\n");
  const more = lines.length - SHOWN_LINES;
  return more > 1 ? [...lines.slice(0, SHOWN_LINES), `  and ${more} more lines`].join("\n") : text;
}
