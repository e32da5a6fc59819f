import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { SERVICE_PORT } from "../../runtime/webhooks/address.ts";
import type { WebhookNeeds } from "../../runtime/webhooks/needs.ts";
import { WEBHOOK_PORT } from "../run/webhooks.ts";
import type { Account } from "./rbac.ts";

export interface Workload extends Account {
  image: string;
  /** The arguments that follow `kubactor run`. */
  args: readonly string[];
  replicas: number;
  shards: number | undefined;
  webhooks: WebhookNeeds | undefined;
}

const PORTS = { metrics: 8080, health: 8081 };
/**
 * Tasks get 20 seconds to finish, and aborted ones get 30 more to end. The grace period exceeds the sum, so that the
 * Lease is still handed over.
 */
const GRACE_SECONDS = 60;
/** How long a Pod that is being deleted goes on answering webhooks, while its Service stops routing to it. */
const DRAIN_SECONDS = 5;

export function formatWebhookServiceName({ name }: Account): string {
  return `${name}-webhook`;
}

/** Builds the ServiceAccount, the Services for metrics and webhooks, and a Deployment, or a StatefulSet if there are shards. */
export function buildWorkload(workload: Workload): Manifest[] {
  const { name, namespace, replicas, shards } = workload;
  const metadata = { name, namespace };
  const labels = { "app.kubernetes.io/name": name };
  const spec = {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: buildPodSpec(workload, labels) },
  };
  const ports = [{ name: "metrics", port: PORTS.metrics, targetPort: "metrics" }];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    // The Service also lists Pods that are not ready, since their metrics are the ones that are needed most.
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: labels, ports },
    },
    ...buildWebhookService(workload, labels),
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

function buildWebhookService(workload: Workload, selector: object): Manifest[] {
  const { namespace, webhooks } = workload;
  if (!webhooks) return [];
  const ports = [{ name: "webhook", port: SERVICE_PORT, targetPort: "webhook" }];
  // A Pod is ready only once its caches are filled, and filling them may need conversion.
  const publishNotReadyAddresses = webhooks.converted.length > 0;
  const metadata = { name: formatWebhookServiceName(workload), namespace };
  return [{ apiVersion: "v1", kind: "Service", metadata, spec: { publishNotReadyAddresses, selector, ports } }];
}

function buildPodSpec(workload: Workload, matchLabels: object): object {
  const { name, image, args, shards, webhooks } = workload;
  const ports = webhooks ? { ...PORTS, webhook: WEBHOOK_PORT } : PORTS;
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
      ...(webhooks ? [`--webhook-service=${formatWebhookServiceName(workload)}`] : []),
    ],
    env: [
      { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      // HOME is left alone, since the image may have installed things there. It is read-only, so caches go to /tmp.
      { name: "XDG_CACHE_HOME", value: "/tmp/.cache" },
    ],
    ports: Object.entries(ports).map(([port, containerPort]) => ({ name: port, containerPort })),
    ...(webhooks && { lifecycle: { preStop: { sleep: { seconds: DRAIN_SECONDS } } } }),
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
