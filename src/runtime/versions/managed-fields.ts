import { type ManagedFields, mergeFieldSets, relabelEntries } from "../../kube/apply/managed-fields.ts";
import { convertObject } from "../../resource/conversion/convert.ts";
import { callConvert, type Direction, findDirections } from "../../resource/conversion/direction.ts";
import { findLostFields, restoreLostFields } from "../../resource/conversion/lost-fields.ts";
import { isRecord, type KubeObject, type UnknownObject } from "../../resource/object.ts";
import type { ResourceDefinition } from "../../resource/resource.ts";

// An entry of the managed fields names the version in which its manager wrote. Each write to the object converts it to
// that version. Once the version is dropped, a server-side apply fails, and any other write erases all the entries.

type Entry = ManagedFields[number];

/** Finding where a field goes costs a conversion. */
const MOST_FIELDS_TRACED = 200;

/**
 * Returns an object's managed fields with the wanted entries in its own version, or undefined if none is wanted.
 * A manager keeps the fields that it had, and gets those that `up` makes of them.
 */
export function migrateManagedFields(
  definition: ResourceDefinition,
  object: KubeObject,
  isWanted: (entry: Entry) => boolean,
): ManagedFields | undefined {
  const { managedFields: entries = [] } = object.metadata;
  if (!entries.some(isWanted)) return undefined;
  const traced = entries.map((entry) => {
    const version = entry.apiVersion?.slice(definition.group.length + 1) ?? "";
    const owned = findSpecFields(entry);
    if (!isWanted(entry) || !owned || !Object.hasOwn(definition.previous ?? {}, version)) return entry;
    const { spec = {} } = convertObject(definition, object, version) as UnknownObject;
    const paths = traceFields(findDirections(definition, version).up, spec, listPaths(owned));
    const added = paths.map((path) => ["spec", ...path].reduceRight((inner, key) => ({ [`f:${key}`]: inner }), {}));
    return { ...entry, fieldsV1: added.reduce(mergeFieldSets, entry.fieldsV1 ?? {}) };
  });
  return relabelEntries(traced, isWanted, object.apiVersion);
}

export function findSpecFields({ fieldsV1 }: Entry): object | undefined {
  return (fieldsV1 as { "f:spec"?: object } | undefined)?.["f:spec"];
}

/** Lists the paths of the innermost fields in a field set. A list counts as one field. */
function listPaths(fields: unknown, path: string[] = []): string[][] {
  const members = Object.entries(isRecord(fields) ? fields : {}).filter(([key]) => key.startsWith("f:"));
  if (members.length > 0) return members.flatMap(([key, inner]) => listPaths(inner, [...path, key.slice(2)]));
  return path.length > 0 ? [path] : [];
}

/** Finds the other fields of the result of `up` that change when one of these fields is taken away. */
function traceFields(up: Direction, spec: unknown, paths: string[][]): string[][] {
  return paths.slice(0, MOST_FIELDS_TRACED).flatMap((path) => {
    const converted = path.reduce((parent, key) => (isRecord(parent) ? parent[key] : undefined), spec);
    // An object's members have managers of their own.
    if (isRecord(converted)) return [];
    try {
      const without = restoreLostFields(structuredClone(spec), [{ path, converted }]);
      return findLostFields(callConvert(up, structuredClone(spec)), callConvert(up, without))
        .filter((changed) => changed.value !== undefined && changed.path.join() !== path.join())
        .flatMap((changed) => listLeaves(changed.value, changed.path));
    } catch {
      // `up` cannot do without the field. What it makes of that has no manager until it is next written.
      return [];
    }
  });
}

function listLeaves(value: unknown, path: string[]): string[][] {
  return isRecord(value) ? Object.entries(value).flatMap(([key, inner]) => listLeaves(inner, [...path, key])) : [path];
}
