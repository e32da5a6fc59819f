import type { CompiledController } from "../../core/controller.ts";
import { Lease } from "../../resource/built-in.ts";
import type { Right } from "../../resource/right.ts";

/** The rights for the Leases of the pools, which lie in the Pods' namespace. A permit with no limit has no Lease. */
export function permitRights(controllers: readonly CompiledController[], namespace: string): Right[] {
  const hasPools = controllers.some(({ permits }) => permits.some(({ limit }) => limit !== Infinity));
  return hasPools
    ? [{ resource: Lease, verbs: ["get", "list", "watch", "create", "update", "delete"], namespace }]
    : [];
}
