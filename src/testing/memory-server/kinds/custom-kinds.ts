import { type Document, freezeSorted } from "../json.ts";
import { type StatusCause, invalidValue, requiredValue } from "../status-error.ts";
import type { KindRules, ServedKind } from "./served.ts";
import { ANY, asRoot, type Shape } from "../schema/shape.ts";

interface CrdSpec {
  group: string;
  scope: string;
  names: { kind: string; plural: string; singular?: string; listKind?: string; shortNames?: string[] };
  versions: {
    name: string;
    served?: boolean;
    storage?: boolean;
    subresources?: { status?: object };
    selectableFields?: { jsonPath: string }[];
    schema?: { openAPIV3Schema?: Shape };
  }[];
}

/**
 * Caches that are keyed by a CRD's spec. Each value depends only on its key, so servers that share them stay
 * independent.
 */
const FROZEN_SPECS: WeakMap<object, object> = new WeakMap();
const KINDS: WeakMap<object, ServedKind[]> = new WeakMap();

/** Returns a CRD's spec in the form in which it is stored. */
export function freezeSpec(spec: object): object {
  const known = FROZEN_SPECS.get(spec) ?? freezeSorted(structuredClone(spec));
  FROZEN_SPECS.set(spec, known);
  return known;
}

/** Lists the versions that a stored CRD serves. */
export function listServedVersions(crd: Document): ServedKind[] {
  const spec = crd.spec as CrdSpec;
  const known = KINDS.get(spec);
  if (known) return known;
  const { group, names } = spec;
  const kinds = spec.versions
    .filter(({ served }) => served)
    .map(({ name, subresources, selectableFields, schema }): ServedKind => {
      const hasStatus = subresources?.status !== undefined;
      return {
        apiVersion: `${group}/${name}`,
        group,
        kind: names.kind,
        plural: names.plural,
        singular: names.singular ?? names.kind.toLowerCase(),
        listKind: names.listKind ?? `${names.kind}List`,
        shortNames: names.shortNames,
        resource: `${names.plural}.${group}`,
        namespaced: spec.scope === "Namespaced",
        hasStatus,
        custom: true,
        shape: asRoot(schema?.openAPIV3Schema ?? ANY),
        needsVersion: true,
        selectable: selectableFields?.map(({ jsonPath }) => jsonPath.slice(1)),
        generation: (object) => ({ ...object, metadata: undefined }),
      };
    });
  KINDS.set(spec, kinds);
  return kinds;
}

/** Adds the status of an established CRD, since this server serves a CRD as soon as it is stored. */
export function markEstablished(crd: Document): Document {
  const { names, versions } = (crd.spec ?? {}) as Partial<CrdSpec>;
  const conditions = [
    { type: "NamesAccepted", status: "True", reason: "NoConflicts", message: "no conflicts found" },
    {
      type: "Established",
      status: "True",
      reason: "InitialNamesAccepted",
      message: "the initial names have been accepted",
    },
  ];
  const storedVersions = versions?.filter(({ storage }) => storage).map(({ name }) => name);
  return { ...crd, status: { acceptedNames: names, conditions, storedVersions } };
}

function validateCrd({ metadata, spec }: Document): StatusCause[] {
  const { group, scope, names, versions } = (spec ?? {}) as Partial<CrdSpec>;
  const needed = { group, scope, "names.plural": names?.plural, "names.kind": names?.kind, versions };
  const causes = Object.entries(needed).flatMap(([field, value]) => (value ? [] : [requiredValue(`spec.${field}`)]));
  if (metadata.name !== `${names?.plural}.${group}`) {
    causes.unshift(invalidValue("metadata.name", metadata.name, 'must be spec.names.plural+"."+spec.group'));
  }
  return causes;
}

export const CRD_RULES: KindRules = {
  needsVersion: true,
  generation: ({ spec }) => spec,
  prepare: markEstablished,
  validate: validateCrd,
};
