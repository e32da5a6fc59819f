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
  holders: readonly PermitHolder[];
  /** The holders that are paused or stalled, as in "Cluster default/a is stalled". */
  hindered: readonly string[];
  /** The lowest rank that waits or holds. */
  lowestRank: number;
}

const NAMED_HOLDERS = 3;

/** `opensAt` is given if the request's window is shut, and `place` counts from 1 among those who wait. */
export function describeWait(
  request: Pick<StoredRequest, "name" | "key" | "rank">,
  { opensAt, place, now }: { opensAt: number | undefined; place: number; now: number },
  { limit, holders, hindered, lowestRank }: PoolSummary,
): PermitWait {
  const pool = formatPool(request);
  if (opensAt !== undefined) {
    return {
      cause: `Waiting for the window of the permit ${pool}, which opens at ${formatTime(opensAt)}.`,
      details: "",
    };
  }
  const rank = request.rank ?? 0;
  const why = rank > lowestRank ? `ranks below ${rank} go first` : `${limit} may hold it at once`;
  const blocked = hindered.length > 0 ? `, and of its holders ${formatList(hindered)}` : "";
  const held = holders.length > 0 ? `, and it was held by ${formatList(holders.map(formatHolder))}` : "";
  return {
    cause: `Waiting for the permit ${pool}: ${why}${blocked}.`,
    details: ` At ${formatTime(now)} this resource was number ${place} in the queue${held}.`,
  };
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
