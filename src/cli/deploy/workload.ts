import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { Account } from "./rbac.ts";

export interface Workload extends Account {
  image: string;
  /** What follows `run`. */
  args: readonly string[];
  replicas: number;
  shards: number | undefined;
}

const PORTS = { metrics: 8080, health: 8081 };
/** Above the 20 seconds that tasks get to finish and the 30 that aborted ones get to settle, so the Lease is handed over. */
const GRACE_SECONDS = 60;

/** The Pods' account, a Service for their metrics, and a Deployment, or with shards a StatefulSet. */
export function workloadOf(workload: Workload): Manifest[] {
  const { name, namespace, replicas, shards } = workload;
  const metadata = { name, namespace };
  const labels = { "app.kubernetes.io/name": name };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podOf(workload, labels) } };
  const ports = [{ name: "metrics", port: PORTS.metrics, targetPort: "metrics" }];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    // A process that is not ready is the one whose metrics are wanted most.
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: labels, ports },
    },
    shards
      ? {
          apiVersion: "apps/v1",
          kind: "StatefulSet",
          metadata,
          spec: { replicas: shards, serviceName: name, podManagementPolicy: "Parallel", ...spec },
        }
      : { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { replicas, ...spec } },
  ];
}

function podOf({ name, image, args, shards }: Workload, matchLabels: object): object {
  const container = {
    name: "kubactor",
    image,
    args: [
      "run",
      // Kubernetes would expand a `$(NAME)` in the user's text.
      ...args.map((text) => text.replaceAll("$", () => "$$")),
      "--leader-elect",
      `--leader-election-id=${name}`,
      ...(shards ? [`--shard=$(POD_NAME)/${shards}`] : []),
      `--metrics-bind-address=0.0.0.0:${PORTS.metrics}`,
      `--health-probe-bind-address=0.0.0.0:${PORTS.health}`,
    ],
    env: [
      { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      // HOME stays the image's, which may have installed things there. It is read-only, so caches go elsewhere.
      { name: "XDG_CACHE_HOME", value: "/tmp/.cache" },
    ],
    ports: Object.entries(PORTS).map(([port, containerPort]) => ({ name: port, containerPort })),
    startupProbe: { httpGet: { path: "/healthz", port: "health" }, periodSeconds: 2, failureThreshold: 60 },
    livenessProbe: { httpGet: { path: "/healthz", port: "health" }, periodSeconds: 20, timeoutSeconds: 5 },
    readinessProbe: { httpGet: { path: "/readyz", port: "health" }, periodSeconds: 5, timeoutSeconds: 5 },
    resources: { requests: { cpu: "100m", memory: "192Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
  };
  return {
    serviceAccountName: name,
    terminationGracePeriodSeconds: GRACE_SECONDS,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels },
      },
    ],
    containers: [container],
    volumes: [{ name: "tmp", emptyDir: {} }],
  };
}
