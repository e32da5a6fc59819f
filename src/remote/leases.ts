import type { Query } from "../kube/client/client.ts";
import { CONTROLLERS_ANNOTATION, LEASE_LABEL } from "../kube/client/lease.ts";
import { Lease } from "../resource/built-in.ts";
import type { KubeObject } from "../resource/object.ts";

/** The time that a standby needs to take over. */
const FAILOVER_TIME = 5000;

/** The Leases of kubactor's processes, in whichever namespace. */
export const LEASES: Query = {
  kind: Lease,
  selector: { matchExpressions: [{ key: LEASE_LABEL, operator: "Exists" }] },
};

/** The names of the controllers that run in the process which holds a Lease. */
export function listLeaseControllers({ metadata }: KubeObject): string[] {
  return metadata.annotations?.[CONTROLLERS_ANNOTATION]?.split(",") ?? [];
}

export function findLeasesOf(leases: Iterable<KubeObject>, controller: string): KubeObject[] {
  return [...leases].filter((lease) => listLeaseControllers(lease).includes(controller));
}

/** When the last of a controller's Leases ran out. Undefined if one is live, or if it has none. */
export function findLeaseExpiry(leases: Iterable<KubeObject>, controller: string, now: number): number | undefined {
  const ends = (findLeasesOf(leases, controller) as Lease[]).map(({ spec }) => {
    const lasts = spec?.holderIdentity ? (spec.leaseDurationSeconds ?? 0) * 1000 : 0;
    return (Date.parse(String(spec?.renewTime)) || 0) + lasts;
  });
  const last = Math.max(...ends);
  return ends.length > 0 && last + FAILOVER_TIME < now ? last : undefined;
}
