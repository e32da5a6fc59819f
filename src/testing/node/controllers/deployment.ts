import { Deployment, Pod } from "../../../resource/built-in.ts";
import { hasEnded, isReady } from "../pod-state.ts";
import type { StatusCondition, Sync } from "../sync.ts";
import { createPod, findFreeNames, hashOf, isLive, listOwnedPods } from "./owned-pods.ts";

const HASH_LABEL = "pod-template-hash";
const PROGRESS_DEADLINE = 600;

/** Keeps a Deployment's Pods, with no ReplicaSet. A rolling update adds one Pod, and removes one when that is ready. */
export function syncDeployment(sync: Sync, deployment: Deployment): void {
  const { metadata, spec, status } = deployment;
  const wanted = spec?.replicas ?? 1;
  const hash = hashOf(spec?.template);
  const all = listOwnedPods(sync, deployment);
  const pods = all.filter((pod) => isLive(pod) && !hasEnded(pod));
  const isUpdated = (pod: Pod): boolean => pod.metadata.labels?.[HASH_LABEL] === hash;
  const updated = pods.filter(isUpdated);
  const old = pods.filter((pod) => !isUpdated(pod));
  const ready = pods.filter(isReady).length;

  if (!spec?.paused) {
    const recreates = spec?.strategy?.type === "Recreate";
    const spare = recreates ? old : old.filter(isReady).slice(0, Math.max(0, ready - wanted));
    const unwanted = [...updated.slice(wanted), ...spare, ...old.filter((pod) => !isReady(pod))];
    for (const pod of new Set([...unwanted, ...all.filter(isLive).filter(hasEnded)])) sync.delete(Pod, pod);
    const room = recreates && !all.every(isUpdated) ? 0 : wanted + 1 - pods.length;
    for (const name of findFreeNames(`${metadata.name}-${hash}`, all, Math.min(room, wanted - updated.length))) {
      createPod(sync, deployment, spec?.template, { name, labels: { [HASH_LABEL]: hash } });
    }
  }

  const counts = { replicas: pods.length, updatedReplicas: updated.length, readyReplicas: ready };
  const availability = ready >= wanted ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable";
  const available = sync.condition(status?.conditions, "Available", ready >= wanted, availability);
  sync.setStatus(Deployment, deployment, {
    ...counts,
    observedGeneration: metadata.generation,
    availableReplicas: ready,
    unavailableReplicas: Math.max(0, Math.max(wanted, pods.length) - ready),
    conditions: [
      { ...available, lastUpdateTime: available.lastTransitionTime },
      judgeProgress(sync, deployment, counts),
    ],
  });
}

function judgeProgress(
  sync: Sync,
  { metadata, spec, status }: Deployment,
  counts: Record<"replicas" | "updatedReplicas" | "readyReplicas", number>,
): StatusCondition {
  const stored = status?.conditions?.find(({ type }) => type === "Progressing");
  const build = (reason: string, isNew: boolean = reason !== stored?.reason): StatusCondition => ({
    ...sync.condition(status?.conditions, "Progressing", reason !== "ProgressDeadlineExceeded", reason),
    lastUpdateTime: isNew ? sync.timestamp : stored?.lastUpdateTime,
  });
  if (spec?.paused) {
    return { ...build("DeploymentPaused"), status: "Unknown", lastTransitionTime: stored?.lastTransitionTime };
  }
  const isComplete = Object.values(counts).every((count) => count === (spec?.replicas ?? 1));
  // A Pod that turns unready after a roll-out has ended does not start the deadline again.
  const wasComplete = stored?.reason === "NewReplicaSetAvailable" && counts.replicas === counts.updatedReplicas;
  const isEdited = status?.observedGeneration !== metadata.generation;
  if (isComplete || (wasComplete && !isEdited)) return build("NewReplicaSetAvailable");
  const hasAdvanced =
    counts.updatedReplicas > (status?.updatedReplicas ?? 0) || counts.readyReplicas > (status?.readyReplicas ?? 0);
  const since = isEdited || hasAdvanced ? sync.timestamp : (stored?.lastUpdateTime ?? sync.timestamp);
  const isLate = sync.hasElapsed(spec?.progressDeadlineSeconds ?? PROGRESS_DEADLINE, since);
  if (isEdited || hasAdvanced) return build("ReplicaSetUpdated", true);
  return build(
    isLate || stored?.reason === "ProgressDeadlineExceeded" ? "ProgressDeadlineExceeded" : "ReplicaSetUpdated",
  );
}
