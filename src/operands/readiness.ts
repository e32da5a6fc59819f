import type {
  DaemonSet,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Pod,
  Service,
  StatefulSet,
} from "../resource/built-in.ts";
import { type Condition, groupOf, isRecord, type KubeObject } from "../resource/object.ts";

/** Why something is not ready, as the rest of a sentence about it. With `failed`, waiting is not expected to help. */
export interface Lack {
  why: string;
  failed?: boolean;
}

type Rule<T> = (object: T) => Lack | undefined;

const UNSEEN: Lack = { why: "has a change that its controller has not seen yet" };
const KUBERNETES_GROUP = /^[^.]*$|\.k8s\.io$/;

const RULES: Record<string, Rule<never>> = {
  "apps/Deployment": deployment,
  "apps/StatefulSet": statefulSet,
  "apps/DaemonSet": daemonSet,
  "apps/ReplicaSet": ({ spec, status }: Deployment) =>
    short(status?.availableReplicas, spec?.replicas ?? 1, "replicas available"),
  "batch/Job": job,
  "/Pod": pod,
  "/PersistentVolumeClaim": ({ status }: PersistentVolumeClaim) =>
    status?.phase === "Bound" ? undefined : { why: "is not bound", failed: status?.phase === "Lost" },
  "/Service": ({ spec, status }: Service) =>
    spec?.type === "LoadBalancer" && !status?.loadBalancer?.ingress?.length ? { why: "has no address" } : undefined,
  "apiextensions.k8s.io/CustomResourceDefinition": (crd: KubeObject) => unless(crd, "Established"),
  "apiregistration.k8s.io/APIService": (service: KubeObject) => unless(service, "Available"),
};

/** The built-in rule: what keeps an object from being ready, if anything does. */
export function lackOf(object: KubeObject): Lack | undefined {
  const group = groupOf(object);
  const rule = RULES[`${group}/${object.kind}`] as Rule<KubeObject> | undefined;
  const { observedGeneration } = statusOf(object);
  const isJudged = rule !== undefined || !KUBERNETES_GROUP.test(group) || conditionOf(object, "Ready") !== undefined;
  if (!isJudged) return undefined;
  // A workload with no status at all would otherwise pass for one that wants no replicas.
  if (isBehind(object, observedGeneration ?? (group === "apps" ? 0 : undefined))) return UNSEEN;
  return rule ? rule(object) : byConditions(object);
}

/** Also when there is no condition yet: a new object looks just like one of a kind that never has any. */
function byConditions(object: KubeObject): Lack | undefined {
  const [ready, stalled] = [conditionOf(object, "Ready"), conditionOf(object, "Stalled")];
  if (stalled?.status === "True" && !isBehind(object, stalled.observedGeneration)) {
    return failure("is stalled", stalled);
  }
  if (!ready) return { why: "has no Ready condition (if its kind never has one, give the operand a ready function)" };
  return isBehind(object, ready.observedGeneration) ? UNSEEN : unless(object, "Ready");
}

function deployment(object: Deployment): Lack | undefined {
  const { replicas = 0, updatedReplicas = 0, availableReplicas } = object.status ?? {};
  const wanted = object.spec?.replicas ?? 1;
  const progress = conditionOf(object, "Progressing");
  if (progress?.reason === "ProgressDeadlineExceeded") return failure("makes no progress", progress);
  return (
    short(updatedReplicas, wanted, "replicas updated") ??
    (replicas > updatedReplicas ? { why: "still has old replicas" } : undefined) ??
    short(availableReplicas, wanted, "replicas available")
  );
}

function statefulSet({ spec, status }: StatefulSet): Lack | undefined {
  const wanted = spec?.replicas ?? 1;
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  const toUpdate = type === "OnDelete" ? 0 : wanted - (rollingUpdate?.partition ?? 0);
  return (
    short(status?.readyReplicas, wanted, "replicas ready") ??
    short(status?.updatedReplicas, toUpdate, "replicas updated")
  );
}

function daemonSet({ spec, status }: DaemonSet): Lack | undefined {
  const wanted = status?.desiredNumberScheduled ?? 0;
  return (
    short(status?.updatedNumberScheduled, spec?.updateStrategy?.type === "OnDelete" ? 0 : wanted, "Pods updated") ??
    short(status?.numberAvailable, wanted, "Pods available")
  );
}

function job(object: Job): Lack | undefined {
  const failed = conditionOf(object, "Failed");
  if (failed?.status === "True") return failure("has failed", failed);
  return conditionOf(object, "Complete")?.status === "True" ? undefined : { why: "has not finished" };
}

function pod(object: Pod): Lack | undefined {
  if (object.status?.phase === "Failed") return failure("has failed", object.status);
  return object.status?.phase === "Succeeded" ? undefined : unless(object, "Ready");
}

function short(count: number | undefined, wanted: number, what: string): Lack | undefined {
  return (count ?? 0) < wanted ? { why: `has ${count ?? 0} of ${wanted} ${what}` } : undefined;
}

function unless(object: KubeObject, type: string): Lack | undefined {
  const condition = conditionOf(object, type);
  return condition?.status === "True" ? undefined : { why: explained(`is not ${type.toLowerCase()}`, condition) };
}

function failure(what: string, cause: Pick<Condition, "reason" | "message">): Lack {
  return { why: explained(what, cause), failed: true };
}

function explained(what: string, { reason, message }: Pick<Condition, "reason" | "message"> = {}): string {
  return message || reason ? `${what}: ${message || reason}` : what;
}

function isBehind({ metadata }: KubeObject, observed: unknown): boolean {
  return typeof observed === "number" && observed < (metadata.generation ?? 0);
}

function conditionOf(object: KubeObject, type: string): Condition | undefined {
  const { conditions } = statusOf(object);
  return Array.isArray(conditions) ? conditions.find((condition) => condition?.type === type) : undefined;
}

function statusOf({ status }: KubeObject & { status?: unknown }): Record<string, unknown> {
  return isRecord(status) ? status : {};
}
