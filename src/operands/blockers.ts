import { shorten } from "../resource/errors.ts";
import type { Part } from "./graph.ts";
import type { Judge } from "./judge.ts";
import { type Context, recordOf, stateOf } from "./records.ts";

const MOST_NAMED = 4;
const LONGEST = 240;

/** The message of the standard conditions: the operands that the others wait for, and why. Stalled ones come first. */
export function describeBlockers(judge: Judge, context: Context): string {
  const isStalled = (part: Part): number => Number(stateOf(context, part) === "Stalled");
  const blocking = judge.graph.parts
    .filter((part) => !["Waiting", "Ready", "Absent"].includes(stateOf(context, part)))
    .sort((a, b) => isStalled(b) - isStalled(a));
  const named = blocking.slice(0, MOST_NAMED).map((part) => describeBlocker(judge, context, part));
  const more = blocking.length - named.length;
  return named.join(" ") + (more > 0 ? ` And ${more} more.` : "");
}

function describeBlocker(judge: Judge, context: Context, part: Part): string {
  return `${shorten(`Operand ${part.name} ${troubleOf(judge, context, part)}`, LONGEST).replace(/\.$/, "")}.`;
}

function troubleOf(judge: Judge, context: Context, part: Part): string {
  switch (stateOf(context, part)) {
    case "Ensuring":
      return "is being ensured";
    case "Checking":
      return "is being checked";
    case "Finishing":
      return "is running its postReady";
    case "Deleting":
      return "is being deleted";
    case "Leaving": {
      const { kind, metadata } = judge.remainsOf(context, part)[0]?.object ?? {};
      const finalizers = metadata?.finalizers?.join(", ");
      return `is being deleted: ${kind} ${metadata?.name} still exists${finalizers ? `, held by ${finalizers}` : ""}`;
    }
    default: {
      const what = recordOf(context, part).overdue ? "has missed its deadline" : "is not ready";
      const why = judge.lackOf(context, part)?.why;
      return why ? `${what}: ${why}` : what;
    }
  }
}
