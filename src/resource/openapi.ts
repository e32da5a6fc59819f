import { isDeepStrictEqual } from "node:util";
import { z } from "zod";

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

type Key = keyof OpenApiSchema;
type Schema = z.core.$ZodType;
/** Converts a schema inside the current one. `step` is what it adds to the path. */
type Descend = (inner: Schema, step?: string) => OpenApiSchema;

const PRESERVE = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING = "x-kubernetes-int-or-string";
const RULES = "x-kubernetes-validations";

const LIMITS: Key[] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const BOUNDS: Key[] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
/** The keywords that the API server allows inside `allOf`, `anyOf` and `oneOf`, besides those that nest. */
const CHECKS: Key[] = ["enum", "format", "pattern", "required", ...LIMITS, ...BOUNDS];
const JUNCTORS = ["allOf", "anyOf", "oneOf"] as const;
/** The extensions that change how a value is stored or judged, and so must never be lost. */
const BEHAVIOURS: Key[] = [
  RULES,
  "x-kubernetes-embedded-resource",
  "x-kubernetes-list-type",
  "x-kubernetes-list-map-keys",
  "x-kubernetes-map-type",
];
const EXTENSIONS: Key[] = [...BEHAVIOURS, PRESERVE, INT_OR_STRING];
const META: Key[] = ["title", "description", "example", "format", ...LIMITS, ...EXTENSIONS];

/** The formats that mean the same to zod and to the API server. Its "duration", for one, is Go's and not ISO 8601. */
const SHARED_FORMATS = ["date-time", "date", "email", "uri", "uuid", "ipv4", "ipv6"];
/** zod publishes a pattern for these formats, but accepts more than it matches, such as "::ffff:10.0.0.1". */
const UNUSED_PATTERNS = ["ipv6", "cidrv6"];

const FIXES: Partial<Record<string, string>> = {
  date: "Use z.iso.datetime(), which is a string.",
  bigint: "Use z.int(), or a string of digits.",
  map: "Use z.record().",
  set: 'Use z.array(), with .meta({ "x-kubernetes-list-type": "set" }).',
  file: "Use z.base64().",
};

/** A function that builds a fresh schema at each level recurses without ever repeating one. */
const MAX_DEPTH = 200;

/**
 * Turns the input side of a zod schema into a structural schema, which is what a CRD needs.
 *
 * The result may accept more than zod does, since refinements and some formats and unions have no structural form,
 * so parse what the API server returns. Throws if the schema cannot be stored at all, with a path that starts at `where`.
 */
export function toOpenApi(schema: z.ZodType, where: string): OpenApiSchema {
  return convert(schema, where, []);
}

function convert(schema: Schema, path: string, parents: Schema[]): OpenApiSchema {
  if (parents.includes(schema) || parents.length > MAX_DEPTH) {
    throw refusal(path, "is recursive", "Unroll it to a fixed depth, or use z.unknown() there.");
  }
  const descend: Descend = (inner, step = "") => convert(inner, path + step, [...parents, schema]);
  return withMeta(convertType(schema as z.core.$ZodTypes, path, descend), schema, path);
}

function convertType(schema: z.core.$ZodTypes, path: string, descend: Descend): OpenApiSchema {
  const { def } = schema._zod;
  switch (def.type) {
    case "string":
    case "template_literal":
      return convertString(schema, path);
    case "number":
      return convertNumber(schema);
    case "boolean":
      return { type: "boolean" };
    case "null":
      return onlyNull();
    case "enum":
    case "literal": {
      const values = [...(schema._zod.values ?? [])].filter((value) => value !== undefined);
      return unite(
        values.map((value) => literal(value, path)),
        path,
      );
    }
    case "custom":
      if ("Class" in schema._zod.bag) throw refusal(path, "is an instance of a class", "Describe its JSON instead.");
      return anything();
    case "any":
    case "unknown":
    case "transform":
      return anything();
    case "object":
      return convertObject(def.shape, def.catchall, descend);
    case "record":
      return convertRecord(def, descend);
    case "array":
      return { type: "array", items: descend(def.element, "[]"), ...lengthLimits(def) };
    case "tuple":
      return convertTuple(def, path, descend);
    case "union": {
      const options = def.options.filter((option) => !["undefined", "never"].includes(option._zod.def.type));
      const converted = options.map((option) => descend(option));
      return unite(converted, path, "discriminator" in def ? "oneOf" : "anyOf");
    }
    case "intersection":
      return intersect(descend(def.left), descend(def.right), path);
    case "nullable":
      return orNull(descend(def.innerType));
    case "default":
    case "prefault":
      return withDefault(descend(def.innerType), def);
    case "optional":
    case "nonoptional":
    case "readonly":
    case "catch":
      return descend(def.innerType);
    case "lazy":
      return descend(def.getter());
    case "pipe":
      // z.preprocess starts with a bare transform, which says nothing about its input.
      return descend(def.in._zod.def.type === "transform" ? def.out : def.in);
    default:
      throw refusal(path, `is a z.${def.type}()`, FIXES[def.type] ?? "Remove it, or use a type that JSON has.");
  }
}

