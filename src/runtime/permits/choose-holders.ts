import type { PermitHolder } from "../../kube/client/permit-lease.ts";
import type { LocalRequest } from "./local-request.ts";
import { holderIdOf, idOf, type PermitQueue } from "./permit-queue.ts";
import type { WindowStates } from "./window-states.ts";

/** What one process knows of a pool, apart from its Lease. The maps are keyed by the ids of the requests. */
export interface PoolState {
  limit: number;
  queue: PermitQueue;
  windows: WindowStates;
  /** The requests of this process's actors. */
  local: ReadonlyMap<string, LocalRequest>;
  /** The entries by which this process has granted the permit to its actors. */
  granted: ReadonlyMap<string, PermitHolder>;
}

/**
 * Returns the list of holders as it should be, given those that are listed and have not released the permit.
 * An entry that needs no write is the very one that was given.
 */
export function chooseHolders(
  listed: readonly PermitHolder[],
  { limit, queue, windows, local, granted }: PoolState,
  newId: () => string,
): PermitHolder[] {
  const holders = new Map<string, PermitHolder>();
  const add = (request: LocalRequest, rank: number | undefined): void => {
    const { controller, kind, object, runId } = request;
    holders.set(idOf(request), { controller, kind, ...object, runId, rank, writeId: newId() });
  };

  for (const holder of listed) {
    const id = holderIdOf(holder);
    const request = local.get(id);
    if (!request || request.isGranted) holders.set(id, holder);
    // It was listed before this actor asked, as before a restart. Unless its work has begun, its window must be open.
    else if (request.isTaken || windows.findOpening(queue.get(id)?.window) === undefined) add(request, holder.rank);
  }
  // These are missing only if someone has deleted the Lease. They are at work, so they count whatever the limit is.
  for (const [id, holder] of granted) if (!holders.has(id)) holders.set(id, holder);

  let free = limit - holders.size;
  const lowestRank = findLowestRank(queue, holders);
  for (const waiter of queue.ordered) {
    if (free <= 0 || (waiter.rank ?? 0) > lowestRank) break;
    if (waiter.isPassedOver || windows.findOpening(waiter.window) !== undefined || holders.has(idOf(waiter))) continue;
    // A place that is due to an actor of another process is left for that process to take.
    free--;
    const request = local.get(idOf(waiter));
    if (request) add(request, waiter.rank);
  }
  return [...holders.values()];
}

/** The lowest rank that waits or holds. */
export function findLowestRank(queue: PermitQueue, holders: ReadonlyMap<string, PermitHolder>): number {
  const first = queue.ordered.find((request) => !request.isPassedOver && !holders.has(idOf(request)));
  let lowest = first ? (first.rank ?? 0) : Infinity;
  for (const { rank = 0 } of holders.values()) lowest = Math.min(lowest, rank);
  return lowest;
}
