import { isDeepStrictEqual } from "node:util";
import type { EtcdCluster, EtcdMember } from "../resources.ts";

// What the cluster's chart and its tasks need to know about members.

/** A member as it is to be applied. */
export interface PlannedMember {
  name: string;
  spec: EtcdMember["spec"];
}

export function isReady({ metadata, status }: EtcdMember): boolean {
  return status?.phase === "Voting" && status.observedGeneration === metadata.generation && !metadata.deletionTimestamp;
}

export function isDead({ metadata, status }: EtcdMember): boolean {
  return status?.phase === "Dead" && !metadata.deletionTimestamp;
}

/** Whether a member is left over from a deleted cluster, whose name `cluster` has taken. */
export function isFromEarlierCluster({ metadata }: EtcdMember, cluster: EtcdCluster): boolean {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return metadata.deletionTimestamp !== undefined && owner !== undefined && owner.uid !== cluster.metadata.uid;
}

export function toMemberSpec({ metadata, spec }: EtcdCluster): EtcdMember["spec"] {
  const { version, settings, storage, deadAfter } = spec;
  return { cluster: metadata.name, version, settings, storage, deadAfter };
}

export function isOutdated(member: EtcdMember, cluster: EtcdCluster): boolean {
  return !isDeepStrictEqual(member.spec, toMemberSpec(cluster));
}

/** A new member is made like those that run. A change of the cluster's spec reaches it only by a roll-out, in the window. */
export function planNewMember(cluster: EtcdCluster, members: readonly EtcdMember[]): PlannedMember {
  const taken = new Set(members.map(({ metadata }) => metadata.name));
  let index = 0;
  while (taken.has(`${cluster.metadata.name}-${index}`)) index++;
  const outdated = members.find((member) => isOutdated(member, cluster));
  return { name: `${cluster.metadata.name}-${index}`, spec: outdated?.spec ?? toMemberSpec(cluster) };
}
