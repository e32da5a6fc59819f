import type { HistoryEntry } from "./checkpoint.ts";

/**
 * A history entry lists the state of every parallel region. This leaves out the regions that stayed where they were,
 * unless that is all of them, as when a state is entered again.
 */
export function withoutUnmovedRegions(entry: HistoryEntry): HistoryEntry {
  const [from, to] = [entry.from?.split(", ") ?? [], entry.to.split(", ")];
  const [left, entered] = [from.filter((state) => !to.includes(state)), to.filter((state) => !from.includes(state))];
  return left.length > 0 && entered.length > 0 ? { ...entry, from: left.join(", "), to: entered.join(", ") } : entry;
}
