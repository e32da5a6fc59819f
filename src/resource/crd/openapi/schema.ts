import { isDeepStrictEqual } from "node:util";

/** A CRD's `JSONSchemaProps`, as far as kubactor writes them. */
export interface OpenApiSchema {
  type?: "object" | "array" | "string" | "integer" | "number" | "boolean";
  title?: string;
  description?: string;
  example?: unknown;
  default?: unknown;
  nullable?: boolean;
  enum?: unknown[];
  format?: string;
  pattern?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  multipleOf?: number;
  items?: OpenApiSchema;
  minItems?: number;
  maxItems?: number;
  properties?: Record<string, OpenApiSchema>;
  additionalProperties?: OpenApiSchema;
  required?: string[];
  minProperties?: number;
  maxProperties?: number;
  allOf?: OpenApiSchema[];
  anyOf?: OpenApiSchema[];
  oneOf?: OpenApiSchema[];
  "x-kubernetes-preserve-unknown-fields"?: boolean;
  "x-kubernetes-int-or-string"?: boolean;
  "x-kubernetes-embedded-resource"?: boolean;
  "x-kubernetes-list-type"?: "atomic" | "set" | "map";
  "x-kubernetes-list-map-keys"?: readonly string[];
  "x-kubernetes-map-type"?: "atomic" | "granular";
  "x-kubernetes-validations"?: readonly { readonly rule: string }[];
}

export type Key = keyof OpenApiSchema;
export const PRESERVE = "x-kubernetes-preserve-unknown-fields";
export const INT_OR_STRING = "x-kubernetes-int-or-string";
export const RULES = "x-kubernetes-validations";

export const LIMITS: Key[] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
export const BOUNDS: Key[] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
/** The keywords that the API server allows inside `allOf`, `anyOf` and `oneOf`, besides those that nest. */
export const CHECKS: Key[] = ["enum", "format", "pattern", "required", ...LIMITS, ...BOUNDS];
export const JUNCTORS = ["allOf", "anyOf", "oneOf"] as const;
/** The extensions that change how a value is stored or judged, and so must never be lost. */
export const BEHAVIOURS: Key[] = [
  RULES,
  "x-kubernetes-embedded-resource",
  "x-kubernetes-list-type",
  "x-kubernetes-list-map-keys",
  "x-kubernetes-map-type",
];
export const EXTENSIONS: Key[] = [...BEHAVIOURS, PRESERVE, INT_OR_STRING];

export function anything(): OpenApiSchema {
  return { [PRESERVE]: true, nullable: true };
}

export function onlyNull(): OpenApiSchema {
  return orNull({ type: "string", enum: [null] });
}

/**
 * Allows null too. An `enum` moves under `allOf`, because the API server fails null against any `enum`, even one that
 * lists it, but does not test null against `allOf`.
 */
export function orNull({ enum: values, ...schema }: OpenApiSchema): OpenApiSchema {
  return compact({ ...schema, nullable: true, allOf: distinct(schema.allOf, values && [{ enum: values }]) });
}

export function isAnything(schema: OpenApiSchema): boolean {
  return schema.type === undefined && schema[PRESERVE] === true;
}

export function isEmpty(schema: OpenApiSchema): boolean {
  return Object.keys(schema).length === 0;
}

/**
 * The keywords for an object's `named` fields and its other fields. A CRD cannot give a schema to both, so if there are
 * both, the other fields are kept unchecked.
 */
export function objectFields(named: [string, OpenApiSchema][], rest: OpenApiSchema | undefined): OpenApiSchema {
  if (named.length > 0) return { properties: Object.fromEntries(named), [PRESERVE]: rest && true };
  return rest && isAnything(rest) ? { [PRESERVE]: true } : { additionalProperties: rest };
}

export function fieldsByName(objects: OpenApiSchema[]): Map<string, OpenApiSchema[]> {
  const fields = new Map<string, OpenApiSchema[]>();
  for (const [name, field] of objects.flatMap((object) => Object.entries(object.properties ?? {}))) {
    fields.set(name, [...(fields.get(name) ?? []), field]);
  }
  return fields;
}

export function pick(schema: OpenApiSchema, keys: Key[]): OpenApiSchema {
  return compact(Object.fromEntries(keys.map((key) => [key, schema[key]])));
}

export function compact<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}

/** Joins lists without repeats. Returns undefined if that leaves nothing, so that the keyword is left out. */
export function distinct<T>(...lists: (readonly T[] | undefined)[]): T[] | undefined {
  const all = lists.flatMap((list) => list ?? []);
  const kept = all.filter((item, index) => all.findIndex((other) => isDeepStrictEqual(other, item)) === index);
  return kept.length > 0 ? kept : undefined;
}

export function unsupportedSchemaError(path: string, problem: string, fix: string): Error {
  return new Error(`${path} ${problem}, which a CRD cannot express. ${fix}`);
}
