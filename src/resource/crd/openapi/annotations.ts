import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import {
  compact,
  distinct,
  EXTENSIONS,
  type Key,
  LIMITS,
  type OpenApiSchema,
  pick,
  unsupportedSchemaError,
  RULES,
} from "./schema.ts";
import type { ZodSchema } from "./zod.ts";

const META: Key[] = ["title", "description", "example", "format", ...LIMITS, ...EXTENSIONS];

/** Adds the keywords from a schema's `.meta()` and `.describe()`. */
export function withMeta(converted: OpenApiSchema, schema: ZodSchema, path: string): OpenApiSchema {
  const meta = z.globalRegistry.get(schema) ?? {};
  const unknown = Object.keys(meta).find((key) => key.startsWith("x-kubernetes-") && !EXTENSIONS.includes(key as Key));
  if (unknown) {
    throw unsupportedSchemaError(path, `has the unknown extension ${unknown}`, `Use one of ${EXTENSIONS.join(", ")}.`);
  }
  const own = pick(meta as OpenApiSchema, META);
  return compact({ ...converted, ...own, [RULES]: distinct(converted[RULES], own[RULES]) });
}

/**
 * Adds a schema's default. If storing the default would change what the controller sees, it is left out, and only zod
 * applies it.
 */
export function withDefault(inner: OpenApiSchema, def: z.core.$ZodDefaultDef | z.core.$ZodPrefaultDef): OpenApiSchema {
  const value: unknown = def.defaultValue;
  // A default given as a function is called on each read.
  const constant = isDeepStrictEqual(value, def.defaultValue);
  const parsed = z.safeParse(def.innerType, value);
  // zod hands a .default() out unparsed, but would parse it once the API server had stored it.
  const storable = constant && parsed.success && (def.type === "prefault" || isDeepStrictEqual(parsed.data, value));
  return { ...inner, default: storable && value !== null ? withNestedDefaults(value, inner) : undefined };
}

/**
 * Fills in the defaults inside a default. The API server tests a default against its CEL rules as written, before it
 * applies the inner defaults.
 */
function withNestedDefaults(value: unknown, { properties }: OpenApiSchema): unknown {
  if (!properties || typeof value !== "object" || value === null) return value;
  const fields = new Map(Object.entries(value));
  for (const [name, property] of Object.entries(properties)) {
    fields.set(
      name,
      fields.get(name) === undefined ? property.default : withNestedDefaults(fields.get(name), property),
    );
  }
  return compact(Object.fromEntries(fields));
}
