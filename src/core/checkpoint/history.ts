import type { Checkpoint, HistoryEntry, TimelineEntry } from "./checkpoint.ts";
import { packHistory, unpackHistory } from "./packed-history.ts";

type StoredHistory = Pick<Checkpoint, "history" | "packedHistory">;

/** How many transitions are written out in `history`, and about how many characters their states may take. */
const WRITTEN_OUT = 8;
const WRITTEN_OUT_CHARACTERS = 4096;

/**
 * A step adds all its entries to `history`. This brings them into the form in which they are stored, so steps that are
 * never stored do not pay for it. It keeps the last `limit` transitions and, between and after them, the last `limit`
 * commands that caused none. They are counted apart, so that refused commands cannot displace transitions.
 */
export function compactHistory(stored: StoredHistory, limit: number): StoredHistory {
  if (limit === 0) return { history: [], packedHistory: undefined };
  const all = unpackHistory(stored.packedHistory, stored.history);
  const transitions = all.filter(({ stayed }) => !stayed);
  const recent = transitions.length > limit ? all.slice(all.indexOf(transitions.at(-limit) as TimelineEntry)) : all;
  const timeline = withoutOldCommands(recent, limit);
  const writtenOut = chooseWrittenOut(timeline);
  return {
    history: writtenOut.map((kept) => (kept.afterGap ? withoutGap(kept) : kept)),
    packedHistory: packHistory(timeline, (kept) => writtenOut.includes(kept)),
  };
}

/** Lists a checkpoint's transitions and commands, oldest first. Each that follows missing steps has `afterGap`. */
export function readTimeline(stored: StoredHistory | undefined): TimelineEntry[] {
  let state: string | undefined;
  return unpackHistory(stored?.packedHistory, stored?.history ?? []).map((entry) => {
    // Only the start of a machine has no `from`.
    const follows = entry.from === undefined || isSameState(entry.from, state);
    state = entry.to;
    return follows ? entry : { ...entry, afterGap: true };
  });
}

/**
 * A history entry lists the state of every parallel region. This leaves out the regions that stayed where they were,
 * unless that is all of them, as when a state is entered again.
 */
export function withoutUnmovedRegions<T extends HistoryEntry>(entry: T): T {
  const [from, to] = [entry.from?.split(", ") ?? [], entry.to.split(", ")];
  const [left, entered] = [from.filter((state) => !to.includes(state)), to.filter((state) => !from.includes(state))];
  return left.length > 0 && entered.length > 0 ? { ...entry, from: left.join(", "), to: entered.join(", ") } : entry;
}

function withoutOldCommands(timeline: readonly TimelineEntry[], limit: number): TimelineEntry[] {
  const dropped = new Set(timeline.filter(({ stayed }) => stayed).slice(0, -limit));
  return timeline.flatMap((entry, index) => {
    if (dropped.has(entry)) return [];
    return dropped.has(timeline[index - 1] as TimelineEntry) ? { ...entry, afterGap: true } : entry;
  });
}

/** The last transition is always chosen. An entry names every region twice, so a chart with many gets fewer than 8. */
function chooseWrittenOut(timeline: readonly TimelineEntry[]): TimelineEntry[] {
  const chosen: TimelineEntry[] = [];
  let characters = 0;
  for (const entry of timeline.filter(({ stayed }) => !stayed).reverse()) {
    characters += (entry.from?.length ?? 0) + entry.to.length;
    if (chosen.length === WRITTEN_OUT || (chosen.length > 0 && characters > WRITTEN_OUT_CHARACTERS)) break;
    chosen.unshift(entry);
  }
  return chosen;
}

function withoutGap({ afterGap: _afterGap, ...entry }: TimelineEntry): HistoryEntry {
  return entry;
}

/** The order of regions does not count, because it follows the chart, which may have been edited. */
function isSameState(a: string, b: string | undefined): boolean {
  return a === b || a.split(", ").sort().join() === b?.split(", ").sort().join();
}
