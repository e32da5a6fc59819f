import type { Manifest } from "../../../resource/crd/admission-policy.ts";
import type { Document } from "../json.ts";
import type { ServedKind } from "../kinds/served.ts";
import { ANY } from "../schema/shape.ts";
import { forbidden, StatusError } from "../status-error.ts";
import { evaluateCel } from "./expression.ts";
import type { UncheckedListener } from "./rules.ts";
import { toCelValue } from "./values.ts";

/** A ValidatingAdmissionPolicy as `buildDeletionPolicies` makes it. Its binding has the same name. */
export interface DeletionPolicy extends Manifest {
  spec: {
    matchConstraints: { resourceRules: { apiGroups: string[]; resources: string[] }[] };
    validations: { expression: string; message: string }[];
  };
}

/** Throws the real server's refusal if a policy forbids the deletion of this object. */
export function checkDeletionPolicies(
  {
    deletionPolicies = [],
    onUnchecked,
  }: { deletionPolicies?: readonly DeletionPolicy[]; onUnchecked: UncheckedListener },
  kind: ServedKind,
  object: Document,
): void {
  for (const { metadata, spec } of deletionPolicies) {
    const isAboutKind = spec.matchConstraints.resourceRules.some(
      ({ apiGroups, resources }) => apiGroups.includes(kind.group) && resources.includes(kind.plural),
    );
    if (!isAboutKind) continue;
    const refuse = (why: string): StatusError =>
      forbidden(
        kind,
        object.metadata.name,
        `ValidatingAdmissionPolicy '${metadata.name}' with binding '${metadata.name}' denied request: ${why}`,
      );
    // A policy knows no schema, so it sees the object's JSON types.
    const oldObject = toCelValue(object, ANY);
    for (const { expression, message } of spec.validations) {
      const result = evaluateCel(expression, { oldObject });
      if ("unsupported" in result) onUnchecked(expression, result.unsupported);
      else if ("error" in result) {
        throw new StatusError(
          422,
          "Invalid",
          refuse(`expression '${expression}' resulted in error: ${result.error}`).message,
        );
      } else if (result.value !== true) throw refuse(message);
    }
  }
}
