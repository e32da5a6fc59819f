import type { CachingClient } from "../../kube/cache/caching-client.ts";
import { buildPermitLease, formatLeaseName, type PermitHolder, type PoolName } from "../../kube/client/permit-lease.ts";
import { hasStatus } from "../../kube/errors.ts";
import { Lease } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";

/**
 * Replaces the holders of a pool by compare-and-swap. Resolves to false if its Lease is no longer `stored`.
 *
 * A pool with a key loses its Lease with its last holder, since there may be a key for every object that ever existed.
 * No Lease means no holders, and creating one fails if another process has done so first.
 */
export async function storeHolders(
  { client, stopped: signal }: { client: CachingClient; stopped: AbortSignal },
  pool: PoolName & { namespace: string; limit: number },
  holders: readonly PermitHolder[],
  stored: KubeObject | undefined,
): Promise<boolean> {
  const name = { name: formatLeaseName(pool), namespace: pool.namespace };
  try {
    const isUnused = stored && holders.length === 0 && pool.key !== undefined;
    if (isUnused && (await deleteIfAllowed(client, stored, signal))) return true;
    const body = buildPermitLease(pool, holders, stored);
    await client.write(Lease, name, { method: stored ? "PUT" : "POST", body }, { signal });
    return true;
  } catch (error) {
    if (hasStatus(error, 409) || (stored && hasStatus(error, 404))) return false;
    throw error;
  }
}

/** A process with no right to delete Leases must still be able to free a permit. */
async function deleteIfAllowed(client: CachingClient, { metadata }: KubeObject, signal: AbortSignal): Promise<boolean> {
  const body = { preconditions: { uid: metadata.uid, resourceVersion: metadata.resourceVersion } };
  try {
    await client.uncached.request(Lease, metadata, { method: "DELETE", body, signal });
    return true;
  } catch (error) {
    if (hasStatus(error, 403)) return false;
    throw error;
  }
}
