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

/** Whoever only edits labels or finalizers, such as the garbage collector, is not the author of the spec. */
export const WRITES_SPEC: object = {
  name: "writes-spec",
  expression: "oldObject == null || object.?spec != oldObject.?spec",
};

/** The admission policy and binding that enforce a resource's `deletionRules`, which a CRD's own rules never see. */
export function buildDeletionPolicies(resource: AnyResource): Manifest[] {
  const { deletionRules = [] } = resource.definition ?? {};
  // Wrapping the rule in `all` binds `self` to the object, as in a CRD's rules.
  const rules = deletionRules.map(({ rule, message }) => ({ rule: `[oldObject].all(self, ${rule})`, message }));
  return rules.length > 0 ? buildPolicyWithBinding("delete", ["DELETE"], { resource, rules }) : [];
}

/** The admission policy and binding that enforce an operator's `admission`. A CRD's own rules cannot see the author. */
export function buildAdmissionPolicies(admission: AdmissionRules): Manifest[] {
  return buildPolicyWithBinding("write", ["CREATE", "UPDATE"], admission, [WRITES_SPEC]);
}

/**
 * The admission policy and binding that enforce a resource's `rules` on writes in its previous versions. The API server
 * checks a write only against the CRD's rules for the version in which it is made.
 */
export function buildVersionPolicies(resource: AnyResource): Manifest[] {
  const { rules: given = [], previous = {}, version } = resource.definition ?? {};
  if (given.length === 0 || Object.keys(previous).length === 0) return [];
  const rules = given.map(({ rule, message = `failed rule: ${rule.replace(/\s+/g, " ")}`, optionalOldSelf }) => {
    const old = optionalOldSelf ? "oldObject == null ? optional.none() : optional.of(oldObject)" : "oldObject";
    const bound = `[object].all(self, [${old}].all(oldSelf, ${rule}))`;
    return { rule: /\boldSelf\b/.test(rule) && !optionalOldSelf ? `oldObject == null || ${bound}` : bound, message };
  });
  const inPrevious = { name: "in-previous-version", expression: `request.requestKind.version != "${version}"` };
  return buildPolicyWithBinding("versions", ["CREATE", "UPDATE"], { resource, rules }, [WRITES_SPEC, inPrevious]);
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
