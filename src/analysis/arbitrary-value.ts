import fc, { type Arbitrary } from "fast-check";
import type { z } from "zod";
import { toStoredForm } from "../resource/conversion/stored-form.ts";
import { toOpenApi } from "../resource/crd/openapi/convert.ts";
import { INT_OR_STRING, type OpenApiSchema, PRESERVE } from "../resource/crd/openapi/schema.ts";

// This file loads fast-check, so import it only when it is needed.

/** How far a value without a bound goes beyond its other bound, or from zero. */
const REACH = { number: 10_000, text: 12, items: 3 } as const;
/** Each repair may uncover an issue further out. */
const REPAIRS = 6;

const WORD: Arbitrary<string> = fc.stringMatching(/^[a-z][a-z0-9]{0,7}$/);
const TIME: Arbitrary<string> = fc
  .integer({ min: 0, max: 2 ** 31 - 1 })
  .map((seconds) => new Date(seconds * 1000).toISOString().replace(".000", ""));
const FORMATS: Partial<Record<string, Arbitrary<string>>> = {
  "date-time": TIME,
  date: TIME.map((time) => time.slice(0, 10)),
  email: WORD.map((word) => `${word}@example.com`),
  uri: WORD.map((word) => `https://example.com/${word}`),
  uuid: fc.uuid({ version: 4 }),
  ipv4: fc.ipV4(),
  ipv6: fc.ipV6(),
};

/**
 * Generates JSON values that a zod schema accepts, in the form in which the API server would store them. It gives
 * `undefined` for a draw that cannot be made to fit, so that a schema which is hard to meet cannot make it loop.
 *
 * It cannot see into a refinement. It tries a field's default and its `.meta({ example })`, and leaves out a field or
 * an item that is refused. It throws if the schema has no form in a CRD.
 */
export function arbitraryValue(schema: z.ZodType, where: string): Arbitrary<unknown> {
  return fromSchema(toOpenApi(schema, where)).map((value) => repair(schema, value));
}

function repair(schema: z.ZodType, drawn: unknown): unknown {
  let value = drawn;
  for (let round = 0; round < REPAIRS; round++) {
    value = toStoredForm(schema, value);
    let issues: readonly z.core.$ZodIssue[] | undefined;
    try {
      issues = schema.safeParse(structuredClone(value)).error?.issues;
    } catch {
      // Zod lets through what a transform or a refinement throws.
      return undefined;
    }
    if (!issues) return value;
    for (const issue of issues.toReversed()) removeRefused(value, issue);
  }
  return undefined;
}

/** Removes the innermost part of the issue's path that exists. So an object goes if it lacks a required field. */
function removeRefused(value: unknown, issue: z.core.$ZodIssue): void {
  const paths = issue.code === "unrecognized_keys" ? issue.keys.map((key) => [...issue.path, key]) : [issue.path];
  const remove = (parent: unknown, [key, ...rest]: PropertyKey[]): boolean => {
    if (typeof parent !== "object" || parent === null || key === undefined || !Object.hasOwn(parent, key)) return false;
    if (remove(Reflect.get(parent, key), rest)) return true;
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else Reflect.deleteProperty(parent, key);
    return true;
  };
  for (const path of paths) remove(value, path);
}

function fromSchema(schema: OpenApiSchema): Arbitrary<unknown> {
  const known = [schema.example, schema.default, schema.nullable ? null : undefined].filter((one) => one !== undefined);
  const { oneOf, anyOf, ...shared } = schema;
  const options = schema[INT_OR_STRING] ? undefined : (oneOf ?? anyOf);
  const drawn = options ? fc.oneof(...options.map((option) => fromSchema(narrow(shared, option)))) : fromType(schema);
  return known.length > 0 ? fc.oneof(fc.constantFrom(...known), drawn) : drawn;
}

/** A CRD lists the fields of all the options of a union together, and each option only narrows them. */
function narrow(shared: OpenApiSchema, option: OpenApiSchema): OpenApiSchema {
  const fields = Object.entries(shared.properties ?? {}).map(([name, field]): [string, OpenApiSchema] => {
    const own = option.properties?.[name];
    return [name, own ? narrow(field, own) : field];
  });
  const required = [...(shared.required ?? []), ...(option.required ?? [])];
  return { ...shared, ...option, required, properties: shared.properties && Object.fromEntries(fields) };
}

function fromType(given: OpenApiSchema): Arbitrary<unknown> {
  const schema: OpenApiSchema = Object.assign({}, ...(given.allOf ?? []), given);
  if (schema.enum?.length) return fc.constantFrom(...schema.enum);
  switch (schema.type) {
    case "boolean":
      return fc.boolean();
    case "integer":
    case "number":
      return fromNumber(schema);
    case "string":
      return fromString(schema);
    case "array":
      return fc.array(fromSchema(schema.items ?? {}), toLengths(schema.minItems, schema.maxItems, REACH.items));
    case "object":
      return fromObject(schema);
    default:
      return fc.oneof(WORD, fc.nat(REACH.number), ...(schema[INT_OR_STRING] ? [] : [fc.boolean()]));
  }
}

function fromNumber({ type, minimum, maximum, multipleOf }: OpenApiSchema): Arbitrary<number> {
  const low = minimum ?? Math.min(0, maximum ?? 0) - REACH.number;
  const high = maximum ?? Math.max(0, low) + REACH.number;
  // Quarters are exact in binary, so that arithmetic on them shows no errors of rounding.
  const step = multipleOf ?? (type === "integer" ? 1 : 0.25);
  const [min, max] = [Math.ceil(low / step), Math.floor(high / step)];
  const isDrawable = min <= max && Number.isSafeInteger(max - min);
  return isDrawable
    ? fc.integer({ min, max }).map((steps) => steps * step + 0)
    : fc.constantFrom(low, high, (low + high) / 2);
}

function fromString({ format = "", pattern, minLength, maxLength }: OpenApiSchema): Arbitrary<string> {
  const text = fc.oneof(WORD, fc.string(toLengths(minLength, maxLength, REACH.text)));
  try {
    return FORMATS[format] ?? (pattern === undefined ? text : fc.stringMatching(new RegExp(pattern)));
  } catch {
    // The pattern has syntax of RE2, or some that fast-check does not know.
    return text;
  }
}

function fromObject(schema: OpenApiSchema): Arbitrary<unknown> {
  const { properties = {}, required = [], additionalProperties, minProperties, maxProperties } = schema;
  const fields = Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, fromSchema(field)]));
  const named = fc.record(fields, { requiredKeys: [...new Set(required)].filter((name) => name in fields) });
  const rest = additionalProperties ?? (schema[PRESERVE] ? {} : undefined);
  if (!rest) return named;
  const { minLength: minKeys, maxLength: maxKeys } = toLengths(minProperties, maxProperties, REACH.items);
  const others = fc.dictionary(WORD, fromSchema(rest), { minKeys, maxKeys });
  return fc.tuple(others, named).map(([first, second]) => ({ ...first, ...second }));
}

function toLengths(
  least: number = 0,
  most: number = Infinity,
  reach: number,
): { minLength: number; maxLength: number } {
  return { minLength: least, maxLength: Math.max(least, Math.min(most, least + reach)) };
}
