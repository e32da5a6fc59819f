import { map, merge, type Observable, combineLatest, startWith } from "rxjs";
import { formatTime } from "../../../src/analysis/describe/format-duration.ts";
import { compareRequests, formatRequestId, type StoredRequest } from "../../../src/core/checkpoint/permit-requests.ts";
import type { OutlineState } from "../../../src/core/outline/format.ts";
import {
  formatLeaseName,
  PERMIT_LEASES,
  type PermitHolder,
  type PoolName,
  readHolders,
  readLimit,
} from "../../../src/kube/client/permit-lease.ts";
import { findLeasesOf } from "../../../src/remote/leases.ts";
import { messageOf } from "../../../src/resource/errors.ts";
import { checkWindow } from "../../../src/resource/formats/cron.ts";
import type { KubeObject } from "../../../src/resource/object.ts";
import { formatPool } from "../../../src/resource/permit.ts";
import type { PoolEntry, PoolView } from "../../protocol/relations.ts";
import type { TroubleView } from "../../protocol/trouble.ts";
import { type WatchedObjects, watchQuery } from "../watch-query.ts";
import { type ClusterContext, resolveReference } from "./context.ts";
import type { Fleet } from "./fleet.ts";

const MOST_POOLS = 100;
const MOST_WAITERS = 200;

/** Lists the pools in which some object holds a permit or waits for one, the longest queue first. */
export function listPools(context: ClusterContext): TroubleView["pools"] {
  const pools = new Map<string, TroubleView["pools"][number]>();
  for (const fleet of context.listFleets()) {
    const homes = listHomes(context, fleet).join();
    for (const { summary } of fleet.listMembers()) {
      for (const { name, key, isHeld } of summary.permits) {
        const id = `${homes} ${formatPool({ name, key })}`;
        const pool = pools.get(id) ?? { kindId: fleet.charted.id, name, key, held: 0, waiting: 0 };
        pool[isHeld ? "held" : "waiting"]++;
        pools.set(id, pool);
      }
    }
  }
  return [...pools.values()]
    .sort((a, b) => b.waiting - a.waiting || formatPool(a).localeCompare(formatPool(b)))
    .slice(0, MOST_POOLS);
}

/** Watches a pool that `fleet` uses. It emits a function that builds the view. */
export function watchPool(context: ClusterContext, fleet: Fleet, pool: PoolName): Observable<() => PoolView> {
  const leases = watchQuery(context.client, { ...PERMIT_LEASES, name: formatLeaseName(pool) }, (lease) => lease);
  const changes = merge(...context.listFleets().map(({ members }) => members)).pipe(startWith(undefined));
  return combineLatest([leases, changes]).pipe(
    map(
      ([found]) =>
        () =>
          buildPoolView(context, fleet, pool, found),
    ),
  );
}

function buildPoolView(
  context: ClusterContext,
  fleet: Fleet,
  pool: PoolName,
  leases: WatchedObjects<KubeObject>,
): PoolView {
  const homes = listHomes(context, fleet);
  const sharing = context.listFleets().filter((other) => {
    const others = listHomes(context, other);
    const isApart = homes.length > 0 && others.length > 0 && !others.some((home) => homes.includes(home));
    return other === fleet || (!isApart && hasPermit(other, pool.name));
  });
  const requests = sharing
    .flatMap((other) => other.listMembers().flatMap((member) => member.requests ?? []))
    .filter(({ name, key }) => name === pool.name && key === pool.key)
    .sort(compareRequests);
  const byId = new Map(requests.map((request) => [formatRequestId(request.object.uid, request.runId), request]));
  const { holders: listed, limit, problem } = readPoolLease(leases, homes);
  const holders =
    listed ??
    requests.flatMap(({ isTaken, object, kind, runId, rank }) => (isTaken ? { ...object, kind, runId, rank } : []));
  const held = new Set(holders.map(({ uid, runId }) => formatRequestId(uid, runId)));
  const waiters = [...byId].flatMap(([id, request]) => (held.has(id) ? [] : request));
  const unread = sharing.filter(({ members }) => members.value.access.is !== "live");

  return {
    view: "pool",
    limit,
    caveats: [
      ...(problem ? [`The holders are taken from the objects' checkpoints. ${problem}`] : []),
      ...(context.namespace ? [`The queue has only the objects in the namespace ${context.namespace}.`] : []),
      ...unread.map(({ charted }) => `The kind ${charted.kind.kind} cannot be read now, so the queue may be longer.`),
    ],
    holders: holders.map((holder) => ({
      ...resolveReference(context, holder),
      rank: holder.rank,
      since: undefined,
      note: undefined,
    })),
    queue: waiters.slice(0, MOST_WAITERS).map((request) => toWaiter(context, request)),
    waiting: waiters.length,
  };
}

/** There are no `holders` if the pool has no Lease, as with the limit `Infinity`, or if there is a `problem`. */
function readPoolLease(
  { access, items }: WatchedObjects<KubeObject>,
  homes: readonly string[],
): { holders?: PermitHolder[]; limit?: number | undefined; problem?: string } {
  if ("message" in access) return { problem: `The pool's Lease cannot be read: ${access.message}` };
  const [lease, other] = [...items.values()].filter(
    ({ metadata }) => homes.length === 0 || homes.includes(metadata.namespace ?? ""),
  );
  if (other) return { problem: "Several operators have a pool of this name, and their Leases cannot be told apart." };
  try {
    return lease ? { holders: readHolders(lease), limit: readLimit(lease) } : {};
  } catch (error) {
    return { problem: `The pool cannot be read: ${messageOf(error)}.` };
  }
}

function toWaiter(context: ClusterContext, request: StoredRequest): PoolEntry {
  const { kind, object, rank, since } = request;
  // The cause of every waiter is this very permit.
  const { cause: _cause, ...related } = resolveReference(context, { kind, ...object });
  return { ...related, rank, since: Date.parse(since), note: describeHindrance(request) };
}

function describeHindrance({ isPassedOver, hindrance, window }: StoredRequest): string | undefined {
  if (isPassedOver) return `It is passed over while it is ${hindrance}.`;
  try {
    const state = window && checkWindow(window, Date.now());
    if (!state || state.isOpen) return undefined;
    return state.until === Infinity ? "Its window never opens." : `Its window opens at ${formatTime(state.until)}.`;
  } catch (error) {
    return messageOf(error);
  }
}

/** A process keeps its pools in the namespace of its own Lease. The list is empty if no Lease tells which that is. */
function listHomes(context: ClusterContext, { charted: { outline } }: Fleet): string[] {
  const leases = outline ? findLeasesOf(context.listElections(), outline.controller) : [];
  return [...new Set(leases.map(({ metadata }) => metadata.namespace ?? ""))].sort();
}

function hasPermit({ charted: { outline } }: Fleet, name: string): boolean {
  const asks = ({ tasks = [] }: OutlineState): boolean => tasks.some(({ permit }) => permit === name);
  return outline !== undefined && [outline, ...(outline.machines ?? [])].some(({ states }) => states.some(asks));
}
