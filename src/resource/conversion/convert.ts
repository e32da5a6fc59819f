import { isDeepStrictEqual } from "node:util";
import type { z } from "zod";
import { messageOf, shorten } from "../errors.ts";
import { parseJson, stringifyJson } from "../formats/json-text.ts";
import { isRecord, type KubeObject } from "../object.ts";
import type { PreviousVersion, ResourceDefinition } from "../resource.ts";
import { formatKeptAnnotation, UNCONVERTED_ANNOTATION } from "./annotations.ts";
import { findLostFields, readLostFields, restoreLostFields } from "./lost-fields.ts";

type Versioned = KubeObject & { spec?: unknown };

/** One direction between two versions. `convert` takes the parsed spec. */
interface Direction {
  version: string;
  schema: z.ZodType;
  convert(this: void, spec: never): unknown;
}

/**
 * Converts an object to another version of its kind. Only the spec and kubactor's own annotations change.
 *
 * It throws only for a version that the kind does not have. One object that could not be converted would otherwise
 * make every list of its kind fail. Such an object gets no spec, and an annotation that says why.
 */
export function convertObject(definition: ResourceDefinition, object: KubeObject, version: string): KubeObject {
  const from = object.apiVersion.slice(definition.group.length + 1);
  if (from === version) return object;
  const current = definition.version;
  const atCurrent = from === current ? object : convertOnce(object, ...findDirections(definition, from));
  if (version === current) return atCurrent;
  const [up, down] = findDirections(definition, version);
  return convertOnce(atCurrent, down, up);
}

function findDirections(definition: ResourceDefinition, version: string): [up: Direction, down: Direction] {
  const { previous = {}, kind } = definition;
  if (!Object.hasOwn(previous, version)) throw new Error(`${kind} has no version "${shorten(version, 63)}".`);
  const { spec, up, down } = previous[version] as PreviousVersion;
  return [
    { version, schema: spec, convert: up },
    { version: definition.version, schema: definition.spec, convert: down },
  ];
}

function convertOnce(object: Versioned, there: Direction, back: Direction): Versioned {
  const [sourceKey, targetKey] = [formatKeptAnnotation(there.version), formatKeptAnnotation(back.version)];
  const { [targetKey]: kept, [UNCONVERTED_ANNOTATION]: fault, ...annotations } = object.metadata.annotations ?? {};
  const [lostEarlier, given] = [readLostFields(kept), object.spec ?? {}];
  // If someone has given a spec to an object that could not be converted, neither spec may silently win.
  const isUntouched = fault !== undefined && isSameSpec(there.schema, given, {});
  const original = isUntouched ? lostEarlier.find(({ path }) => path.length === 0) : undefined;
  let spec: unknown;
  if (original) spec = original.value;
  else if (fault !== undefined) annotations[UNCONVERTED_ANNOTATION] = fault;
  else {
    delete annotations[sourceKey];
    try {
      spec = restoreLostFields(convertSpec(there, given), lostEarlier);
      const returned = convertSpec(back, spec);
      const lost = isSameSpec(there.schema, given, returned) ? [] : findLostFields(given, returned);
      if (lost.length > 0) annotations[sourceKey] = stringifyJson(lost);
    } catch (error) {
      // If only the way back has failed, the spec is good, and that way is reported when it is taken.
      if (spec === undefined) {
        annotations[sourceKey] = stringifyJson([{ path: [], value: given }]);
        annotations[UNCONVERTED_ANNOTATION] =
          `The spec cannot be converted from ${there.version} to ${back.version}: ${messageOf(error).replace(/\.$/, "")}. Correct it in ${there.version}.`;
      }
    }
  }
  // What was kept for the target version is still needed if nothing could be done with it.
  if (kept !== undefined && spec === undefined) annotations[targetKey] = kept;
  return {
    ...object,
    apiVersion: object.apiVersion.replace(/[^/]*$/, back.version),
    metadata: { ...object.metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
    spec: object.spec === undefined && isDeepStrictEqual(spec, {}) ? undefined : spec,
  };
}

/** Calls `up` or `down`. A stored spec that breaks its schema is converted too, so that it can be read and corrected. */
export function convertSpec({ schema, convert }: Omit<Direction, "version">, spec: unknown): unknown {
  const copy = structuredClone(spec);
  const parsed = parseOrUndefined(schema, copy);
  const result = convert((parsed ?? copy) as never);
  if (!isRecord(result) || result instanceof Promise) throw new Error("the function must return a spec at once");
  return parseJson(stringifyJson(result));
}

/** Two specs are the same if they differ only in what the schema fills in. */
export function isSameSpec(schema: z.ZodType, a: unknown, b: unknown): boolean {
  if (isDeepStrictEqual(a, b)) return true;
  const parsed = parseOrUndefined(schema, a);
  return parsed !== undefined && isDeepStrictEqual(parsed, parseOrUndefined(schema, b));
}

function parseOrUndefined(schema: z.ZodType, spec: unknown): unknown {
  try {
    return schema.safeParse(spec).data;
  } catch {
    // Zod lets through what a transform or a refinement throws.
    return undefined;
  }
}
