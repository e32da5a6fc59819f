import { listActiveStates, type OutlineTree } from "../../core/outline/tree.ts";
import { flattenRecords } from "../../core/checkpoint/machine-tree.ts";
import type { Explanation } from "./explain.ts";
import type { ObjectSummary } from "./object-summary.ts";
import { describePermitWait } from "./permits.ts";
import { endSentence, isAwaitingGuard } from "./waits.ts";

/**
 * Says in the controller's own words why an object is stalled or failing, with none of the advice that its explanation
 * adds. Objects with the same fault get the same text, whatever their kind.
 */
export function findFault(summary: ObjectSummary, tree: OutlineTree | undefined): string {
  const { checkpoint, unreadable, stall, message, health, leaves } = summary;
  const failures = Object.values(flattenRecords(checkpoint, "tasks")).filter(({ error }) => error);
  const terminal = failures.find((record) => record.terminal)?.error;
  if (unreadable) return `The checkpoint cannot be read: ${endSentence(unreadable)}`;
  const own = health === "stalled" ? (terminal ?? stall?.message) : failures[0]?.error;
  const said = own ?? message ?? findStallDescription(summary, tree);
  if (said !== undefined) return endSentence(said);
  return health === "stalled"
    ? `Stalled in ${leaves.join(", ") || (stall?.reason ?? "no state")}.`
    : "Another writer keeps undoing the controller's writes.";
}

/** The shortest text that says why an object is as it is, for a list that has room for little else. */
export function describeCause(
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  { health, why }: Pick<Explanation, "health" | "why">,
  now: number,
): string {
  const { message, held, command, finalizers, permits, leaves } = summary;
  if (health === "stalled" || health === "failing") return findFault(summary, tree);
  if (health === "paused") return finalizers ? "Its deletion waits until it is resumed." : "It waits to be resumed.";
  if (health === "unanswered" || leaves.some((leaf) => tree && !tree.states.has(leaf))) return why;
  const permit = permits.find(({ isHeld }) => !isHeld);
  const description = isAwaitingGuard(summary, tree) ? tree?.states.get(leaves[0] ?? "")?.description : undefined;
  // The place in the queue that the controller stored may be long out of date.
  const said =
    permit && message === permit.storedWait
      ? describePermitWait({ ...permit, storedWait: undefined }, undefined, now)
      : (message ?? description);
  if (said === undefined) return why;
  // A state's message would hide that a change or a command is pending.
  const isPending = (held ?? command) !== undefined && !permit && !why.includes(said);
  return isPending ? `${endSentence(said)} ${why}` : endSentence(said);
}

function findStallDescription({ leaves }: ObjectSummary, tree: OutlineTree | undefined): string | undefined {
  return tree && listActiveStates(tree, leaves).findLast(({ tags }) => tags?.includes("stalled"))?.description;
}
