import { findUnsupportedInRe2, toRe2 } from "./re2.ts";
import { BOUNDS, distinct, onlyNull, type OpenApiSchema, pick, unsupportedSchemaError } from "./schema.ts";
import { type ZodSchema, zodKeywords } from "./zod.ts";

/** The formats that mean the same to zod and to the API server. Its "duration", for one, is Go's and not ISO 8601. */
const SHARED_FORMATS = ["date-time", "date", "email", "uri", "uuid", "ipv4", "ipv6"];
/** zod publishes a pattern for these formats, but accepts more than it matches, such as "::ffff:10.0.0.1". */
const UNUSED_PATTERNS = ["ipv6", "cidrv6"];

export function convertNumber(schema: ZodSchema): OpenApiSchema {
  const converted = pick(zodKeywords(schema), ["type", "allOf", ...BOUNDS]);
  for (const bound of ["minimum", "maximum"] as const) {
    // zod bounds every integer by what JavaScript can hold, which is noise in a CRD.
    if (Math.abs(converted[bound] ?? 0) >= Number.MAX_SAFE_INTEGER) delete converted[bound];
  }
  if (converted.minimum === undefined) delete converted.exclusiveMinimum;
  if (converted.maximum === undefined) delete converted.exclusiveMaximum;
  return converted;
}

export function convertString(schema: ZodSchema, path: string): OpenApiSchema {
  const { format = "", minLength, maxLength, pattern, allOf = [{ pattern }] } = zodKeywords(schema);
  // A format such as z.email() is its own first check. Only the checks still know their patterns' flags.
  const checks = [schema, ...(schema._zod.def.checks ?? [])].map(
    (check) => check._zod.def as { format?: string; pattern?: RegExp },
  );
  const [first, ...more] = allOf.flatMap(({ pattern: source }) => {
    if (source === undefined) return [];
    const check = checks.find((each) => each.pattern?.source === source);
    if (UNUSED_PATTERNS.includes(check?.format ?? "")) return [];
    const lacking = findUnsupportedInRe2(source);
    if (lacking === undefined) return [{ pattern: toRe2(source, check?.pattern?.flags ?? "") }];
    // The user did not write the pattern of a built-in format, and zod still checks it.
    if (check?.format !== "regex") return [];
    throw unsupportedSchemaError(
      path,
      `has ${lacking} in /${source}/`,
      "Rewrite it in Go's RE2 syntax, or test it in .refine().",
    );
  });
  return {
    type: "string",
    format: SHARED_FORMATS.includes(format) ? format : undefined,
    minLength,
    maxLength,
    ...first,
    allOf: distinct(more),
  };
}

export function convertLiteral(value: unknown, path: string): OpenApiSchema {
  if (value === null) return onlyNull();
  if (typeof value === "number") return { type: Number.isInteger(value) ? "integer" : "number", enum: [value] };
  const type = typeof value;
  if (type === "string" || type === "boolean") return { type, enum: [value] };
  throw unsupportedSchemaError(path, `has a ${type} literal`, "Use a string, a number or a boolean.");
}
