import type { Kind, ObjectName } from "./object.ts";
import type { AnyResource } from "./resource.ts";

export type Manifest = Pick<Kind, "apiVersion" | "kind"> & { metadata: ObjectName; [field: string]: unknown };

/** The admission policy and binding that enforce a resource's `deletionRules`, which a CRD's own rules never see. */
export function policiesOf({ definition, location }: AnyResource): Manifest[] {
  if (!definition?.deletionRules?.length || !location) return [];
  const apiVersion = "admissionregistration.k8s.io/v1";
  const name = `delete.${location.plural}.${definition.group}`;
  const resourceRule = {
    apiGroups: [definition.group],
    apiVersions: [definition.version],
    resources: [location.plural],
    operations: ["DELETE"],
  };
  const spec = {
    failurePolicy: "Fail",
    matchConstraints: { resourceRules: [resourceRule] },
    // So that `self` is the object here, as it is in a CRD's rules.
    validations: definition.deletionRules.map(({ rule, message }) => ({
      expression: `[oldObject].all(self, ${rule})`,
      message,
      reason: "Forbidden",
    })),
  };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata: { name }, spec },
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata: { name },
      spec: { policyName: name, validationActions: ["Deny"] },
    },
  ];
}
