import type { CompiledController } from "../../core/controller.ts";
import { type Manifest, WRITES_SPEC } from "../../resource/crd/admission-policy.ts";
import { CRD, formatCrdName } from "../../resource/crd/crd.ts";
import { Secret } from "../../resource/built-in.ts";
import { groupOf, type Kind, type LabelSelector } from "../../resource/object.ts";
import type { Right } from "../../resource/right.ts";
import type { Scope } from "../scope.ts";
import {
  formatValidationPath,
  nameConfiguration,
  nameSecret,
  toWebhookClient,
  type WebhookAddress,
} from "./address.ts";
import type { WebhookNeeds } from "./needs.ts";

export const WEBHOOK_CONFIGURATION: Kind = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "ValidatingWebhookConfiguration",
  location: { plural: "validatingwebhookconfigurations", namespaced: false },
};

/** How long the API server waits for an answer. A check that it may skip holds a write up for less. */
export const TIMEOUT_SECONDS = { validate: 10, schema: 3 } as const;

const NAMESPACE_LABEL = "kubernetes.io/metadata.name";

/** A kind such as ConfigMap has no `spec`. So for a kind of someone else's, all but metadata and status counts as one. */
const WRITES_CONTENT = {
  name: "writes-content",
  expression:
    "oldObject == null || [object, oldObject].exists(one, one.exists(key, !(key in ['metadata', 'status']) && object[?key] != oldObject[?key]))",
};

/** Builds the configuration by which the API server has the objects in `scope` validated. */
export function buildWebhookConfiguration(
  needs: WebhookNeeds,
  address: WebhookAddress,
  scope: Scope = {},
): Manifest & { webhooks: object[] } {
  const { apiVersion, kind } = WEBHOOK_CONFIGURATION;
  return {
    apiVersion,
    kind,
    metadata: { name: nameConfiguration(address, needs) },
    webhooks: needs.validating.flatMap((controller) => buildWebhooks(controller, address, scope)),
  };
}

/** The rights of the webhook server. Each is limited to its own objects. */
export function webhookRights(needs: WebhookNeeds, address: WebhookAddress, namespace: string): Right[] {
  const verbs = ["get", "list", "watch", "patch"] as const;
  const secret = nameSecret(address, needs, namespace);
  const crds = needs.converted.map(formatCrdName);
  return [
    { resource: Secret, verbs: [...verbs, "create"], names: [secret.name], namespace: secret.namespace },
    { resource: WEBHOOK_CONFIGURATION, verbs, names: [nameConfiguration(address, needs)] },
    ...(crds.length > 0 ? [{ resource: CRD, verbs, names: crds }] : []),
  ];
}

function buildWebhooks(
  { name, resource, options }: CompiledController,
  address: WebhookAddress,
  scope: Scope,
): object[] {
  const plural = resource.location?.plural ?? "";
  const toRules = (target: string, operations: string[]): object[] => [
    {
      apiGroups: [groupOf(resource)],
      apiVersions: [resource.apiVersion.split("/").at(-1)],
      resources: [target],
      operations,
    },
  ];
  // A webhook on a kind such as Pod must not keep its own server, or the cluster, from starting.
  const exempt = resource.builtIn ? ["kube-system", ...("service" in address ? [address.service.namespace] : [])] : [];
  const shared = {
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: toWebhookClient(address, formatValidationPath(name)),
    // The controller repeats the check of the schema, so that alone may be skipped while nobody answers.
    failurePolicy: options.validate ? "Fail" : "Ignore",
    timeoutSeconds: options.validate ? TIMEOUT_SECONDS.validate : TIMEOUT_SECONDS.schema,
    matchPolicy: "Equivalent",
    matchConditions: [resource.definition ? WRITES_SPEC : WRITES_CONTENT],
    namespaceSelector: joinSelectors(
      scope.namespaces && {
        matchExpressions: [{ key: NAMESPACE_LABEL, operator: "In", values: [...scope.namespaces] }],
      },
      exempt.length > 0
        ? { matchExpressions: [{ key: NAMESPACE_LABEL, operator: "NotIn", values: exempt }] }
        : undefined,
    ),
  };
  const { scale, previous = {} } = resource.definition ?? {};
  const isScaled = scale !== undefined || Object.values(previous).some((version) => version.scale);
  return [
    {
      name: `spec.${name}.kubactor.dev`,
      rules: toRules(plural, ["CREATE", "UPDATE"]),
      objectSelector: joinSelectors(options.selector, scope.selector),
      ...shared,
    },
    // A Scale has no labels to select by.
    ...(isScaled
      ? [{ name: `scale.${name}.kubactor.dev`, rules: toRules(`${plural}/scale`, ["UPDATE"]), ...shared }]
      : []),
  ];
}

function joinSelectors(...selectors: (LabelSelector | undefined)[]): object | undefined {
  const matchExpressions = selectors.flatMap((selector) => [
    ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...(selector?.matchExpressions ?? []),
  ]);
  return matchExpressions.length > 0 ? { matchExpressions } : undefined;
}
