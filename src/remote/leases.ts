import type { Query } from "../kube/client/client.ts";
import { CONTROLLERS_ANNOTATION, LEASE_LABEL } from "../kube/client/lease.ts";
import { Lease } from "../resource/built-in.ts";
import type { KubeObject } from "../resource/object.ts";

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
