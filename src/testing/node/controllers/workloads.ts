import { DaemonSet, Deployment, Job, StatefulSet } from "../../../resource/built-in.ts";
import type { Kind } from "../../../resource/object.ts";
import type { Sync } from "../sync.ts";
import { syncDaemonSet } from "./daemon-set.ts";
import { syncDeployment } from "./deployment.ts";
import { syncJob } from "./job.ts";
import { isLive } from "./owned-pods.ts";
import { syncStatefulSet } from "./stateful-set.ts";

export const WORKLOAD_KINDS: readonly Kind[] = [Deployment, StatefulSet, DaemonSet, Job];

/** Stands in for the workload controllers of kube-controller-manager. */
export function syncWorkloads(sync: Sync): void {
  for (const deployment of sync.list(Deployment).filter(isLive)) syncDeployment(sync, deployment);
  for (const set of sync.list(StatefulSet).filter(isLive)) syncStatefulSet(sync, set);
  for (const set of sync.list(DaemonSet).filter(isLive)) syncDaemonSet(sync, set);
  for (const job of sync.list(Job).filter(isLive)) syncJob(sync, job);
}
