import { DaemonSet, Pod } from "../../../resource/built-in.ts";
import { hasEnded, isReady } from "../pod-state.ts";
import type { Sync } from "../sync.ts";
import { createPod, hashOf, isLive, listOwnedPods } from "./owned-pods.ts";

const REVISION_LABEL = "controller-revision-hash";

/** Keeps one Pod for a DaemonSet, whatever nodes it selects. */
export function syncDaemonSet(sync: Sync, set: DaemonSet): void {
  const { metadata, spec } = set;
  const hash = hashOf(spec?.template);
  const [pod] = listOwnedPods(sync, set);
  const isUpdated = pod?.metadata.labels?.[REVISION_LABEL] === hash;
  if (!pod) {
    createPod(sync, set, spec?.template, { name: `${metadata.name}-${hash}`, labels: { [REVISION_LABEL]: hash } });
  } else if (isLive(pod) && (hasEnded(pod) || (!isUpdated && spec?.updateStrategy?.type !== "OnDelete"))) {
    sync.delete(Pod, pod);
  }
  const ready = pod && isReady(pod) ? 1 : 0;
  sync.setStatus(DaemonSet, set, {
    observedGeneration: metadata.generation,
    desiredNumberScheduled: 1,
    currentNumberScheduled: pod ? 1 : 0,
    updatedNumberScheduled: isUpdated ? 1 : 0,
    numberMisscheduled: 0,
    numberReady: ready,
    numberAvailable: ready,
    numberUnavailable: 1 - ready,
  });
}
