import { z } from "zod";
import { describeIssues } from "../../resource/errors.ts";

/** The parts of a CRD's OpenAPI schema that decide its TypeScript type. */
export interface ImportedSchema {
  type?: "object" | "array" | "string" | "integer" | "number" | "boolean" | undefined;
  description?: string | undefined;
  default?: unknown;
  nullable?: boolean | undefined;
  enum?: unknown[] | undefined;
  required?: string[] | undefined;
  properties?: Record<string, ImportedSchema> | undefined;
  additionalProperties?: ImportedSchema | boolean | undefined;
  items?: ImportedSchema | undefined;
  "x-kubernetes-preserve-unknown-fields"?: boolean | undefined;
  "x-kubernetes-int-or-string"?: boolean | undefined;
  "x-kubernetes-embedded-resource"?: boolean | undefined;
}

/** One version of a kind that someone else has defined. */
export interface ImportedKind {
  group: string;
  version: string;
  kind: string;
  plural: string;
  scope: "Namespaced" | "Cluster";
  schema: ImportedSchema;
  hasStatusSubresource: boolean;
}

/** The API server treats a field that is null as absent. */
function optional<T>(type: z.ZodType<T>): z.ZodType<T | undefined> {
  return type.nullish().transform((value) => value ?? undefined);
}

const flag = optional(z.boolean());
const schema: z.ZodType<ImportedSchema> = z.lazy(() =>
  z.object({
    type: optional(z.enum(["object", "array", "string", "integer", "number", "boolean"])),
    description: optional(z.string()),
    default: z.unknown().optional(),
    nullable: flag,
    enum: optional(z.array(z.unknown())),
    required: optional(z.array(z.string())),
    properties: optional(z.record(z.string(), schema)),
    additionalProperties: optional(z.union([z.boolean(), schema])),
    items: optional(schema),
    "x-kubernetes-preserve-unknown-fields": flag,
    "x-kubernetes-int-or-string": flag,
    "x-kubernetes-embedded-resource": flag,
  }),
);

const label = z.string().regex(/^[a-z][-a-z0-9]*$/, "must be small letters, digits and hyphens");
const validation = optional(z.object({ openAPIV3Schema: optional(schema) }));
const subresources = optional(z.object({ status: z.unknown().optional() }));
const versions = z.array(z.object({ name: label, served: flag, storage: flag, schema: validation, subresources }));

const specSchema = z.object({
  group: z.string().regex(/^[a-z0-9][-a-z0-9.]*$/, "must be a domain"),
  names: z.object({ kind: z.string().regex(/^[A-Za-z][-A-Za-z0-9]*$/, "must be one word"), plural: label }),
  scope: z.enum(["Namespaced", "Cluster"]).default("Namespaced"),
  versions: optional(versions),
});

/** Checks a CRD, and returns the version that is asked for, or else the storage version. */
export function parseCrd(crd: object, origin: string, wanted: string | undefined): ImportedKind {
  if (Reflect.get(crd, "apiVersion") === "apiextensions.k8s.io/v1beta1") {
    throw new Error(
      `${origin}: this CRD is written for apiextensions.k8s.io/v1beta1, which Kubernetes removed in 1.22. Import its v1 form: \`kubectl get crd NAME -o yaml\` prints that from a cluster that has the CRD.`,
    );
  }
  const parsed = specSchema.safeParse(Reflect.get(crd, "spec"));
  if (!parsed.success) throw new Error(`${origin}: ${describeIssues("spec", parsed.error)}.`);
  const { group, names, scope, versions: listed = [] } = parsed.data;
  const served = listed.filter((version) => version.served !== false);
  if (served.length === 0) throw new Error(`${origin}: ${names.kind} has no version that is served.`);
  const chosen = wanted
    ? served.find(({ name }) => [name, `${group}/${name}`].includes(wanted))
    : (served.find(({ storage }) => storage) ?? served[0]);
  if (!chosen) {
    throw new Error(`${origin}: ${names.kind} serves ${served.map(({ name }) => name).join(", ")}, not ${wanted}.`);
  }
  return {
    group,
    version: chosen.name,
    ...names,
    scope,
    schema: chosen.schema?.openAPIV3Schema ?? { "x-kubernetes-preserve-unknown-fields": true },
    hasStatusSubresource: Boolean(chosen.subresources?.status),
  };
}
