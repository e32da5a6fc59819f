import type { Manifest } from "../../../resource/crd/admission-policy.ts";
import { CRD, type Crd, formatCrdName } from "../../../resource/crd/crd.ts";
import type { AnyResource } from "../../../resource/resource.ts";
import { choose, includes, mapItems, when } from "../expression.ts";
import type { Account } from "../rbac.ts";
import type { ChartValues } from "./values.ts";

// What `helm uninstall` leaves in the cluster, and when it is refused.

const POLICY_API = "admissionregistration.k8s.io/v1";
const KEEP = "helm.sh/resource-policy";

/** Keeps the CRDs. Their policies stay too, or anyone who may patch status could leave commands for the next release. */
export function keepDefinitions(definitions: Manifest[], { crds }: ChartValues): Manifest[] {
  const kept = definitions.map((manifest) => {
    const { annotations } = manifest.metadata as Crd["metadata"];
    const withPolicy = annotations
      ? { ...annotations, [KEEP]: choose(crds.keep, "keep", undefined) }
      : choose(crds.keep, { [KEEP]: "keep" }, undefined);
    return { ...manifest, metadata: { ...manifest.metadata, annotations: withPolicy } };
  });
  return when(crds.enabled, kept);
}

/**
 * Keeps the Roles and RoleBindings that may have the process's finalizer. If they were deleted they would linger, and the
 * next release would take them over and then let them go, which would leave it without rights.
 */
export function keepProtectedRoles(rbac: Manifest[], names: readonly string[], values: ChartValues): Manifest[] {
  return mapItems(rbac, (manifest) => {
    const { name, namespace } = manifest.metadata;
    if (!namespace || !names.includes(name)) return manifest;
    const annotations = choose(includes(values.watchNamespaces, namespace), { [KEEP]: "keep" }, undefined);
    return { ...manifest, metadata: { ...manifest.metadata, annotations } };
  });
}

/**
 * Refuses an uninstall while objects may be stored in a previous version, since nothing could read those once the
 * conversion webhook is gone. Helm first creates a ConfigMap, which a policy admits only if the CRD lists just the
 * current version as stored. Unlike a Job, that needs no image and no rights.
 */
export function buildUninstallCheck(
  account: Account,
  converted: readonly AnyResource[],
  values: ChartValues,
): Manifest[] {
  if (converted.length === 0) return [];
  const name = `${account.name}-uninstall`;
  const annotations = {
    "helm.sh/hook": "pre-delete",
    "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
  };
  const hook = { apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace: account.namespace, annotations } };
  const policyName = `${name}.${account.namespace}.kubactor.dev`;
  const policy = {
    failurePolicy: "Fail",
    paramKind: { apiVersion: CRD.apiVersion, kind: CRD.kind },
    matchConstraints: {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": account.namespace } },
      resourceRules: [
        {
          apiGroups: [""],
          apiVersions: ["v1"],
          resources: ["configmaps"],
          resourceNames: [name],
          operations: ["CREATE"],
        },
      ],
    },
    validations: [
      {
        expression: "params.spec.versions.all(one, one.storage || !(one.name in params.status.storedVersions))",
        messageExpression:
          "'Objects of ' + params.metadata.name + ' may still be stored in a previous version, which only this operator can read. Uninstall again once storedVersions in the status of that CRD has one entry. To keep the release, roll it back to its latest revision.'",
      },
    ],
  };
  const bindings = converted.map(formatCrdName).map((crd) => ({
    apiVersion: POLICY_API,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: { name: `${crd}.${policyName}` },
    spec: { policyName, paramRef: { name: crd, parameterNotFoundAction: "Allow" }, validationActions: ["Deny"] },
  }));
  return when<Manifest>(values.crds.enabled, [
    { apiVersion: POLICY_API, kind: "ValidatingAdmissionPolicy", metadata: { name: policyName }, spec: policy },
    ...bindings,
    hook,
  ]);
}
