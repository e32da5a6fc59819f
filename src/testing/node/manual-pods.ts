import { Subject } from "rxjs";
import { Pod } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";
import { WORKLOAD_KINDS } from "./controllers/workloads.ts";
import { annotationOf, findStandInState, hasEnded, type PodState } from "./pod-state.ts";
import type { PodSource } from "./simulated-node.ts";
import type { ListObjects } from "./sync.ts";

/** What a person can make of a workload's Pods. A Pod of a Job that is `up` succeeds. */
export type PodOutcome = "up" | "fail";

/** A Deployment, StatefulSet, DaemonSet or Job, or a Pod of none of them, with its Pods that have not ended. */
export interface Workload {
  object: KubeObject;
  pods: Pod[];
  /** What was chosen for its present generation. */
  outcome: PodOutcome | undefined;
}

/**
 * Keeps each Pod in `ContainerCreating` until an outcome is chosen for its workload. The choice also holds for the Pods
 * that the workload makes later, until its spec changes. So one choice takes a whole rollout to its end.
 */
export class ManualPods implements PodSource {
  readonly changes: Subject<void> = new Subject();
  readonly #ofPods: Map<string, PodOutcome> = new Map();
  readonly #ofWorkloads: Map<string, { generation: number | undefined; outcome: PodOutcome }> = new Map();

  /** Lists the workloads that have a Pod which is starting or running. */
  listWorkloads(list: ListObjects): Workload[] {
    const pods = list(Pod).filter((pod) => !hasEnded(pod) && !pod.metadata.deletionTimestamp);
    const found = new Map<string, Workload>();
    for (const pod of pods) {
      const object = findWorkload(list, pod);
      const workload = found.get(object.metadata.uid) ?? { object, pods: [], outcome: this.#findOutcome(object) };
      workload.pods.push(pod);
      found.set(object.metadata.uid, workload);
    }
    return [...found.values()];
  }

  choose({ object: { metadata }, pods }: Workload, outcome: PodOutcome): void {
    this.#ofWorkloads.set(metadata.uid, { generation: metadata.generation, outcome });
    for (const pod of pods) this.#ofPods.set(pod.metadata.uid, outcome);
    this.changes.next();
  }

  findState({ list }: { list: ListObjects }, pod: Pod): PodState {
    const { uid, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp || annotationOf(pod) !== undefined) return findStandInState(pod);
    const outcome = this.#ofPods.get(uid) ?? this.#findOutcome(findWorkload(list, pod));
    if (!outcome) return { type: "waiting", reason: "ContainerCreating", restarts: 0 };
    this.#ofPods.set(uid, outcome);
    if (outcome === "up") return findStandInState(pod);
    const failed = findStandInState(pod, "fail");
    return failed.type === "running" ? failed : { ...failed, message: "A simulated failure." };
  }

  #findOutcome({ metadata }: KubeObject): PodOutcome | undefined {
    const chosen = this.#ofWorkloads.get(metadata.uid);
    return chosen?.generation === metadata.generation ? chosen?.outcome : undefined;
  }
}

function findWorkload(list: ListObjects, pod: Pod): KubeObject {
  const owners = WORKLOAD_KINDS.flatMap((kind) => list(kind));
  return owners.find(({ metadata }) => pod.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid)) ?? pod;
}
