import { isDeepStrictEqual } from "node:util";
import { isRecord, type Metadata } from "../../resource/object.ts";

export type ManagedFields = NonNullable<Metadata["managedFields"]>;

const MANAGER_PREFIX = "kubactor/";

/** The field manager of a controller. */
export function toFieldManager(controller: string): string {
  return MANAGER_PREFIX + controller;
}

export function isKubactorManager(manager: string | undefined): boolean {
  return manager?.startsWith(MANAGER_PREFIX) === true;
}

/** Whether an entry records a server-side apply by any kubactor controller. */
export function isOurApply({ manager, operation, subresource }: ManagedFields[number]): boolean {
  return operation === "Apply" && !subresource && isKubactorManager(manager);
}

/** The managers that own a field, or anything below it. The path is in the notation of `fieldsV1`. */
export function findManagers(entries: ManagedFields = [], ...path: string[]): string[] {
  const owns = (fields: unknown): boolean =>
    path.reduce((inner, key) => (isRecord(inner) ? inner[key] : undefined), fields) !== undefined;
  return entries.flatMap(({ manager, fieldsV1 }) => (manager && owns(fieldsV1) ? manager : []));
}

/**
 * Finds the manager that wrote the stored checkpoint. Each write changes `writeId`, so the last writer owns that field.
 */
export function findCheckpointWriter(entries: ManagedFields | undefined): string | undefined {
  const path = ["f:status", "f:machine"];
  // kubactor's CRDs make the checkpoint atomic, with a single manager. Another CRD may track each of its fields.
  return findManagers(entries, ...path, "f:writeId")[0] ?? findManagers(entries, ...path)[0];
}

/** The manager that a write took fields from, given the managed fields before and after it. */
export function findDisplacedManager(
  before: ManagedFields = [],
  after: ManagedFields = [],
  own: string,
): string | undefined {
  return before.find((entry) => entry.manager !== own && !after.some((other) => isDeepStrictEqual(entry, other)))
    ?.manager;
}

/**
 * Marks the wanted entries as written in `apiVersion`. The API server ignores a field that this version lacks. It would
 * keep only one of two entries that then have the same manager, operation and subresource, so those are merged.
 */
export function relabelEntries(
  entries: ManagedFields,
  isWanted: (entry: ManagedFields[number]) => boolean,
  apiVersion: string,
): ManagedFields {
  const merged = new Map<string, ManagedFields[number]>();
  for (const entry of entries.map((given) => (isWanted(given) ? { ...given, apiVersion } : given))) {
    const key = JSON.stringify([entry.manager, entry.operation, entry.subresource, entry.apiVersion]);
    const other = merged.get(key);
    merged.set(key, other ? { ...entry, fieldsV1: mergeFieldSets(other.fieldsV1 ?? {}, entry.fieldsV1 ?? {}) } : entry);
  }
  return [...merged.values()];
}

/** Joins two sets in the notation of `fieldsV1`. */
export function mergeFieldSets(a: object, b: object): object {
  const merged = new Map<string, object>(Object.entries(a));
  for (const [key, inner] of Object.entries(b) as [string, object][]) {
    const other = merged.get(key);
    // An empty set stands for the field itself. Beside other members, that is written ".".
    const isMixed = other && (Object.keys(other).length === 0) !== (Object.keys(inner).length === 0);
    merged.set(key, other ? { ...(isMixed && { ".": {} }), ...mergeFieldSets(other, inner) } : inner);
  }
  return Object.fromEntries(merged);
}
