import type { CompiledController } from "../../core/controller.ts";
import { isExactInCrd } from "../../resource/crd/openapi/is-exact.ts";
import type { AnyResource } from "../../resource/resource.ts";

/** The webhooks that the controllers of one operator need. */
export interface WebhookNeeds {
  /** The controllers that check more than their CRD does. */
  validating: CompiledController[];
  /** The kinds that have previous versions. */
  converted: AnyResource[];
}

/** Returns undefined if the CRDs do all that is needed. */
export function findWebhookNeeds(controllers: readonly CompiledController[]): WebhookNeeds | undefined {
  const validating = controllers.filter(needsValidation).toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const converted = [...new Set(validating.map(({ resource }) => resource).filter(hasPreviousVersions))];
  return validating.length > 0 ? { validating, converted } : undefined;
}

export function hasPreviousVersions({ definition }: AnyResource): boolean {
  return Object.keys(definition?.previous ?? {}).length > 0;
}

/** Says why a controller cannot do without its webhook. Returns undefined if it repeats all that the webhook checks. */
export function explainWebhookNeed({ resource, options }: CompiledController): string | undefined {
  if (hasPreviousVersions(resource)) return `${resource.kind} has previous versions, which a webhook must convert`;
  return options.validate && `The ${resource.kind} controller has validate, which a webhook must call`;
}

function needsValidation({ resource, options }: CompiledController): boolean {
  if (options.validate ?? (options.checkSpec && resource.location)) return true;
  // The API server checks a write only against the schema of the version in which it is made.
  return (
    resource.definition !== undefined && (hasPreviousVersions(resource) || !isExactInCrd(resource.definition.spec))
  );
}
