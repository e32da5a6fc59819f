import type { z } from "zod";
import { shorten } from "../errors.ts";
import { parseJson, stringifyJson } from "../formats/json-text.ts";
import { isRecord } from "../object.ts";
import type { PreviousVersion, ResourceDefinition } from "../resource.ts";
import { toStoredForm } from "./stored-form.ts";

interface Version {
  name: string;
  schema: z.ZodType;
}

/** The author's `up` or `down`, with the versions on its two sides. */
export interface Direction {
  from: Version;
  to: Version;
  convert(this: void, spec: never): unknown;
}

export function findDirections(definition: ResourceDefinition, version: string): { up: Direction; down: Direction } {
  const { previous = {}, kind } = definition;
  if (!Object.hasOwn(previous, version)) throw new Error(`${kind} has no version "${shorten(version, 63)}".`);
  const { spec, up, down } = previous[version] as PreviousVersion;
  const [old, current] = [
    { name: version, schema: spec },
    { name: definition.version, schema: definition.spec },
  ];
  return { up: { from: old, to: current, convert: up }, down: { from: current, to: old, convert: down } };
}

/**
 * Calls `up` or `down` with the parsed spec, and returns the result as it would be stored. A spec that breaks its schema
 * is converted unparsed, so that it can be read and corrected.
 */
export function convertSpec(direction: Direction, spec: unknown): unknown {
  const { from, to } = direction;
  const copy = toStoredForm(from.schema, spec);
  return toStoredForm(to.schema, callConvert(direction, parseOrUndefined(from.schema, copy) ?? copy));
}

/** Calls `up` or `down` with just this value, which it may change. Returns the result as JSON has it. */
export function callConvert({ convert }: Direction, spec: unknown): unknown {
  const result = convert(spec as never);
  // Nothing awaits the promise, so its rejection would otherwise end the process.
  if (result instanceof Promise) result.catch(() => {});
  if (!isRecord(result) || result instanceof Promise) throw new Error("the function must return a spec at once");
  return parseJson(stringifyJson(result));
}

export function parseOrUndefined(schema: z.ZodType, spec: unknown): unknown {
  try {
    return schema.safeParse(spec).data;
  } catch {
    // Zod lets through what a transform or a refinement throws.
    return undefined;
  }
}
