import { PersistentVolumeClaim, Pod } from "../../resource/built-in.ts";
import type { Sync } from "./sync.ts";

const PROTECTION = "kubernetes.io/pvc-protection";

/** Reports each PersistentVolumeClaim as bound, and lets a deleted one go once no Pod uses it. */
export function syncClaims(sync: Sync): void {
  for (const claim of sync.list(PersistentVolumeClaim)) {
    const { deletionTimestamp, finalizers = [] } = claim.metadata;
    if (!deletionTimestamp) {
      const { accessModes, resources } = claim.spec ?? {};
      sync.setStatus(PersistentVolumeClaim, claim, { phase: "Bound", accessModes, capacity: resources?.requests });
    } else if (finalizers.includes(PROTECTION) && !sync.list(Pod).some((pod) => uses(pod, claim))) {
      sync.setMetadata(PersistentVolumeClaim, claim, { finalizers: finalizers.filter((name) => name !== PROTECTION) });
    }
  }
}

function uses(pod: Pod, { metadata: { name, namespace } }: PersistentVolumeClaim): boolean {
  // A Pod that has not started waits for a new claim of that name, so it must not keep the old one.
  if (pod.metadata.namespace !== namespace || pod.status?.phase !== "Running") return false;
  return pod.spec?.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName === name) === true;
}
