import { z } from "zod";
import type { OpenApiSchema } from "./schema.ts";

export type ZodSchema = z.core.$ZodType;
/** Converts a schema inside the current one. `step` is what it adds to the path. */
export type Descend = (inner: ZodSchema, step?: string) => OpenApiSchema;

/** What zod's own converter makes of a schema, without its metadata. */
export function zodKeywords(schema: ZodSchema): OpenApiSchema {
  return z.toJSONSchema(schema, { target: "openapi-3.0", io: "input", metadata: z.registry() }) as OpenApiSchema;
}

export function isRequired(schema: ZodSchema): boolean {
  return schema._zod.optin === undefined;
}
