import { expect, test } from "vitest";
import { findNotReadyReason } from "../../../src/resource/readiness.ts";

const UNSEEN = "has a change that its controller has not seen yet";
const seen = { observedGeneration: 2 };
const three = { ...seen, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3 };
const daemons = { ...seen, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };
const when = (type: string, status: string, more = {}) => ({ conditions: [{ type, status, ...more }] });

test.for<[string, object, object | undefined, string | undefined]>([
  ["apps/v1 Deployment", { replicas: 3 }, three, undefined],
  ["apps/v1 Deployment", { replicas: 0 }, undefined, UNSEEN],
  ["apps/v1 Deployment", { replicas: 0 }, seen, undefined],
  ["apps/v1 Deployment", { replicas: 3 }, { ...three, observedGeneration: 1 }, UNSEEN],
  ["apps/v1 Deployment", { replicas: 3 }, { ...three, updatedReplicas: 1 }, "has 1 of 3 replicas updated"],
  ["apps/v1 Deployment", { replicas: 3 }, { ...three, replicas: 4 }, "still has old replicas"],
  [
    "apps/v1 Deployment",
    {},
    { ...seen, ...when("Progressing", "False", { reason: "ProgressDeadlineExceeded" }) },
    "!makes no progress: ProgressDeadlineExceeded",
  ],
  ["apps/v1 StatefulSet", { replicas: 3 }, { ...three, readyReplicas: 2 }, "has 2 of 3 replicas ready"],
  ["apps/v1 StatefulSet", { replicas: 3 }, { ...three, updatedReplicas: 1 }, "has 1 of 3 replicas updated"],
  [
    "apps/v1 StatefulSet",
    { replicas: 3, updateStrategy: { rollingUpdate: { partition: 2 } } },
    { ...three, updatedReplicas: 1 },
    undefined,
  ],
  [
    "apps/v1 StatefulSet",
    { replicas: 3, updateStrategy: { type: "OnDelete" } },
    { ...three, updatedReplicas: 0 },
    undefined,
  ],
  ["apps/v1 DaemonSet", {}, daemons, undefined],
  ["apps/v1 DaemonSet", {}, { ...daemons, numberAvailable: 1 }, "has 1 of 2 Pods available"],
  ["apps/v1 ReplicaSet", {}, seen, "has 0 of 1 replicas available"],
  ["batch/v1 Job", {}, { active: 1 }, "has not finished"],
  ["batch/v1 Job", {}, when("Complete", "True"), undefined],
  ["batch/v1 CronJob", {}, undefined, undefined],
  ["v1 Pod", { restartPolicy: "Never" }, { phase: "Succeeded" }, undefined],
  ["v1 Pod", {}, { phase: "Succeeded" }, "!has ended"],
  ["v1 Pod", {}, { phase: "Failed", reason: "Evicted" }, "!has failed: Evicted"],
  ["v1 Pod", {}, when("Ready", "False"), "is not ready"],
  ["v1 PersistentVolumeClaim", {}, { phase: "Pending" }, "is not bound"],
  ["v1 Service", {}, undefined, undefined],
  ["v1 Service", { type: "LoadBalancer" }, { loadBalancer: {} }, "has no address"],
  ["v1 Service", { type: "LoadBalancer" }, { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } }, undefined],
  ["networking.k8s.io/v1 Ingress", {}, {}, undefined],
  ["apiextensions.k8s.io/v1 CustomResourceDefinition", {}, { conditions: null }, "is not established"],
  ["example.com/v1 Deployment", {}, when("Ready", "True"), undefined],
  ["example.com/v1 Thing", {}, when("Ready", "True", { observedGeneration: 1 }), UNSEEN],
  ["example.com/v1 Thing", {}, { observedGeneration: -1, ...when("Ready", "True") }, UNSEEN],
  ["example.com/v1 Thing", {}, when("Ready", "Unknown", { message: "It is issuing" }), "is not ready: It is issuing"],
  ["example.com/v1 Thing", {}, when("Stalled", "True", { reason: "Quota" }), "!is stalled: Quota"],
  [
    "example.com/v1 Thing",
    {},
    undefined,
    "has no Ready condition (if its kind never has one, give it a ready function)",
  ],
])("%s with %j and %j: %s", ([type, spec, status, expected]) => {
  const [apiVersion, kind] = type.split(" ");
  const lack = findNotReadyReason({ apiVersion, kind, metadata: { generation: 2 }, spec, status } as any);
  expect(lack && `${lack.failed ? "!" : ""}${lack.why}`).toBe(expected);
});
