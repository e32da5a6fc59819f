import { Job, Pod } from "../../../resource/built-in.ts";
import { hasEnded, isReady } from "../pod-state.ts";
import type { Sync } from "../sync.ts";
import { createPod, findFreeNames, hashOf, isLive, listOwnedPods } from "./owned-pods.ts";

const BACKOFF_LIMIT = 6;
const SUCCESS = "CompletionsReached";

/** Runs a Job's Pods until enough have succeeded, too many have failed, or its deadline has passed. It has no backoff. */
export function syncJob(sync: Sync, job: Job): void {
  const { metadata, spec, status } = job;
  if (status?.conditions?.some(({ type }) => type === "Complete" || type === "Failed")) return;
  const pods = listOwnedPods(sync, job);
  const active = pods.filter((pod) => !hasEnded(pod));
  const count = (phase: string): number => pods.filter((pod) => pod.status?.phase === phase).length;
  // Neither count may fall when a Pod is deleted.
  const succeeded = Math.max(status?.succeeded ?? 0, count("Succeeded"));
  const failed = Math.max(status?.failed ?? 0, count("Failed"));
  const startTime = status?.startTime ?? (spec?.suspend ? undefined : sync.timestamp);
  const parallelism = spec?.parallelism ?? 1;
  const missing = (spec?.completions ?? Math.max(1, parallelism)) - succeeded;
  const restarts = active.reduce((sum, pod) => sum + (pod.status?.containerStatuses?.[0]?.restartCount ?? 0), 0);
  const reason = findEnd(sync, job, { missing, failures: failed + restarts, startTime });

  if (reason || spec?.suspend) {
    for (const pod of active.filter(isLive)) sync.delete(Pod, pod);
  } else {
    const labels = { "batch.kubernetes.io/job-name": metadata.name, "job-name": metadata.name };
    const prefix = `${metadata.name}-${hashOf(metadata.uid)}`;
    for (const name of findFreeNames(prefix, pods, Math.min(parallelism, missing) - active.length)) {
      createPod(sync, job, spec?.template, { name, labels });
    }
  }

  // The first condition tells how the Job will end. The second follows when its last Pod has ended.
  const types = reason === SUCCESS ? ["SuccessCriteriaMet", "Complete"] : ["FailureTarget", "Failed"];
  const conditions = types.slice(0, active.length > 0 ? 1 : 2).map((type) => ({
    ...sync.condition(status?.conditions, type, true, reason),
    lastProbeTime: null,
  }));
  sync.setStatus(Job, job, {
    startTime,
    active: active.filter(isLive).length,
    ready: active.filter(isReady).length,
    succeeded,
    failed,
    ...(reason && { conditions }),
    ...(reason === SUCCESS && active.length === 0 && { completionTime: sync.timestamp }),
  });
}

/** Returns the reason for which the Job ends, if it does. */
function findEnd(
  sync: Sync,
  { spec, status }: Job,
  { missing, failures, startTime }: { missing: number; failures: number; startTime: string | undefined },
): string | undefined {
  const decided = status?.conditions?.find(({ type }) => type === "SuccessCriteriaMet" || type === "FailureTarget");
  if (decided) return decided.reason;
  if (missing <= 0) return SUCCESS;
  if (failures > (spec?.backoffLimit ?? BACKOFF_LIMIT)) return "BackoffLimitExceeded";
  const deadline = spec?.suspend ? undefined : spec?.activeDeadlineSeconds;
  return deadline !== undefined && startTime && sync.hasElapsed(deadline, startTime) ? "DeadlineExceeded" : undefined;
}
