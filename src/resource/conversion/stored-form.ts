import type { z } from "zod";
import { toOpenApi } from "../crd/openapi/convert.ts";
import { type OpenApiSchema, PRESERVE } from "../crd/openapi/schema.ts";
import { isRecord } from "../object.ts";

const structuralSchemas: WeakMap<z.ZodType, OpenApiSchema> = new WeakMap();
const UNCHECKED: OpenApiSchema = { [PRESERVE]: true, nullable: true };
const EMBEDDED_FIELDS = ["apiVersion", "kind", "metadata"];

/**
 * Copies a spec into the form that the API server would give it: without unknown fields, with the CRD's defaults, and
 * with its keys sorted. The server fills no defaults into the result of a conversion. It would add them at the next
 * write, and raise the generation for that.
 */
export function toStoredForm(schema: z.ZodType, spec: unknown): unknown {
  const structural = structuralSchemas.get(schema) ?? toOpenApi(schema, "spec");
  structuralSchemas.set(schema, structural);
  return fitValue(structural, spec);
}

function fitValue(schema: OpenApiSchema, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => fitValue(schema.items ?? UNCHECKED, item));
  if (!isRecord(value)) return value;
  const keys = [...new Set([...Object.keys(value), ...Object.keys(schema.properties ?? {})])].sort();
  const members = keys.flatMap((key): [string, unknown][] => {
    const inner = findMemberSchema(schema, key);
    const given = Object.hasOwn(value, key) ? value[key] : undefined;
    const member = given === undefined || (given === null && !inner?.nullable) ? inner?.default : given;
    return inner && member !== undefined ? [[key, fitValue(inner, member)]] : [];
  });
  return Object.fromEntries(members);
}

function findMemberSchema(schema: OpenApiSchema, key: string): OpenApiSchema | undefined {
  const { properties = {}, additionalProperties } = schema;
  if (schema["x-kubernetes-embedded-resource"] && EMBEDDED_FIELDS.includes(key)) return UNCHECKED;
  if (Object.hasOwn(properties, key)) return properties[key];
  return additionalProperties ?? (schema[PRESERVE] ? UNCHECKED : undefined);
}
