import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import {
  anything,
  BEHAVIOURS,
  BOUNDS,
  CHECKS,
  compact,
  distinct,
  fieldsByName,
  INT_OR_STRING,
  isAnything,
  isEmpty,
  JUNCTORS,
  type Key,
  LIMITS,
  objectFields,
  onlyNull,
  type OpenApiSchema,
  orNull,
  pick,
  PRESERVE,
  unsupportedSchemaError,
} from "./schema.ts";

/**
 * One schema that accepts and keeps whatever any of `options` does. A CRD gives each field one type, so the options'
 * shapes are merged, and only their checks stay apart, under `junctor`.
 */
export function unite(options: OpenApiSchema[], path: string, junctor: "anyOf" | "oneOf" = "anyOf"): OpenApiSchema {
  const [first, ...others] = distinct(options) ?? [];
  if (!first) throw unsupportedSchemaError(path, "allows no value", "Give it at least one option, or remove it.");
  if (others.length === 0) return first;
  const notNull = options.filter((option) => !isDeepStrictEqual(option.allOf, onlyNull().allOf));
  if (notNull.length > 0 && notNull.length < options.length) return orNull(unite(notNull, path, junctor));

  const agreed = (key: Key): boolean => others.every((other) => isDeepStrictEqual(other[key], first[key]));
  const disputed = BEHAVIOURS.find((key) => !agreed(key));
  if (disputed) {
    throw unsupportedSchemaError(
      path,
      `has alternatives that differ in ${disputed}`,
      "Give it to the whole union, or to all alike.",
    );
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

/**
 * The checks of an int-or-string. They need no junctor, and would have no effect in one: every string passes a bound,
 * and every integer passes a pattern.
 */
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
