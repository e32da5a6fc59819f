import type { CompiledController } from "../../core/controller.ts";
import { Lease } from "../../resource/built-in.ts";
import type { Right } from "../../resource/right.ts";

/** The rights for the Leases of the pools, which lie in the Pods' namespace. A permit with no limit has no Lease. */
export function permitRights(controllers: readonly CompiledController[], namespace: string): Right[] {
  const pooled = controllers.flatMap(({ permits }) => permits.filter(({ limit }) => limit !== Infinity));
  if (pooled.length === 0) return [];
  // The Lease of a key is deleted when it is empty, since there may be any number of keys.
  const deletes = pooled.some(({ key }) => key !== undefined);
  return [
    {
      resource: Lease,
      verbs: ["get", "list", "watch", "create", "update", ...(deletes ? (["delete"] as const) : [])],
      namespace,
    },
  ];
}
