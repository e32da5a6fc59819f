import { type Kube, Service } from "kubactor";
import { Etcd } from "./etcd.ts";
import { CLUSTER_LABEL } from "./objects.ts";

/** A member of a cluster, as it answers now. */
export interface Peer {
  name: string;
  etcd: Etcd;
  isHealthy: boolean;
}

/** Asks each member of a cluster how it is. A Pod's readiness lags, so this comes before any step that could cost quorum. */
export async function askPeers(
  { kube, signal }: { kube: Kube; signal: AbortSignal },
  cluster: string,
): Promise<Peer[]> {
  const services = await kube.list(Service, { selector: { matchLabels: { [CLUSTER_LABEL]: cluster } } });
  return Promise.all(
    services.map(async ({ metadata, spec }) => {
      const etcd = new Etcd(spec?.clusterIP ?? "", signal);
      return { name: metadata.name, etcd, isHealthy: await etcd.isHealthy() };
    }),
  );
}

/** Throws if the cluster has no quorum, so that the task is tried again. */
export async function findLeader(peers: readonly Peer[]): Promise<Peer> {
  for (const peer of peers) if (peer.isHealthy && (await peer.etcd.isLeader())) return peer;
  throw new Error("The cluster has no leader. Bring back a majority of its members, or restore it from a snapshot.");
}
