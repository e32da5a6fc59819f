import type { Kind, ObjectName } from "../object.ts";
import type { AnyResource } from "../resource.ts";

export type Manifest = Pick<Kind, "apiVersion" | "kind"> & { metadata: ObjectName; [field: string]: unknown };

/** What the API server checks when someone creates an object of a kind, or changes its spec. */
export interface AdmissionRules {
  /** A kind from `defineResource`. */
  resource: Kind;
  /** CEL expressions by name. A rule reads one as `variables.<name>`, and it is worked out at most once. */
  variables?: Record<string, string>;
  /** CEL rules over `object`, which may ask `authorizer` about the author's rights. */
  rules: readonly { rule: string; message: string }[];
}

/** The admission policy and binding that enforce a resource's `deletionRules`, which a CRD's own rules never see. */
export function buildDeletionPolicies(resource: AnyResource): Manifest[] {
  const { deletionRules = [] } = resource.definition ?? {};
  // Wrapping the rule in `all` binds `self` to the object, as in a CRD's rules.
  const rules = deletionRules.map(({ rule, message }) => ({ rule: `[oldObject].all(self, ${rule})`, message }));
  return rules.length > 0 ? buildPolicyWithBinding("delete", ["DELETE"], { resource, rules }) : [];
}

/** The admission policy and binding that enforce an operator's `admission`. A CRD's own rules cannot see the author. */
export function buildAdmissionPolicies(admission: AdmissionRules): Manifest[] {
  // Whoever only edits labels or finalizers, such as the garbage collector, is not the author of the spec.
  const expression = "oldObject == null || object.?spec != oldObject.?spec";
  return buildPolicyWithBinding("write", ["CREATE", "UPDATE"], admission, [{ name: "writes-spec", expression }]);
}

function buildPolicyWithBinding(
  prefix: string,
  operations: string[],
  { resource, variables, rules }: AdmissionRules,
  matchConditions?: object[],
): Manifest[] {
  const { definition, location }: AnyResource = resource;
  if (!definition || !location) {
    throw new Error(
      `${resource.kind} is defined elsewhere, so it cannot have admission rules. Give a kind from defineResource.`,
    );
  }
  const name = `${prefix}.${location.plural}.${definition.group}`;
  const resourceRule = {
    apiGroups: [definition.group],
    apiVersions: [definition.version],
    resources: [location.plural],
    operations,
  };
  const spec = {
    failurePolicy: "Fail",
    matchConstraints: { resourceRules: [resourceRule] },
    ...(matchConditions && { matchConditions }),
    ...(variables && { variables: Object.entries(variables).map(([key, expression]) => ({ name: key, expression })) }),
    validations: rules.map(({ rule, message }) => ({ expression: rule, message, reason: "Forbidden" })),
  };
  return bindPolicy(name, spec);
}

/** A ValidatingAdmissionPolicy, and the binding that enforces it in the whole cluster. */
export function bindPolicy(name: string, spec: object): Manifest[] {
  const apiVersion = "admissionregistration.k8s.io/v1";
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
