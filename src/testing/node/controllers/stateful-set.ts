import { PersistentVolumeClaim, Pod, StatefulSet } from "../../../resource/built-in.ts";
import { hasEnded, isReady } from "../pod-state.ts";
import type { Sync } from "../sync.ts";
import { createPod, hashOf, isLive, toOwnerReference } from "./owned-pods.ts";

const REVISION_LABEL = "controller-revision-hash";
const NAME_LABEL = "statefulset.kubernetes.io/pod-name";

/** Keeps a StatefulSet's Pods and claims. As in Kubernetes, a Pod that is not ready holds up those after it. */
export function syncStatefulSet(sync: Sync, set: StatefulSet): void {
  const { metadata, spec, status } = set;
  const revision = `${metadata.name.slice(0, 49)}-${hashOf(spec?.template)}`;
  const pods = findPods(sync, set);
  const start = spec?.ordinals?.start ?? 0;
  const ordinals = Array.from({ length: spec?.replicas ?? 1 }, (_, index) => start + index);
  const isUpdated = (pod: Pod): boolean => pod.metadata.labels?.[REVISION_LABEL] === revision;
  if (scale(sync, set, ordinals, pods, revision) && spec?.updateStrategy?.type !== "OnDelete") {
    const rolled = ordinals.slice(spec?.updateStrategy?.rollingUpdate?.partition ?? 0).map((one) => pods.get(one));
    const next = rolled.findLast((pod) => !pod || !isUpdated(pod) || !isReady(pod));
    if (next && isLive(next) && !isUpdated(next)) sync.delete(Pod, next);
  }

  const live = [...pods.values()].filter(isLive);
  const ready = live.filter(isReady).length;
  const isRolledOut = ready === ordinals.length && live.every(isUpdated);
  const currentRevision = isRolledOut ? revision : (status?.currentRevision ?? revision);
  sync.setStatus(StatefulSet, set, {
    observedGeneration: metadata.generation,
    replicas: pods.size,
    readyReplicas: ready,
    availableReplicas: ready,
    updatedReplicas: live.filter(isUpdated).length,
    currentReplicas: live.filter((pod) => pod.metadata.labels?.[REVISION_LABEL] === currentRevision).length,
    currentRevision,
    updateRevision: revision,
  });
}

/** Finds the Pods by their ordinals, and adopts those that an earlier StatefulSet of this name has left. */
function findPods(sync: Sync, set: StatefulSet): Map<number, Pod> {
  const pods = new Map<number, Pod>();
  for (const pod of sync.list(Pod)) {
    const { namespace, labels, ownerReferences } = pod.metadata;
    const [, name, ordinal] = /^(.*)-(\d+)$/.exec(labels?.[NAME_LABEL] ?? "") ?? [];
    if (name !== set.metadata.name || namespace !== set.metadata.namespace) continue;
    pods.set(Number(ordinal), pod);
    if (isLive(pod) && !ownerReferences?.some(({ uid }) => uid === set.metadata.uid)) {
      sync.setMetadata(Pod, pod, { ownerReferences: [toOwnerReference(set)] });
    }
  }
  return pods;
}

/** Adds the missing Pods and removes the surplus. Returns whether a roll-out may go on. */
function scale(sync: Sync, set: StatefulSet, ordinals: number[], pods: Map<number, Pod>, revision: string): boolean {
  const isOrdered = set.spec?.podManagementPolicy !== "Parallel";
  for (const ordinal of ordinals) {
    const pod = pods.get(ordinal);
    if (!pod) addPod(sync, set, ordinal, revision);
    else if (hasEnded(pod) && isLive(pod)) sync.delete(Pod, pod);
    if (isOrdered && !(pod && isReady(pod))) return false;
  }
  const surplus = [...pods].filter(([ordinal]) => !ordinals.includes(ordinal)).sort(([a], [b]) => b - a);
  for (const [, pod] of surplus) {
    if (isLive(pod)) sync.delete(Pod, pod);
    if (isOrdered) return false;
  }
  return true;
}

function addPod(sync: Sync, set: StatefulSet, ordinal: number, revision: string): void {
  const { metadata, spec } = set;
  const { namespace } = metadata;
  const name = `${metadata.name}-${ordinal}`;
  const deletesClaims = spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === "Delete";
  const claimed = (spec?.volumeClaimTemplates ?? []).map((template) => {
    const claimName = `${template.metadata?.name}-${name}`;
    const labels = { ...template.metadata?.labels, ...spec?.selector?.matchLabels };
    const ownerReferences = deletesClaims ? [toOwnerReference(set)] : undefined;
    const claim = { metadata: { name: claimName, namespace, labels, ownerReferences }, spec: template.spec };
    sync.create(PersistentVolumeClaim, claim);
    return { name: template.metadata?.name, persistentVolumeClaim: { claimName } };
  });
  const others = (spec?.template?.spec?.volumes ?? []).filter((one) => !claimed.some(({ name }) => name === one.name));
  createPod(sync, set, spec?.template, {
    name,
    labels: { [REVISION_LABEL]: revision, [NAME_LABEL]: name, "apps.kubernetes.io/pod-index": String(ordinal) },
    spec: { hostname: name, subdomain: spec?.serviceName, volumes: [...claimed, ...others] },
  });
}
