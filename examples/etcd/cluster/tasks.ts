import { again, Job, PersistentVolumeClaim, Service, type TaskArgs } from "kubactor";
import { buildBackupJob, buildClaim, buildClientService, CLUSTER_LABEL } from "../objects.ts";
import { askPeers, findLeader } from "../peers.ts";
import { EtcdCluster, EtcdMember } from "../resources.ts";
import { isDead, isOutdated, type PlannedMember, toMemberSpec } from "./members.ts";

type Args = TaskArgs<EtcdCluster>;

/** The next member of a roll-out. The leader comes last, and has a `successor` to hand over to. */
export interface NextMember extends PlannedMember {
  successor?: string;
}

const POLL = 500;

/** Applies a member, and is done when that is a voter again. */
export const member = EtcdCluster.child(EtcdMember, ({ resource }, planned: PlannedMember | undefined) => ({
  metadata: {
    name: planned?.name ?? `${resource.metadata.name}-0`,
    labels: { [CLUSTER_LABEL]: resource.metadata.name },
  },
  spec: planned?.spec ?? toMemberSpec(resource),
}));

export const clientService = EtcdCluster.child(Service, ({ resource }) => buildClientService(resource.metadata.name));

/** Deletes a dead member. It waits while there is no quorum, since the member's data may then be all that is left. */
export const deleteDead = EtcdCluster.task(async (args) => {
  const peers = await askPeers(args, args.resource.metadata.name);
  await findLeader(peers);
  const members = await listMembers(args);
  const answers = ({ metadata }: EtcdMember): boolean =>
    peers.some((peer) => peer.name === metadata.name && peer.isHealthy);
  const dead = members.some(({ metadata }) => metadata.deletionTimestamp) ? undefined : members.find(isDead);
  if (dead && !answers(dead)) await args.kube.delete(EtcdMember, dead.metadata.name);
  // The chart leaves this state when the member is leaving, or has come back.
  return again(POLL);
});

/** Deletes the last member, unless one is leaving already. The chart leaves this state when it sees that. */
export const deleteLast = EtcdCluster.task(async (args) => {
  const members = await listMembers(args);
  const spare = members.slice(args.resource.spec.size).at(-1);
  const isOneLeaving = members.some(({ metadata }) => metadata.deletionTimestamp);
  if (spare && !isOneLeaving) await args.kube.delete(EtcdMember, spare.metadata.name);
  return again(POLL);
});

/** Waits until the cluster can spare a member, and chooses it. */
export const chooseNext = EtcdCluster.task(async (args) => {
  const { resource } = args;
  const members = await listMembers(args);
  const plan = ({ metadata }: EtcdMember): NextMember => ({ name: metadata.name, spec: toMemberSpec(resource) });
  // A dead member can get no worse, and the new spec may be what it needs.
  const dead = members.find(isDead);
  if (dead) return plan(dead);
  const [first, second] = members.filter((one) => isOutdated(one, resource));
  if (!first || members.length !== resource.spec.size) return undefined;

  const peers = await askPeers(args, resource.metadata.name);
  if (peers.length < members.length || !peers.every(({ isHealthy }) => isHealthy)) return again(POLL);
  const leader = await findLeader(peers);
  if (leader.name !== first.metadata.name) return plan(first);
  return second ? plan(second) : { ...plan(first), successor: peers.find((peer) => peer !== leader)?.name };
});

/** The message is decided once, however often this runs. So the task only goes on to wait for its effect. */
export const handOver = EtcdCluster.task(async (args, next: NextMember | undefined) => {
  await args.kube.send(EtcdMember, next?.successor ?? "", "Lead");
  const leader = await findLeader(await askPeers(args, args.resource.metadata.name));
  return leader.name === next?.name ? again(POLL) : undefined;
});

/** The claim has no owner, so that the snapshots outlast the cluster. */
export const snapshot = EtcdCluster.child(
  Job,
  async ({ resource: { metadata, spec }, kube }, { claim, file }: { claim: string; file: string }) => {
    const address = (await kube.get(Service, metadata.name))?.spec?.clusterIP;
    if (!address) throw new Error("The cluster is not up yet.");
    await kube.unowned.create(PersistentVolumeClaim, buildClaim(claim, spec.storage));
    return buildBackupJob(metadata.name, { version: spec.version, address, claim, file });
  },
  { onExit: "delete", recreate: true },
);

function listMembers({ resource, kube }: Args): Promise<EtcdMember[]> {
  return kube.list(EtcdMember, { selector: { matchLabels: { [CLUSTER_LABEL]: resource.metadata.name } } });
}
