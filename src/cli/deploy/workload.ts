import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { SERVICE_PORT } from "../../runtime/webhooks/address.ts";
import type { WebhookNeeds } from "../../runtime/webhooks/needs.ts";
import { WEBHOOK_PORT } from "../run/webhooks.ts";
import { call, choose, itemsOf, mapItems, unlessEmpty, when } from "./expression.ts";
import type { Account } from "./rbac.ts";
import type { Settings, TextMap } from "./settings.ts";

export interface Workload extends Settings {
  /** The arguments that follow `kubactor run`. */
  args: readonly string[];
  webhooks: WebhookNeeds | undefined;
}

const PORTS = { metrics: 8080, secureMetrics: 8443, health: 8081 };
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

/** The labels by which the Pods, and the Service of their metrics, are selected. */
export function buildSelectorLabels({ name }: Account): TextMap {
  return { "app.kubernetes.io/name": name };
}

/**
 * Builds the ServiceAccount, the Services for metrics and webhooks, the PodDisruptionBudget, and a Deployment or else a
 * StatefulSet of shards.
 */
export function buildWorkload(workload: Workload): Manifest[] {
  const { name, namespace, choices } = workload;
  const { replicas, shards } = choices;
  const metadata = { name, namespace };
  const labels = buildSelectorLabels(workload);
  const selector = { matchLabels: labels };
  const template = {
    metadata: {
      labels: call("merge", [labels, choices.podLabels], (own: TextMap, added: TextMap) => ({ ...added, ...own })),
      annotations: unlessEmpty(choices.podAnnotations),
    },
    spec: buildPodSpec(workload),
  };
  const ports = [{ name: "metrics", port: chooseMetricsPort(workload), targetPort: "metrics" }];
  const accountMetadata = { ...metadata, annotations: unlessEmpty(choices.serviceAccount.annotations) };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: accountMetadata },
    // The Service also lists Pods that are not ready, since their metrics are the ones that are needed most.
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: labels, ports },
    },
    ...buildWebhookService(workload),
    // Neither a single Pod nor one that is not ready, say for lack of a right, may keep a node from being drained.
    ...when(choices.podDisruptionBudget.enabled, [
      {
        apiVersion: "policy/v1",
        kind: "PodDisruptionBudget",
        metadata,
        spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector },
      },
    ]),
    {
      apiVersion: "apps/v1",
      kind: choose(shards, "StatefulSet", "Deployment"),
      metadata,
      spec: {
        replicas: choose(shards, shards, replicas),
        serviceName: choose(shards, name, undefined),
        podManagementPolicy: choose(shards, "Parallel", undefined),
        selector,
        template,
      },
    },
  ];
}

function chooseMetricsPort({ choices }: Settings): number {
  return choose(choices.metrics.secure, PORTS.secureMetrics, PORTS.metrics);
}

function buildWebhookService(workload: Workload): Manifest[] {
  const { namespace, webhooks } = workload;
  if (!webhooks) return [];
  const ports = [{ name: "webhook", port: SERVICE_PORT, targetPort: "webhook" }];
  // A Pod is ready only once its caches are filled, and filling them may need conversion.
  const publishNotReadyAddresses = webhooks.converted.length > 0;
  const metadata = { name: formatWebhookServiceName(workload), namespace };
  const spec = { publishNotReadyAddresses, selector: buildSelectorLabels(workload), ports };
  return [{ apiVersion: "v1", kind: "Service", metadata, spec }];
}

function buildPodSpec(workload: Workload): object {
  const { name, choices } = workload;
  const spreadOverNodes = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector: { matchLabels: buildSelectorLabels(workload) },
  };
  const { topologySpreadConstraints: spread } = choices;
  return {
    serviceAccountName: name,
    imagePullSecrets: unlessEmpty(choices.imagePullSecrets),
    terminationGracePeriodSeconds: GRACE_SECONDS,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    nodeSelector: unlessEmpty(choices.nodeSelector),
    tolerations: unlessEmpty(choices.tolerations),
    affinity: unlessEmpty(choices.affinity),
    priorityClassName: unlessEmpty(choices.priorityClassName),
    topologySpreadConstraints: choose(spread, spread, [spreadOverNodes]),
    containers: [buildContainer(workload)],
    volumes: [{ name: "tmp", emptyDir: {} }, ...itemsOf<object>(choices.extraVolumes)],
  };
}

function buildContainer(workload: Workload): object {
  const { imageReference, heapLimit, choices, webhooks } = workload;
  return {
    name: "kubactor",
    image: imageReference,
    imagePullPolicy: unlessEmpty(choices.image.pullPolicy),
    args: buildArgs(workload),
    env: [
      { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      // HOME is left alone, since the image may have installed things there. It is read-only, so caches go to /tmp.
      { name: "XDG_CACHE_HOME", value: "/tmp/.cache" },
      ...when(heapLimit, [{ name: "NODE_OPTIONS", value: `--max-old-space-size=${heapLimit}` }]),
      ...itemsOf<object>(choices.extraEnv),
    ],
    ports: [
      { name: "metrics", containerPort: chooseMetricsPort(workload) },
      { name: "health", containerPort: PORTS.health },
      ...(webhooks ? [{ name: "webhook", containerPort: WEBHOOK_PORT }] : []),
    ],
    ...(webhooks && { lifecycle: { preStop: { sleep: { seconds: DRAIN_SECONDS } } } }),
    startupProbe: { httpGet: { path: "/healthz", port: "health" }, periodSeconds: 2, failureThreshold: 60 },
    livenessProbe: { httpGet: { path: "/healthz", port: "health" }, periodSeconds: 20, timeoutSeconds: 5 },
    readinessProbe: { httpGet: { path: "/readyz", port: "health" }, periodSeconds: 5, timeoutSeconds: 5 },
    resources: unlessEmpty(choices.resources),
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }, ...itemsOf<object>(choices.extraVolumeMounts)],
  };
}

function buildArgs(workload: Workload): string[] {
  const { name, args, choices, webhooks } = workload;
  return [
    "run",
    ...mapItems(args, escapeVariables),
    "--leader-elect",
    `--leader-election-id=${name}`,
    ...when(choices.shards, [`--shard=$(POD_NAME)/${choices.shards}`]),
    ...when(
      choices.metrics.secure,
      ["--metrics-secure", `--metrics-bind-address=0.0.0.0:${PORTS.secureMetrics}`],
      [`--metrics-bind-address=0.0.0.0:${PORTS.metrics}`],
    ),
    `--health-probe-bind-address=0.0.0.0:${PORTS.health}`,
    ...(webhooks ? [`--webhook-service=${formatWebhookServiceName(workload)}`] : []),
    ...itemsOf<string>(choices.extraArgs),
  ];
}

/** Kubernetes would expand a `$(NAME)` in the user's text. */
function escapeVariables(text: string): string {
  return call("replace", ["$", "$$", text], (from: string, to: string, known: string) => known.split(from).join(to));
}
