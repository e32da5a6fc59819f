import type { StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { PermitHolder } from "../../kube/client/permit-lease.ts";
import { keyOf } from "../../resource/object.ts";
import { formatPool } from "../../resource/permit.ts";

/**
 * Why a permit has not been granted. Status is written again only when the `cause` changes. The `details` change with
 * every turn, and to keep them current would cost a write to every waiter each time.
 */
export interface PermitWait {
  cause: string;
  details: string;
}

/** How a pool stands, as far as those who wait need to know. */
export interface PoolSummary {
  limit: number;
  /** The holders that are paused or stalled, as in "Cluster default/a is stalled". */
  hindered: readonly string[];
  /** The lowest rank that waits or holds. */
  lowestRank: number;
}

const NAMED_HOLDERS = 3;

/** `opensAt` is given if the request's window is shut. Returns undefined if the pool is not why the request waits. */
export function describeCause(
  request: Pick<StoredRequest, "name" | "key" | "rank">,
  opensAt: number | undefined,
  { limit, hindered, lowestRank }: PoolSummary,
): string | undefined {
  const pool = formatPool(request);
  if (opensAt !== undefined) {
    const when = opensAt === Infinity ? "never opens" : `opens at ${formatTime(opensAt)}`;
    return `Waiting for the window of the permit ${pool}, which ${when}.`;
  }
  if (limit === Infinity) return undefined;
  const rank = request.rank ?? 0;
  const why = rank > lowestRank ? `ranks below ${rank} go first` : `${limit} may hold it at once`;
  const blocked = hindered.length > 0 ? `, and of its holders ${formatList(hindered)}` : "";
  return `Waiting for the permit ${pool}: ${why}${blocked}.`;
}

export function describePlace(place: number, holders: readonly PermitHolder[], now: number): string {
  const held = holders.length > 0 ? `, and it was held by ${formatList(holders.map(formatHolder))}` : "";
  return ` At ${formatTime(now)} this resource was number ${place} in the queue${held}.`;
}

export function formatHolder(holder: PermitHolder): string {
  return `${holder.kind} ${keyOf(holder)}`;
}

function formatList(items: readonly string[]): string {
  const more = items.length - NAMED_HOLDERS;
  return items.slice(0, NAMED_HOLDERS).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function formatTime(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}