function withMeta(converted: OpenApiSchema, schema: Schema, path: string): OpenApiSchema {
  const meta = z.globalRegistry.get(schema) ?? {};
  const unknown = Object.keys(meta).find((key) => key.startsWith("x-kubernetes-") && !EXTENSIONS.includes(key as Key));
  if (unknown) throw refusal(path, `has the unknown extension ${unknown}`, `Use one of ${EXTENSIONS.join(", ")}.`);
  const own = pick(meta as OpenApiSchema, META);
  return compact({ ...converted, ...own, [RULES]: distinct(converted[RULES], own[RULES]) });
}

/** Leaves a default out, for zod alone to apply, where storing it would change what the controller sees. */
function withDefault(inner: OpenApiSchema, def: z.core.$ZodDefaultDef | z.core.$ZodPrefaultDef): OpenApiSchema {
  const value: unknown = def.defaultValue;
  // A default given as a function is called on each read.
  const constant = isDeepStrictEqual(value, def.defaultValue);
  const parsed = z.safeParse(def.innerType, value);
  // zod hands a .default() out unparsed, but would parse it once the API server had stored it.
  const storable = constant && parsed.success && (def.type === "prefault" || isDeepStrictEqual(parsed.data, value));
  return { ...inner, default: storable && value !== null ? withNestedDefaults(value, inner) : undefined };
}

/** The API server tests a default against its CEL rules as written, before it applies the defaults inside. */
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

// Scalars

/** What zod's own converter makes of a schema, without its metadata. */
function zodKeywords(schema: Schema): OpenApiSchema {
  return z.toJSONSchema(schema, { target: "openapi-3.0", io: "input", metadata: z.registry() }) as OpenApiSchema;
}

function convertNumber(schema: Schema): OpenApiSchema {
  const converted = pick(zodKeywords(schema), ["type", "allOf", ...BOUNDS]);
  for (const bound of ["minimum", "maximum"] as const) {
    // zod bounds every integer by what JavaScript can hold, which is noise in a CRD.
    if (Math.abs(converted[bound] ?? 0) >= Number.MAX_SAFE_INTEGER) delete converted[bound];
  }
  if (converted.minimum === undefined) delete converted.exclusiveMinimum;
  if (converted.maximum === undefined) delete converted.exclusiveMaximum;
  return converted;
}

