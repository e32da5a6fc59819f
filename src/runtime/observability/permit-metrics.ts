import { formatRequestId } from "../../core/checkpoint/permit-requests.ts";
import type { PermitPool } from "../permits/permit-pool.ts";
import type { Metrics } from "./metrics.ts";

/** How many keys of one permit get series of their own. A key may come from a spec, so there may be any number. */
const MOST_KEYS = 50;
const OTHER_KEYS = "(other)";

interface PoolCounts {
  holders: Record<"active" | "paused" | "stalled", number>;
  waiters: number;
  longestWait: number;
}

/**
 * Registers the gauges of permits, and returns the function that brings them up to date.
 *
 * A process counts only the objects that it serves, so the sum over shards and standbys counts each object once.
 */
export function registerPermitGauges({
  createGauge,
}: Pick<Metrics, "createGauge">): (pools: Iterable<Pick<PermitPool, "name" | "local" | "queue">>, now: number) => void {
  const where = ["permit", "key"] as const;
  const holders = createGauge("kubactor_permit_holders", "Objects that hold a permit.", ...where, "status");
  const waiters = createGauge("kubactor_permit_waiters", "Objects that wait for a permit.", ...where);
  const longest = createGauge("kubactor_permit_longest_wait_seconds", "The longest that one has waited.", ...where);
  // By permit and key. An entry is never removed, so that series do not come and go, and a key stays in the same one.
  const series = new Map<string, Map<string, PoolCounts>>();

  const findCounts = ({ name, key = "" }: PermitPool["name"]): PoolCounts => {
    const byKey = series.get(name) ?? new Map<string, PoolCounts>();
    const label = byKey.has(key) || byKey.size < MOST_KEYS ? key : OTHER_KEYS;
    const counts = byKey.get(label) ?? createCounts();
    series.set(name, byKey.set(label, counts));
    return counts;
  };

  return (pools, now) => {
    for (const byKey of series.values()) for (const key of byKey.keys()) byKey.set(key, createCounts());
    for (const { name, local, queue } of pools) {
      for (const { object, runId, isGranted } of local) {
        const counts = findCounts(name);
        const stored = queue.get(formatRequestId(object.uid, runId));
        if (isGranted) counts.holders[stored?.hindrance ?? "active"]++;
        else {
          counts.waiters++;
          counts.longestWait = Math.max(counts.longestWait, stored ? now - Date.parse(stored.since) : 0);
        }
      }
    }
    for (const [permit, byKey] of series) {
      for (const [key, counts] of byKey) {
        for (const [status, count] of Object.entries(counts.holders)) holders.set({ permit, key, status }, count);
        waiters.set({ permit, key }, counts.waiters);
        longest.set({ permit, key }, counts.longestWait / 1000);
      }
    }
  };
}

function createCounts(): PoolCounts {
  return { holders: { active: 0, paused: 0, stalled: 0 }, waiters: 0, longestWait: 0 };
}
