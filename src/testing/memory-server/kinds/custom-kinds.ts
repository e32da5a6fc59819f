import { type Document, sealed } from "../json.ts";
import { type Cause, invalidValue, requiredValue } from "../refusal.ts";
import type { Rules, ServedKind } from "./served.ts";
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

/** Keyed by a CRD's spec. They hold only what follows from the key, so servers that share them stay independent. */
const SEALED: WeakMap<object, object> = new WeakMap();
const KINDS: WeakMap<object, ServedKind[]> = new WeakMap();

/** The spec as it is stored. */
export function sealedSpec(spec: object): object {
  const known = SEALED.get(spec) ?? sealed(structuredClone(spec));
  SEALED.set(spec, known);
  return known;
}

/** The versions that a stored CRD serves. */
export function kindsOf(crd: Document): ServedKind[] {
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

/** A CRD is served as soon as it is stored, so it is stored with the status that says so. */
export function established(crd: Document): Document {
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

function validateCrd({ metadata, spec }: Document): Cause[] {
  const { group, scope, names, versions } = (spec ?? {}) as Partial<CrdSpec>;
  const needed = { group, scope, "names.plural": names?.plural, "names.kind": names?.kind, versions };
  const causes = Object.entries(needed).flatMap(([field, value]) => (value ? [] : [requiredValue(`spec.${field}`)]));
  if (metadata.name !== `${names?.plural}.${group}`) {
    causes.unshift(invalidValue("metadata.name", metadata.name, 'must be spec.names.plural+"."+spec.group'));
  }
  return causes;
}

export const CRD_RULES: Rules = {
  needsVersion: true,
  generation: ({ spec }) => spec,
  prepare: established,
  validate: validateCrd,
};