function convertString(schema: Schema, path: string): OpenApiSchema {
  const { format = "", minLength, maxLength, pattern, allOf = [{ pattern }] } = zodKeywords(schema);
  // A format such as z.email() is its own first check. Only the checks still know their patterns' flags.
  const checks = [schema, ...(schema._zod.def.checks ?? [])].map(
    (check) => check._zod.def as { format?: string; pattern?: RegExp },
  );
  const [first, ...more] = allOf.flatMap(({ pattern: source }) => {
    if (source === undefined) return [];
    const check = checks.find((each) => each.pattern?.source === source);
    if (UNUSED_PATTERNS.includes(check?.format ?? "")) return [];
    const lacking = lackingInRe2(source);
    if (lacking === undefined) return [{ pattern: toRe2(source, check?.pattern?.flags ?? "") }];
    // The user did not write the pattern of a built-in format, and zod still checks it.
    if (check?.format !== "regex") return [];
    throw refusal(path, `has ${lacking} in /${source}/`, "Rewrite it in Go's RE2 syntax, or test it in .refine().");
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

/** Names the first feature of a JavaScript pattern that Go's regular expressions lack. */
function lackingInRe2(source: string): string | undefined {
  const escapes = source.match(/\\[pP]\{[^}]*\}|\\./g) ?? [];
  const outline = source.replace(/\\u\{\w+\}|\\.|\[(?:\\.|[^\]\\])*\]/g, "x");
  const repeats = [...outline.matchAll(/\{(\d+),?(\d*)\}/g)].flatMap((match) => match.slice(1).map(Number));
  if (/\(\?<?[=!]/.test(outline)) return "a lookahead or lookbehind";
  if (escapes.some((escape) => /^\\[1-9k]/.test(escape))) return "a backreference";
  if (repeats.some((count) => count > 1000)) return "a repeat count over 1000";
  // Of the Unicode properties, Go knows the general categories by their short names, and the scripts.
  const foreign = escapes.find((escape) => /^\\(?:c|[pP]\{(?![A-Z][a-z]?\}|Script=))/.test(escape));
  return foreign && `the escape ${foreign}`;
}

function toRe2(source: string, flags: string): string {
  const modes = flags.replace(/[^ims]/g, "");
  const body = source.replace(/\\u\{\w+\}|\\u\w{4}|\\[pP]\{Script=|\\.|\[\^\]/g, (token) => {
    if (token.startsWith("\\u")) return `\\x{${token.slice(2).replace(/[{}]/g, "")}}`;
    return token === "[^]" ? "[\\s\\S]" : token.replace("Script=", "");
  });
  return modes ? `(?${modes})${body}` : body;
}

function literal(value: unknown, path: string): OpenApiSchema {
  if (value === null) return onlyNull();
  if (typeof value === "number") return { type: Number.isInteger(value) ? "integer" : "number", enum: [value] };
  const type = typeof value;
  if (type === "string" || type === "boolean") return { type, enum: [value] };
  throw refusal(path, `has a ${type} literal`, "Use a string, a number or a boolean.");
}

function anything(): OpenApiSchema {
  return { [PRESERVE]: true, nullable: true };
}

function onlyNull(): OpenApiSchema {
  return orNull({ type: "string", enum: [null] });
}

/** The API server fails null against any `enum`, even one that lists it, but does not test null against `allOf`. */
function orNull({ enum: values, ...schema }: OpenApiSchema): OpenApiSchema {
  return compact({ ...schema, nullable: true, allOf: distinct(schema.allOf, values && [{ enum: values }]) });
}

// Objects and lists

function convertObject(shape: z.core.$ZodShape, catchall: Schema | undefined, descend: Descend): OpenApiSchema {
  const fields = Object.entries(shape);
  const rest = catchall && catchall._zod.def.type !== "never" ? descend(catchall, ".*") : undefined;
  return {
    type: "object",
    required: distinct(fields.filter(([, field]) => isRequired(field)).map(([name]) => name)),
    ...objectFields(
      fields.map(([name, field]) => [name, descend(field, `.${name}`)]),
      rest,
    ),
  };
}

/** A CRD cannot give a schema to both named and other fields, so with both it keeps the others unchecked. */
function objectFields(named: [string, OpenApiSchema][], rest: OpenApiSchema | undefined): OpenApiSchema {
  if (named.length > 0) return { properties: Object.fromEntries(named), [PRESERVE]: rest && true };
  return rest && isAnything(rest) ? { [PRESERVE]: true } : { additionalProperties: rest };
}

function convertRecord(def: z.core.$ZodRecordDef, descend: Descend): OpenApiSchema {
  if (def.mode === "loose") return { type: "object", [PRESERVE]: true };
  const keys = def.keyType._zod.values;
  if (!keys) return convertObject({}, def.valueType, descend);
  const value = "partial" in def && def.partial ? z.optional(def.valueType) : def.valueType;
  return convertObject(Object.fromEntries([...keys].map((key) => [String(key), value])), undefined, descend);
}

function convertTuple(def: z.core.$ZodTupleDef, path: string, descend: Descend): OpenApiSchema {
  const items = [...def.items, ...(def.rest ? [def.rest] : [])].map((item, index) => descend(item, `[${index}]`));
  if (new Set(items.map(({ type }) => (type === "integer" ? "number" : type))).size > 1) {
    throw refusal(path, "is a tuple of mixed types", "Use z.object(), with a name for each item.");
  }
  return {
    type: "array",
    items: items.length > 0 ? unite(items, `${path}[]`) : anything(),
    minItems: def.items.findLastIndex(isRequired) + 1,
    maxItems: def.rest ? undefined : def.items.length,
    ...lengthLimits(def),
  };
}

function lengthLimits({ checks = [] }: z.core.$ZodTypeDef): OpenApiSchema {
  return pick(zodKeywords(z.array(z.unknown()).check(...(checks as z.core.$ZodCheck<unknown[]>[]))), LIMITS);
}

function isRequired(schema: Schema): boolean {
  return schema._zod.optin === undefined;
}

// Unions and intersections

/**
 * One schema that accepts and keeps whatever any of `options` does. A CRD gives each field one type, so the options'
 * shapes are merged, and only their checks stay apart, under `junctor`.
 */
function unite(options: OpenApiSchema[], path: string, junctor: "anyOf" | "oneOf" = "anyOf"): OpenApiSchema {
  const [first, ...others] = distinct(options) ?? [];
  if (!first) throw refusal(path, "allows no value", "Give it at least one option, or remove it.");
  if (others.length === 0) return first;
  const notNull = options.filter((option) => !isDeepStrictEqual(option.allOf, onlyNull().allOf));
  if (notNull.length > 0 && notNull.length < options.length) return orNull(unite(notNull, path, junctor));

  const agreed = (key: Key): boolean => others.every((other) => isDeepStrictEqual(other[key], first[key]));
  const disputed = BEHAVIOURS.find((key) => !agreed(key));
  if (disputed) {
    throw refusal(path, `has alternatives that differ in ${disputed}`, "Give it to the whole union, or to all alike.");
  }
  const shape = uniteShapes(options, path);
  const united: OpenApiSchema = compact({
    ...pick(first, [...BEHAVIOURS, ...CHECKS, "default" as const].filter(agreed)),
    description: distinct(options.flatMap((option) => option.description ?? []))?.join("\n"),
    nullable: options.some((option) => option.nullable) || undefined,
    ...shape,
  });
  if (options.every((option) => option.enum)) {
    return { ...united, enum: distinct(...options.map((option) => option.enum)) };
  }
  if (isAnything(united)) return united;
  if (united[INT_OR_STRING]) return { ...united, ...intOrStringChecks(options, path) };
  const branches = options.map((option) => extraChecks(option, united));
  return branches.some(isEmpty) ? united : { ...united, [junctor]: branches };
}

function uniteShapes(options: OpenApiSchema[], path: string): OpenApiSchema {
  const types = options.flatMap((option) => (option[INT_OR_STRING] ? ["integer", "string"] : [option.type ?? "any"]));
  const only = (...allowed: string[]): boolean => types.every((type) => allowed.includes(type));
  if (only("object")) return uniteObjects(options, path);
  if (only("array")) {
    const items = options.flatMap((option) => option.items ?? []);
    return { type: "array", items: unite(items, `${path}[]`) };
  }
  const type = (["string", "boolean", "integer"] as const).find((each) => only(each));
  if (type) return { type };
  if (only("integer", "number")) return { type: "number" };
  return only("integer", "string") ? { [INT_OR_STRING]: true } : { [PRESERVE]: true };
}

/** These need no junctor, and would be void in one: a bound passes every string, and a pattern every integer. */
function intOrStringChecks(options: OpenApiSchema[], path: string): OpenApiSchema {
  if (options.some((option) => option[INT_OR_STRING])) return {};
  const side = (type: string): OpenApiSchema =>
    unite(
      options.filter((option) => option.type === type),
      path,
    );
  const strings = side("string");
  const words = strings.enum?.map((word) => z.core.util.escapeRegex(String(word)));
  return {
    ...pick(side("integer"), BOUNDS),
    ...(words ? { pattern: `^(${words.join("|")})$` } : pick(strings, ["pattern", ...LIMITS])),
  };
}

function uniteObjects(options: OpenApiSchema[], path: string): OpenApiSchema {
  const rests = options.flatMap((option) => option.additionalProperties ?? []);
  if (rests.length === options.length) return { type: "object", additionalProperties: unite(rests, `${path}.*`) };
  if (rests.length > 0) return { type: "object", [PRESERVE]: true };

  const named = [...fieldsByName(options)].map(([name, fields]): [string, OpenApiSchema] => {
    const field = unite(fields, `${path}.${name}`);
    // The API server would write one option's default into every other.
    return [name, fields.length < options.length ? compact({ ...field, default: undefined }) : field];
  });
  const everywhere = (name: string): boolean => options.every((option) => option.required?.includes(name));
  return {
    type: "object",
    required: distinct(options[0]?.required?.filter(everywhere)),
    ...objectFields(named, options.some((option) => option[PRESERVE]) ? anything() : undefined),
  };
}

/** What `option` demands beyond `outer`, in the keywords that are allowed inside a junctor. */
function extraChecks(option: OpenApiSchema, outer: OpenApiSchema): OpenApiSchema {
  if (isDeepStrictEqual(option, outer)) return {};
  const differs = (key: Key): boolean => !isDeepStrictEqual(option[key], outer[key]);
  // A bound and its `exclusive` flag mean something only together.
  const checks = { ...pick(option, CHECKS.filter(differs)), ...pick(option, BOUNDS.some(differs) ? BOUNDS : []) };

  // A junctor may mention only the fields and items that the schema around it declares.
  const fields = [...fieldsByName([option, outer])]
    .map(([name, [own, around]]) => [name, own && around ? extraChecks(own, around) : {}] as const)
    .filter(([, field]) => !isEmpty(field));
  if (fields.length > 0) checks.properties = Object.fromEntries(fields);
  const items = option.items && outer.items ? extraChecks(option.items, outer.items) : {};
  if (!isEmpty(items)) checks.items = items;

  for (const junctor of JUNCTORS) {
    const branches = option[junctor]?.map((branch) => extraChecks(branch, outer));
    // Branches that have lost checks can overlap, which `oneOf` would refuse.
    if (branches) checks[junctor === "oneOf" ? "anyOf" : junctor] = branches;
  }
  return checks;
}

/** One schema with the fields and the checks of both. */
function intersect(left: OpenApiSchema, right: OpenApiSchema, path: string): OpenApiSchema {
  const types = new Set([left.type, right.type].filter((type) => type !== undefined));
  if (types.has("integer")) types.delete("number");
  if (types.size > 1) {
    throw refusal(path, `is an intersection of ${left.type} and ${right.type}`, "Give both sides the same type.");
  }
  const [type] = types;
  const both = (a: OpenApiSchema | undefined, b: OpenApiSchema | undefined, step: string): OpenApiSchema | undefined =>
    a && b ? intersect(a, b, path + step) : (a ?? b);

  const named = [...fieldsByName([left, right])].map(([name, fields]): [string, OpenApiSchema] => [
    name,
    fields.reduce((a, b) => intersect(a, b, `${path}.${name}`)),
  ]);
  const open = [left, right].some((side) => side.type === "object" && side[PRESERVE]);
  const rest = both(left.additionalProperties, right.additionalProperties, ".*") ?? (open ? anything() : undefined);

  // The right side's checks go under `allOf`, where they cannot overwrite the left's.
  const rightChecks = pick(right, [...CHECKS.filter((key) => key !== "required"), ...JUNCTORS]);
  return compact({
    ...pick(right, ["title", "description", "default", ...EXTENSIONS]),
    ...left,
    ...(type && { type, [PRESERVE]: undefined, [INT_OR_STRING]: undefined, additionalProperties: undefined }),
    ...(type === "object" && objectFields(named, rest)),
    nullable: left.nullable && right.nullable,
    required: distinct(left.required, right.required),
    items: both(left.items, right.items, "[]"),
    allOf: distinct(left.allOf, isEmpty(rightChecks) ? [] : [rightChecks]),
    [RULES]: distinct(left[RULES], right[RULES]),
  });
}

function fieldsByName(objects: OpenApiSchema[]): Map<string, OpenApiSchema[]> {
  const fields = new Map<string, OpenApiSchema[]>();
  for (const [name, field] of objects.flatMap((object) => Object.entries(object.properties ?? {}))) {
    fields.set(name, [...(fields.get(name) ?? []), field]);
  }
  return fields;
}

// Small tools

function isAnything(schema: OpenApiSchema): boolean {
  return schema.type === undefined && schema[PRESERVE] === true;
}

function isEmpty(schema: OpenApiSchema): boolean {
  return Object.keys(schema).length === 0;
}

function pick(schema: OpenApiSchema, keys: Key[]): OpenApiSchema {
  return compact(Object.fromEntries(keys.map((key) => [key, schema[key]])));
}

function compact<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}

/** The lists joined, without repeats. Undefined if that leaves nothing, so that the keyword is left out. */
function distinct<T>(...lists: (readonly T[] | undefined)[]): T[] | undefined {
  const all = lists.flatMap((list) => list ?? []);
  const kept = all.filter((item, index) => all.findIndex((other) => isDeepStrictEqual(other, item)) === index);
  return kept.length > 0 ? kept : undefined;
}

function refusal(path: string, problem: string, fix: string): Error {
  return new Error(`${path} ${problem}, which a CRD cannot express. ${fix}`);
}
