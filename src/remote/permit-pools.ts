import type { LivePool, LivePools } from "../analysis/describe/permits.ts";
import { readStoredRequests, type StoredRequest } from "../core/checkpoint/permit-requests.ts";
import { CHART_ANNOTATION, type Outline, parseOutline } from "../core/outline/format.ts";
import type { Client, Query } from "../kube/client/client.ts";
import { formatLeaseName, PERMIT_LEASES, type PoolName, readHolders } from "../kube/client/permit-lease.ts";
import { CRD } from "../resource/crd/crd.ts";
import type { KubeObject } from "../resource/object.ts";
import { formatPool } from "../resource/permit.ts";
import { listLeaseControllers } from "./leases.ts";
import { qualifiedName, type ResourceClient } from "./resource-client.ts";

/**
 * Reads the holders and the queues of the pools that one object uses. A pool is left out if its Lease cannot be read,
 * or cannot be told from that of another operator. `elections` are the Leases by which its controller elects a leader.
 */
export async function readPools(
  resources: ResourceClient,
  names: readonly PoolName[],
  elections: readonly KubeObject[],
): Promise<LivePools> {
  const pools = new Map<string, LivePool>();
  if (names.length === 0) return pools;
  const { objects: leases } = await listWhatIsAllowed(resources, PERMIT_LEASES);
  // A process keeps its pools in the namespace of its own Lease.
  const homes = new Set(elections.map(({ metadata }) => metadata.namespace));
  let queue: Omit<LivePool, "holders"> | undefined;
  for (const [title, name] of new Map(names.map((one) => [formatPool(one), one]))) {
    const named = leases.filter(({ metadata }) => metadata.name === formatLeaseName(name));
    const [lease, ambiguous] = named.filter(({ metadata }) => homes.size === 0 || homes.has(metadata.namespace));
    const holders = lease && !ambiguous ? attempt(() => readHolders(lease)) : undefined;
    if (!holders) continue;
    queue ??= await readRequests(resources, names, elections.flatMap(listLeaseControllers));
    pools.set(title, { ...queue, holders, requests: queue.requests.filter((one) => formatPool(one) === title) });
  }
  return pools;
}

async function readRequests(
  resources: ResourceClient,
  names: readonly PoolName[],
  controllers: readonly string[],
): Promise<Omit<LivePool, "holders">> {
  const others = await findOtherKinds(resources, names, controllers).catch(() => undefined);
  const lists = await Promise.all(
    [resources.kind, ...(others ?? [])].map((kind) => listWhatIsAllowed(resources, { kind })),
  );
  // Neither the order of a queue nor its description depends on the controllers' names.
  const read = (object: KubeObject): StoredRequest[] => readStoredRequests("", object) ?? [];
  return {
    requests: lists.flatMap(({ objects }) => objects.flatMap(read)),
    isComplete: others !== undefined && lists.every(({ isComplete }) => isComplete),
  };
}

/** Finds the other kinds whose charts have one of these permits. If `controllers` has any, only theirs count. */
async function findOtherKinds(
  { client, kind }: ResourceClient,
  names: readonly PoolName[],
  controllers: readonly string[],
): Promise<Query["kind"][]> {
  const hasPermit = ({ states, machines = [] }: Outline): boolean =>
    [...states, ...machines.flatMap((machine) => machine.states)].some(({ tasks = [] }) =>
      tasks.some(({ permit }) => names.some(({ name }) => name === permit)),
    );
  const crds = (await client.list({ kind: CRD, metadataOnly: true })).filter(({ metadata }) => {
    const text = metadata.annotations?.[CHART_ANNOTATION];
    const outline = text && metadata.name !== qualifiedName(kind) ? attempt(() => parseOutline(text)) : undefined;
    return outline && (controllers.length === 0 || controllers.includes(outline.controller)) && hasPermit(outline);
  });
  return (await Promise.all(crds.map(({ metadata }) => client.discovery.search(metadata.name)))).flat();
}

/** Lists all namespaces or, failing that, the one of the object that is being described. */
async function listWhatIsAllowed(
  { client, namespace }: { client: Client; namespace: string | undefined },
  query: Query,
): Promise<{ objects: KubeObject[]; isComplete: boolean }> {
  try {
    return { objects: await client.list(query), isComplete: true };
  } catch {
    return { objects: namespace ? await client.list({ ...query, namespace }).catch(() => []) : [], isComplete: false };
  }
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
