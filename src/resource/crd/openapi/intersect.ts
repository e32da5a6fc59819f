import {
  anything,
  CHECKS,
  compact,
  distinct,
  EXTENSIONS,
  fieldsByName,
  INT_OR_STRING,
  isEmpty,
  JUNCTORS,
  objectFields,
  type OpenApiSchema,
  pick,
  PRESERVE,
  unsupportedSchemaError,
  RULES,
} from "./schema.ts";

/** One schema with the fields and the checks of both. */
export function intersect(left: OpenApiSchema, right: OpenApiSchema, path: string): OpenApiSchema {
  const types = new Set([left.type, right.type].filter((type) => type !== undefined));
  if (types.has("integer")) types.delete("number");
  if (types.size > 1) {
    throw unsupportedSchemaError(
      path,
      `is an intersection of ${left.type} and ${right.type}`,
      "Give both sides the same type.",
    );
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
