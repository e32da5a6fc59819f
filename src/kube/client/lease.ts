import { Lease } from "../../resource/built-in.ts";
import type { Query } from "./client.ts";

// How kubactor's Leases are marked. Processes of different releases read each other's, so this must never change.

/** Its value names the election. All the shards of one have the same. */
export const LEASE_LABEL = "kubactor.dev/lease";
/** The names of the controllers that run under a Lease, with commas between. */
export const CONTROLLERS_ANNOTATION = "kubactor.dev/controllers";
/** Into how many shards its holder divides the objects. */
export const SHARDS_ANNOTATION = "kubactor.dev/shards";

export function buildLeaseQuery(election: string, namespace: string): Query {
  return { kind: Lease, namespace, selector: { matchLabels: { [LEASE_LABEL]: election } } };
}
