import { again, ConfigMap, Job, PersistentVolumeClaim, Pod, Service, type TaskArgs, TerminalError } from "kubactor";
import { isFromEarlierCluster } from "../cluster/members.ts";
import { Etcd, type ListedMember, toPeerUrl } from "../etcd.ts";
import {
  buildClaim,
  buildFirstStart,
  buildMemberService,
  buildPod,
  buildRestoreJob,
  VOTER_LABELS,
} from "../objects.ts";
import { askPeers, findLeader, type Peer } from "../peers.ts";
import { EtcdCluster, EtcdMember } from "../resources.ts";

// Each task looks at what is there before it acts, so it may run again at any time, also after the member has lost its
// status. The member's ConfigMap is the lasting record that it has joined.

type Args = TaskArgs<EtcdMember>;

const POLL = 500;

/** Makes the volume and the address, and tells how the member gets its data. */
export const prepare = EtcdMember.task(async (args): Promise<"joined" | "join" | "restore" | "found"> => {
  const { resource, kube } = args;
  const { metadata, spec } = resource;
  await kube.apply(Service, buildMemberService(resource));
  if (await kube.get(ConfigMap, metadata.name)) return "joined";
  await kube.create(PersistentVolumeClaim, buildClaim(metadata.name, spec.storage));
  // A cluster gets its Service once its first member is up. From then on, no member may found another in its place.
  if ((await kube.get(Service, spec.cluster)) || (await askPeers(args, spec.cluster)).length > 1) return "join";
  return (await kube.get(EtcdCluster, spec.cluster))?.spec.restoreFrom ? "restore" : "found";
});

export const restore = EtcdMember.child(
  Job,
  async (args) => {
    const source = (await args.kube.get(EtcdCluster, args.resource.spec.cluster))?.spec.restoreFrom;
    if (!source) throw new TerminalError("The cluster no longer names a snapshot to start from.");
    return buildRestoreJob(args.resource, { ...source, address: await findAddress(args) });
  },
  { recreate: true },
);

export const found = EtcdMember.task(async (args) => {
  const { name } = args.resource.metadata;
  await args.kube.create(ConfigMap, buildFirstStart(name, "new", [[name, toPeerUrl(await findAddress(args))]]));
});

/** Joins as a learner, which does not count towards quorum. So a member that never starts does no harm. */
export const join = EtcdMember.task(async (args) => {
  const { metadata, spec } = args.resource;
  const peers = await askPeers(args, spec.cluster);
  const { etcd } = await findLeader(peers);
  // A member whose object was removed by force is still listed, and etcd takes no new one while that is down.
  for (const stray of await etcd.listMembers()) if (!findPeer(peers, stray)) await etcd.remove(stray.ID);
  const url = toPeerUrl(await findAddress(args));
  const before = await etcd.listMembers();
  const members = before.some(({ peerURLs }) => peerURLs.includes(url)) ? before : await etcd.addLearner(url);
  const named = members.map((member) => [findPeer(peers, member)?.name ?? "", member.peerURLs[0] ?? ""] as const);
  await args.kube.create(ConfigMap, buildFirstStart(metadata.name, "existing", named));
});

export const pod = EtcdMember.child(Pod, async (args) => buildPod(args.resource, await findAddress(args)), {
  recreate: true,
});

export const promote = EtcdMember.task(async (args) => {
  const { name } = args.resource.metadata;
  const url = toPeerUrl(await findAddress(args));
  // A voter that came back with an empty volume would have forgotten what it promised. With no peer to ask, it cannot start.
  await args.kube.apply(ConfigMap, buildFirstStart(name, "existing", [[name, url]]));
  const { etcd } = await findLeader(await askPeers(args, args.resource.spec.cluster));
  const listed = (await etcd.listMembers()).find(({ peerURLs }) => peerURLs.includes(url));
  // etcd refuses this until the learner has caught up, and the task is then tried again.
  if (listed?.isLearner) await etcd.promote(listed.ID);
  await args.kube.patch(Pod, name, { metadata: { labels: VOTER_LABELS } });
});

export const takeLead = EtcdMember.task(async (args) => {
  const leader = await findLeader(await askPeers(args, args.resource.spec.cluster));
  const { header } = await new Etcd(await findAddress(args), args.signal).status();
  if (leader.name !== args.resource.metadata.name) await leader.etcd.transferLeadership(header.member_id);
});

/** Takes the member off etcd's list, once the others can do without it. */
export const leave = EtcdMember.task(async (args) => {
  const { metadata, spec } = args.resource;
  const cluster = await args.kube.get(EtcdCluster, spec.cluster);
  if (!cluster || cluster.metadata.deletionTimestamp || isFromEarlierCluster(args.resource, cluster)) return;
  const peers = await askPeers(args, spec.cluster);
  const { etcd } = await findLeader(peers);
  const members = await etcd.listMembers();
  const self = members.find((member) => (findPeer(peers, member)?.name ?? member.name) === metadata.name);
  if (!self) return;
  const others = members.filter((member) => member !== self && !member.isLearner);
  const healthy = others.filter((member) => findPeer(peers, member)?.isHealthy);
  if (healthy.length * 2 <= others.length) {
    throw new Error(
      `The member cannot leave: ${healthy.length} of the ${others.length} others are healthy, which is no quorum.`,
    );
  }
  await etcd.remove(self.ID);
});

/** The member's name is used again, so its successor must find nothing of it. */
export const deleteData = EtcdMember.task(async ({ resource, kube }) => {
  for (const kind of [Job, Pod, PersistentVolumeClaim, ConfigMap, Service]) {
    if (!(await kube.delete(kind, resource.metadata.name + (kind === Job ? "-restore" : "")))) return again(POLL);
  }
  return undefined;
});

async function findAddress({ resource, kube }: Args): Promise<string> {
  const address = (await kube.get(Service, resource.metadata.name))?.spec?.clusterIP;
  if (!address) throw new Error("The member's Service is gone, and with it the address by which the others know it.");
  return address;
}

function findPeer(peers: readonly Peer[], { peerURLs }: ListedMember): Peer | undefined {
  return peers.find(({ etcd }) => peerURLs.includes(toPeerUrl(etcd.address)));
}
