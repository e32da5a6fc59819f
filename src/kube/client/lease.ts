import { Lease } from "../../resource/built-in.ts";
import type { Query } from "./client.ts";

// These are the label and annotations of kubactor's Leases. Processes of different releases read each other's Leases,
// so they must never change.

/** The label whose value names the election. All the shards of one election have the same value. */
export const LEASE_LABEL = "kubactor.dev/lease";
/** The names of the controllers that run under a Lease, with commas between. */
export const CONTROLLERS_ANNOTATION = "kubactor.dev/controllers";
/** The number of shards into which the Lease's holder divides the objects. */
export const SHARDS_ANNOTATION = "kubactor.dev/shards";

export function buildLeaseQuery(election: string, namespace: string): Query {
  return { kind: Lease, namespace, selector: { matchLabels: { [LEASE_LABEL]: election } } };
}
