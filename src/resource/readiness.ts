import type {
  V1DaemonSet,
  V1Deployment,
  V1Job,
  V1PersistentVolumeClaim,
  V1Pod,
  V1Service,
  V1StatefulSet,
} from "@kubernetes/client-node";
import { type Condition, groupOf, isRecord, type KubeObject } from "./object.ts";

/**
 * Why an object or operand is not ready. `why` continues a sentence about it, as in "has not finished". `failed` means
 * that waiting is not expected to help.
 */
export interface NotReadyReason {
  why: string;
  failed?: boolean;
  /** The reason that a failed object itself gives. */
  reason?: string | undefined;
}

type Live<T> = KubeObject & Omit<T, keyof KubeObject>;
type ReadinessRule<T> = (object: T) => NotReadyReason | undefined;

const NOT_OBSERVED: NotReadyReason = { why: "has a change that its controller has not seen yet" };
const KUBERNETES_GROUP = /^[^.]*$|\.k8s\.io$/;

const RULES: Record<string, ReadinessRule<never>> = {
  "apps/Deployment": checkDeployment,
  "apps/StatefulSet": checkStatefulSet,
  "apps/DaemonSet": checkDaemonSet,
  "apps/ReplicaSet": ({ spec, status }: Live<V1Deployment>) =>
    requireCount(status?.availableReplicas, spec?.replicas ?? 1, "replicas available"),
  "batch/Job": checkJob,
  "/Pod": checkPod,
  "/PersistentVolumeClaim": ({ status }: Live<V1PersistentVolumeClaim>) =>
    status?.phase === "Bound" ? undefined : { why: "is not bound", failed: status?.phase === "Lost" },
  "/Service": ({ spec, status }: Live<V1Service>) =>
    spec?.type === "LoadBalancer" && !status?.loadBalancer?.ingress?.length ? { why: "has no address" } : undefined,
  "apiextensions.k8s.io/CustomResourceDefinition": (crd: KubeObject) => requireCondition(crd, "Established"),
  "apiregistration.k8s.io/APIService": (service: KubeObject) => requireCondition(service, "Available"),
};

/** The built-in rule of readiness. It returns why an object is not ready, or `undefined` if it is. */
export function findNotReadyReason(object: KubeObject): NotReadyReason | undefined {
  const group = groupOf(object);
  const rule = RULES[`${group}/${object.kind}`] as ReadinessRule<KubeObject> | undefined;
  const { observedGeneration } = statusOf(object);
  const hasReadiness =
    rule !== undefined || !KUBERNETES_GROUP.test(group) || findCondition(object, "Ready") !== undefined;
  if (!hasReadiness) return undefined;
  // A workload with no status counts as unobserved. Otherwise it would look like one that wants no replicas.
  if (isBehind(object, observedGeneration ?? (group === "apps" ? 0 : undefined))) return NOT_OBSERVED;
  return rule ? rule(object) : checkConditions(object);
}

/**
 * The rule for all other kinds. An object with no Ready condition is not ready, since a new object cannot be told from
 * one whose kind never has conditions.
 */
function checkConditions(object: KubeObject): NotReadyReason | undefined {
  const [ready, stalled] = [findCondition(object, "Ready"), findCondition(object, "Stalled")];
  if (stalled?.status === "True" && !isBehind(object, stalled.observedGeneration)) {
    return failure("is stalled", stalled);
  }
  if (!ready) return { why: "has no Ready condition (if its kind never has one, give it a ready function)" };
  return isBehind(object, ready.observedGeneration) ? NOT_OBSERVED : requireCondition(object, "Ready");
}

function checkDeployment(object: Live<V1Deployment>): NotReadyReason | undefined {
  const { replicas = 0, updatedReplicas = 0, availableReplicas } = object.status ?? {};
  const wanted = object.spec?.replicas ?? 1;
  const progress = findCondition(object, "Progressing");
  if (progress?.reason === "ProgressDeadlineExceeded") return failure("makes no progress", progress);
  return (
    requireCount(updatedReplicas, wanted, "replicas updated") ??
    (replicas > updatedReplicas ? { why: "still has old replicas" } : undefined) ??
    requireCount(availableReplicas, wanted, "replicas available")
  );
}

function checkStatefulSet({ spec, status }: Live<V1StatefulSet>): NotReadyReason | undefined {
  const wanted = spec?.replicas ?? 1;
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  const toUpdate = type === "OnDelete" ? 0 : wanted - (rollingUpdate?.partition ?? 0);
  return (
    requireCount(status?.readyReplicas, wanted, "replicas ready") ??
    requireCount(status?.updatedReplicas, toUpdate, "replicas updated")
  );
}

function checkDaemonSet({ spec, status }: Live<V1DaemonSet>): NotReadyReason | undefined {
  const wanted = status?.desiredNumberScheduled ?? 0;
  return (
    requireCount(
      status?.updatedNumberScheduled,
      spec?.updateStrategy?.type === "OnDelete" ? 0 : wanted,
      "Pods updated",
    ) ?? requireCount(status?.numberAvailable, wanted, "Pods available")
  );
}

function checkJob(object: Live<V1Job>): NotReadyReason | undefined {
  const failed = findCondition(object, "Failed");
  if (failed?.status === "True") return failure("has failed", failed);
  return findCondition(object, "Complete")?.status === "True" ? undefined : { why: "has not finished" };
}

function checkPod(object: Live<V1Pod>): NotReadyReason | undefined {
  if (object.status?.phase === "Failed") return failure("has failed", object.status);
  if (object.status?.phase !== "Succeeded") return requireCondition(object, "Ready");
  // A Pod that is meant to run for ever ends like this when its node shuts down.
  return (object.spec?.restartPolicy ?? "Always") === "Always" ? failure("has ended", object.status) : undefined;
}

function requireCount(count: number | undefined, wanted: number, what: string): NotReadyReason | undefined {
  return (count ?? 0) < wanted ? { why: `has ${count ?? 0} of ${wanted} ${what}` } : undefined;
}

function requireCondition(object: KubeObject, type: string): NotReadyReason | undefined {
  const condition = findCondition(object, type);
  return condition?.status === "True" ? undefined : { why: appendCause(`is not ${type.toLowerCase()}`, condition) };
}

function failure(what: string, cause: Pick<Condition, "reason" | "message">): NotReadyReason {
  return { why: appendCause(what, cause), failed: true, reason: cause.reason };
}

function appendCause(what: string, { reason, message }: Pick<Condition, "reason" | "message"> = {}): string {
  return message || reason ? `${what}: ${message || reason}` : what;
}

/** Whether the observed generation is older than the object's. */
function isBehind({ metadata }: KubeObject, observed: unknown): boolean {
  return typeof observed === "number" && observed < (metadata.generation ?? 0);
}

function findCondition(object: KubeObject, type: string): Condition | undefined {
  const { conditions } = statusOf(object);
  return Array.isArray(conditions) ? conditions.find((condition) => condition?.type === type) : undefined;
}

function statusOf({ status }: KubeObject & { status?: unknown }): Record<string, unknown> {
  return isRecord(status) ? status : {};
}
