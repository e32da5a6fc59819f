import type { z } from "zod";
import { findUnsupportedInRe2 } from "./re2.ts";
import type { ZodSchema } from "./zod.ts";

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
const CODED_FORMATS: ReadonlySet<string> = new Set(["url", "ipv6", "cidrv6", "base64", "base64url", "jwt"]);

/**
 * Whether the CRD that `toOpenApi` makes refuses all that the schema refuses. If it may not, as with a refinement or a
 * transform, only a webhook can refuse a bad object when it is applied. In doubt, the answer is no.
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
      if (!def.catchall || acceptsAnything(def.catchall) || def.catchall._zod.def.type === "never") {
        return fields.every(isExactInCrd);
      }
      return fields.length === 0 && isExactInCrd(def.catchall);
    }
    case "record":
      return (acceptsAnyText(def.keyType) || def.keyType._zod.values !== undefined) && isExactInCrd(def.valueType);
    case "array":
      return isExactInCrd(def.element);
    case "union":
      return def.options.every((option) => option._zod.values !== undefined && isExactInCrd(option));
    case "nullable":
    case "default":
    case "prefault":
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

function acceptsAnything({ _zod: { def } }: ZodSchema): boolean {
  return (def.type === "any" || def.type === "unknown") && !def.checks?.length;
}

function acceptsAnyText({ _zod: { def } }: ZodSchema): boolean {
  return def.type === "string" && !("check" in def) && !def.checks?.length;
}
