import type { Liveness } from "../analysis/describe/liveness.ts";
import { SHARDS_ANNOTATION } from "../kube/client/lease.ts";
import type { Lease } from "../resource/built-in.ts";
import { type KubeObject, keyOf } from "../resource/object.ts";
import { findLeasesOf } from "./leases.ts";

/** The time that a standby needs to take over. */
const FAILOVER_TIME = 5000;
const UNKNOWN = "Whether the controller is running is unknown:";

/**
 * Judges by a controller's Leases whether it is running. `leases` is undefined if they cannot be read, and
 * `controller` if the chart that names it cannot.
 */
export function judgeLeases(
  leases: Iterable<KubeObject> | undefined,
  controller: string | undefined,
  now: number,
): Liveness {
  if (!leases) return { is: "unknown", evidence: `${UNKNOWN} Leases cannot be read, so there is none to judge by.` };
  if (controller === undefined) {
    return { is: "unknown", evidence: `${UNKNOWN} without its chart, its Lease cannot be found.` };
  }
  const own = (findLeasesOf(leases, controller) as Lease[]).sort((a, b) => findEnd(b) - findEnd(a));
  const [last] = own;
  if (!last) {
    return { is: "unknown", evidence: `${UNKNOWN} there is no Lease to judge by. With --leader-elect it holds one.` };
  }
  const live = own.filter((lease) => findEnd(lease) + FAILOVER_TIME >= now).length;
  if (live === 0) return { is: "expired", lease: keyOf(last.metadata), at: findEnd(last) };
  const shards = Number(last.metadata.annotations?.[SHARDS_ANNOTATION]);
  if (live < shards) {
    return { is: "unknown", evidence: `The controller has a live Lease for only ${live} of its ${shards} shards.` };
  }
  return { is: "running", evidence: "The controller is running: its Lease is live." };
}

/**
 * A controller stops writing before its Lease ends. So if any object of the kind was answered later than that, the
 * Lease was left by an earlier run, and says nothing about the present one.
 */
export function discountOldLease(liveness: Liveness, lastAnswer: number): Liveness {
  if (liveness.is !== "expired" || lastAnswer <= liveness.at) return liveness;
  return {
    is: "unknown",
    evidence: `${UNKNOWN} there is no Lease to judge by, since ${liveness.lease} was left by an earlier run.`,
  };
}

/** When a Lease runs out, or was released. */
function findEnd({ spec }: Lease): number {
  const lasts = spec?.holderIdentity ? (spec.leaseDurationSeconds ?? 0) * 1000 : 0;
  return (Date.parse(String(spec?.renewTime)) || 0) + lasts;
}
