import type { TimelineEntry } from "../../core/checkpoint/checkpoint.ts";
import { withoutUnmovedRegions } from "../../core/checkpoint/history.ts";
import { formatAge } from "./format-duration.ts";

/** Formats a timeline for a terminal: one line for each step, and one for each gap. */
export function formatTimeline(timeline: readonly TimelineEntry[], now: number): string[] {
  return timeline.flatMap((entry, index) => {
    const { at, event, from, to, by, outcome, stayed, reason, afterGap } = withoutUnmovedRegions(entry);
    const move = stayed ? `stayed in ${to}` : `${from ? `${from} → ` : ""}${to}`;
    const cause = `${event}${by ? ` from ${by}` : ""}${outcome ? `, ${outcome}` : ""}${reason ? `: ${reason}` : ""}`;
    const line = `${`${formatAge(now - Date.parse(at))} ago`.padEnd(9)} ${move}  (${cause})`;
    return afterGap ? [`${"…".padEnd(9)} ${index === 0 ? "earlier" : "some"} steps are not on record`, line] : line;
  });
}
