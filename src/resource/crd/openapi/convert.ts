import { z } from "zod";
import { withDefault, withMeta } from "./annotations.ts";
import { convertObject, convertRecord, convertTuple, lengthLimits } from "./containers.ts";
import { intersect } from "./intersect.ts";
import { convertNumber, convertString, convertLiteral } from "./scalars.ts";
import { anything, onlyNull, type OpenApiSchema, orNull, unsupportedSchemaError } from "./schema.ts";
import { unite } from "./unite.ts";
import type { Descend, ZodSchema } from "./zod.ts";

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

function convert(schema: ZodSchema, path: string, parents: ZodSchema[]): OpenApiSchema {
  if (parents.includes(schema) || parents.length > MAX_DEPTH) {
    throw unsupportedSchemaError(path, "is recursive", "Unroll it to a fixed depth, or use z.unknown() there.");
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
        values.map((value) => convertLiteral(value, path)),
        path,
      );
    }
    case "custom":
      if ("Class" in schema._zod.bag) {
        throw unsupportedSchemaError(path, "is an instance of a class", "Describe its JSON instead.");
      }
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
      throw unsupportedSchemaError(
        path,
        `is a z.${def.type}()`,
        FIXES[def.type] ?? "Remove it, or use a type that JSON has.",
      );
  }
}
