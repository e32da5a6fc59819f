import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import { flattenRecords } from "../../core/checkpoint/machine-tree.ts";
import { compareRequests, formatRequestId, type StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { PermitHolder } from "../../kube/client/permit-lease.ts";
import { checkWindow } from "../../resource/formats/cron.ts";
import { keyOf } from "../../resource/object.ts";
import { formatPool, type PermitRequest } from "../../resource/permit.ts";
import { formatAge, formatTime } from "./format-duration.ts";

const NAMED_HOLDERS = 5;

/** A permit that an object asks for, or holds. */
export interface PermitSummary extends PermitRequest {
  /** Identifies the request within its pool. */
  requestId: string;
  isHeld: boolean;
  /** Why it is not held, as the controller last stored it. */
  storedWait: string | undefined;
}

/** A pool as it is in the cluster now. */
export interface LivePool {
  holders: readonly PermitHolder[];
  /** The stored requests, in any order. Those of the holders are among them. */
  requests: readonly StoredRequest[];
  /** False if the reader may not list all objects that can ask for the permit. */
  isComplete: boolean;
}

/** The pools that could be read, by the result of `formatPool`. */
export type LivePools = ReadonlyMap<string, LivePool>;

/** Lists the permits of all machines of a checkpoint. */
export function listPermits(
  uid: string,
  checkpoint: Checkpoint | undefined,
  conditions: readonly Record<string, unknown>[],
): PermitSummary[] {
  // After a restore, the checkpoint may say that a permit is held although its pool does not list it.
  const { message } = conditions.find(({ reason }) => reason === "WaitingForPermit") ?? {};
  return Object.values(flattenRecords(checkpoint, "tasks")).flatMap(({ permit, runId, done, waiting }) => {
    if (!permit) return [];
    const isRequeued =
      typeof message === "string" && [":", ","].some((end) => message.includes(`permit ${formatPool(permit)}${end}`));
    const [isHeld, storedWait] = [done === true && !isRequeued, done && isRequeued ? message : waiting];
    return { ...permit, requestId: formatRequestId(uid, runId), isHeld, storedWait };
  });
}

/** Says why a permit has not been granted. With no live pool, it repeats what the controller last stored. */
export function describePermitWait(permit: PermitSummary, pool: LivePool | undefined, now: number): string {
  const name = formatPool(permit);
  const opensAt = findOpening(permit, now);
  if (opensAt !== undefined) {
    return `Waiting for the window of the permit ${name}, which opens in ${formatAge(opensAt - now)}, at ${formatTime(opensAt)}.`;
  }
  return (pool && describeQueue(permit, pool, now)) ?? permit.storedWait ?? `Waiting for the permit ${name}.`;
}

/** Lists the pools of which an object holds a permit, and how many others wait for each if that is known. */
export function listHeldPermits(permits: readonly PermitSummary[], pools: LivePools): string[] {
  return [...new Set(permits.filter(({ isHeld }) => isHeld).map(formatPool))].map((name) => {
    const pool = pools.get(name);
    const count = pool ? listWaiters(pool).length : 0;
    const others = `, for which ${pool?.isComplete ? "" : "at least "}${count} more ${count > 1 ? "wait" : "waits"}`;
    return `the permit ${name}${count > 0 ? others : ""}`;
  });
}

/** Returns undefined if the pool shows no cause, as when the limit is 0 or the grant is under way. */
function describeQueue(permit: PermitSummary, pool: LivePool, now: number): string | undefined {
  const { holders, requests, isComplete } = pool;
  const waiters = listWaiters(pool).filter((request) => !request.isPassedOver || idOf(request) === permit.requestId);
  const own = waiters.find((request) => idOf(request) === permit.requestId);
  if (!own) return undefined;
  const rank = own.rank ?? 0;
  const lower = [...holders, ...waiters].filter((other) => (other.rank ?? 0) < rank);
  if (holders.length === 0 && lower.length === 0) return undefined;

  // One whose window is shut keeps nobody of its own rank waiting.
  const ahead = waiters.filter(
    (other) => compareRequests(other, own) < 0 && ((other.rank ?? 0) < rank || findOpening(other, now) === undefined),
  );
  const place = `This resource is number ${ahead.length + 1}${isComplete ? "" : " or later"} in the queue.`;
  const held = holders.length > 0 ? `, which is held by ${formatHolders(holders, requests)}` : "";
  const [first] = lower;
  const example =
    first && ("object" in first ? formatObject(first.kind, first.object) : formatObject(first.kind, first));
  const wave = example
    ? ` Ranks below ${rank} go first: ${example}${lower.length > 1 ? ` and ${lower.length - 1} more` : ""}.`
    : "";
  return `Waiting for the permit ${formatPool(permit)}${held}.${wave} ${place}`;
}

/** Names the holders that are paused or stalled first, since someone has to act on those. */
function formatHolders(holders: readonly PermitHolder[], requests: readonly StoredRequest[]): string {
  const hindrances = new Map(requests.map((request) => [idOf(request), request.hindrance]));
  const names = holders
    .map((holder) => ({ holder, hindrance: hindrances.get(formatRequestId(holder.uid, holder.runId)) }))
    .sort((a, b) => Number(!a.hindrance) - Number(!b.hindrance))
    .map(({ holder, hindrance }) => formatObject(holder.kind, holder) + (hindrance ? ` (${hindrance})` : ""));
  const more = names.length > NAMED_HOLDERS ? [`${names.length - NAMED_HOLDERS} more`] : [];
  return new Intl.ListFormat("en-GB").format([...names.slice(0, NAMED_HOLDERS), ...more]);
}

function listWaiters({ holders, requests }: LivePool): StoredRequest[] {
  const held = new Set(holders.map(({ uid, runId }) => formatRequestId(uid, runId)));
  return requests.filter((request) => !held.has(idOf(request))).sort(compareRequests);
}

/** Returns when a request's window opens, or undefined if it is open, absent or not valid. */
function findOpening({ window }: PermitRequest, now: number): number | undefined {
  try {
    const state = window && checkWindow(window, now);
    return state && !state.isOpen && state.until !== Infinity ? state.until : undefined;
  } catch {
    return undefined;
  }
}

function idOf({ object, runId }: StoredRequest): string {
  return formatRequestId(object.uid, runId);
}

function formatObject(kind: string, object: StoredRequest["object"]): string {
  return `${kind} ${keyOf(object)}`;
}
