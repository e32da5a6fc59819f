import { z } from "zod";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { findPins, valueAt, valueAtPath } from "../outline/pins.ts";

/**
 * Checks the pinned fields that are `null`, which means that the command's sender saw no value there. If the object has
 * a value by now, this throws the reason to refuse the command. Otherwise it returns the data, with those fields
 * removed unless the schema accepts `null`.
 *
 * `unstored` means that the machine's context is ahead of `resource`, so a value may be about to appear.
 */
export function checkAbsentPins(schema: z.ZodType, data: unknown, resource: KubeObject, unstored: boolean): unknown {
  if (!holdsNull(data)) return data;
  const described = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  const absent = findPins(described).filter(({ path }) => valueAtPath(data, path) === null);
  for (const { place } of absent) {
    if (unstored || (valueAt(resource as object, place) ?? null) !== null) {
      const since = unstored ? "the resource has moved on since" : "it has one now";
      throw new Error(`It was sent when ${place} had no value, and ${since}. Review it and send the command again.`);
    }
  }
  if (absent.length === 0 || schema.safeParse(data).success) return data;
  const rest = absent.reduce((value, { path }) => removeField(value, path, described), data);
  return isEmpty(rest) && schema.safeParse(undefined).success ? undefined : rest;
}

function holdsNull(value: unknown): boolean {
  return value === null || (isRecord(value) && Object.values(value).some(holdsNull));
}

/**
 * Removes the field at a path. An optional object that is left empty is removed too, since it only carried that field.
 */
function removeField(value: unknown, [key, ...path]: string[], schema: unknown): unknown {
  if (key === undefined || !isRecord(value)) return undefined;
  const { [key]: member, ...others } = value;
  const rest = removeField(member, path, valueAtPath(schema, ["properties", key]));
  const isRequired = [valueAtPath(schema, ["required"])].flat().includes(key);
  return rest === undefined || (isEmpty(rest) && !isRequired) ? others : { ...others, [key]: rest };
}

function isEmpty(value: unknown): boolean {
  return isRecord(value) && Object.keys(value).length === 0;
}
