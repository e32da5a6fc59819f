import { z } from "zod";
import {
  anything,
  distinct,
  LIMITS,
  objectFields,
  type OpenApiSchema,
  pick,
  PRESERVE,
  unsupportedSchemaError,
} from "./schema.ts";
import { unite } from "./unite.ts";
import { type Descend, isRequired, type ZodSchema, zodKeywords } from "./zod.ts";

/** Converts an object's named fields. `catchall` is the schema of any other fields. */
export function convertObject(
  shape: z.core.$ZodShape,
  catchall: ZodSchema | undefined,
  descend: Descend,
): OpenApiSchema {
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

export function convertRecord(def: z.core.$ZodRecordDef, descend: Descend): OpenApiSchema {
  if (def.mode === "loose") return { type: "object", [PRESERVE]: true };
  const keys = def.keyType._zod.values;
  if (!keys) return convertObject({}, def.valueType, descend);
  const value = "partial" in def && def.partial ? z.optional(def.valueType) : def.valueType;
  return convertObject(Object.fromEntries([...keys].map((key) => [String(key), value])), undefined, descend);
}

export function convertTuple(def: z.core.$ZodTupleDef, path: string, descend: Descend): OpenApiSchema {
  const items = [...def.items, ...(def.rest ? [def.rest] : [])].map((item, index) => descend(item, `[${index}]`));
  if (new Set(items.map(({ type }) => (type === "integer" ? "number" : type))).size > 1) {
    throw unsupportedSchemaError(path, "is a tuple of mixed types", "Use z.object(), with a name for each item.");
  }
  return {
    type: "array",
    items: items.length > 0 ? unite(items, `${path}[]`) : anything(),
    minItems: def.items.findLastIndex(isRequired) + 1,
    maxItems: def.rest ? undefined : def.items.length,
    ...lengthLimits(def),
  };
}

export function lengthLimits({ checks = [] }: z.core.$ZodTypeDef): OpenApiSchema {
  return pick(zodKeywords(z.array(z.unknown()).check(...(checks as z.core.$ZodCheck<unknown[]>[]))), LIMITS);
}
