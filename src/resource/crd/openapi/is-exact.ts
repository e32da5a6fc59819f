import { z } from "zod";
import { findUnsupportedInRe2 } from "./re2.ts";
import { PRESERVE } from "./schema.ts";
import { type ZodSchema, zodKeywords } from "./zod.ts";

/** The checks that become keywords of a CRD. */
const KEYWORD_CHECKS: ReadonlySet<string> = new Set([
  "greater_than",
  "less_than",
  "multiple_of",
  "number_format",
  "min_length",
  "max_length",
  "length_equals",
  "describe",
  "meta",
]);
/** zod tests these formats by more than their patterns. */
const CODED_FORMATS: ReadonlySet<string> = new Set([
  "url",
  "ipv6",
  "cidrv6",
  "base64",
  "base64url",
  "jwt",
  "credit_card",
  "iban",
]);

/**
 * Whether the CRD that `toOpenApi` makes refuses all that the schema refuses. If it may not, as with a refinement or a
 * transform, only a webhook can refuse a bad object when it is applied. In doubt, the answer is no.
 *
 * Two differences do not count, or nearly every schema would need a webhook. Only zod refuses an integer beyond 2^53,
 * and in a pattern, Go and JavaScript disagree on whether `\s` and `.` match a few rare characters.
 */
export function isExactInCrd(schema: ZodSchema): boolean {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  // A format such as z.email() is its own first check.
  if (![schema, ...(def.checks ?? [])].every((check) => isKeyword(check._zod.def))) return false;
  switch (def.type) {
    case "string":
    case "number":
    case "boolean":
    case "null":
    case "enum":
    case "literal":
    case "any":
    case "unknown":
    case "undefined":
    case "never":
      return true;
    case "object": {
      // A CRD cannot give a schema both to named fields and to the others.
      const fields = Object.values(def.shape);
      if (!def.catchall || acceptsAnything(def.catchall) || prunesOthers(schema, def.catchall)) {
        return fields.every(isExactInCrd);
      }
      return fields.length === 0 && isExactInCrd(def.catchall);
    }
    case "record":
      if (def.mode === "loose") return acceptsAnything(def.valueType);
      return (acceptsAnyText(def.keyType) || def.keyType._zod.values !== undefined) && isExactInCrd(def.valueType);
    case "array":
      return isExactInCrd(def.element);
    case "union":
      return def.options.every(isExactInCrd) && (def.options.every(isLiteral) || isIntOrString(def.options));
    case "prefault":
      return isExactInCrd(def.innerType) && z.safeParse(def.innerType, def.defaultValue).success;
    case "nullable":
    case "default":
    case "optional":
    case "nonoptional":
    case "readonly":
      return isExactInCrd(def.innerType);
    case "catch":
      return true;
    case "lazy":
      return isExactInCrd(def.getter());
    default:
      return false;
  }
}

function isKeyword(def: object): boolean {
  const { check, format = "", pattern } = def as { check?: string; format?: string; pattern?: RegExp };
  if (check !== "string_format") return check === undefined || KEYWORD_CHECKS.has(check);
  return !CODED_FORMATS.has(format) && pattern !== undefined && findUnsupportedInRe2(pattern.source) === undefined;
}

/** A strict object refuses other fields, but the API server removes them first, unless it is told to keep them. */
function prunesOthers(object: ZodSchema, catchall: ZodSchema): boolean {
  return catchall._zod.def.type === "never" && !z.globalRegistry.get(object)?.[PRESERVE];
}

function isLiteral({ _zod: { def } }: ZodSchema): boolean {
  return def.type === "literal" || def.type === "enum" || def.type === "null";
}

/** An int-or-string keeps the bounds of its integer, and the lengths and one pattern of its string. */
function isIntOrString(options: readonly ZodSchema[]): boolean {
  const plain = options.filter(({ _zod: { def } }) => def.type === "number" || def.type === "string");
  const keywords = plain.map(zodKeywords);
  const types = keywords.flatMap(({ type, allOf }) => (allOf ? [] : type));
  return options.length === 2 && types.includes("integer") && types.includes("string");
}

function acceptsAnything({ _zod: { def } }: ZodSchema): boolean {
  return (def.type === "any" || def.type === "unknown") && !def.checks?.length;
}

function acceptsAnyText({ _zod: { def } }: ZodSchema): boolean {
  return def.type === "string" && !("check" in def) && !def.checks?.length;
}
