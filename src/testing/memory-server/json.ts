import { isRecord, type KubeObject, type Metadata } from "../../resource/object.ts";

export type JsonRecord = Record<string, unknown>;

/**
 * An object that is stored or about to be. A document is never changed in place, so its versions share their unchanged
 * parts.
 */
export interface Document extends KubeObject {
  metadata: Metadata & { generateName?: string };
  [field: string]: unknown;
}

/** Reads an object's own member. A client chooses the key, so it may be `constructor`. */
export function own(value: unknown, key: string): unknown {
  return isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Reads the value at a dotted path, such as `spec.selector`. */
export function at(value: unknown, path: string): unknown {
  return path.split(".").reduce(own, value);
}

/** Compares two JSON values. An undefined member counts as absent. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object") return false;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isRecord(a) || !isRecord(b)) return false;
  for (const key in a) if (a[key] !== b[key] && !equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/**
 * Returns a frozen copy with sorted keys, as Go writes maps. A part that is already frozen came from this function, and
 * is shared.
 */
export function freezeSorted<T>(value: T): T {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  if (Array.isArray(value)) return Object.freeze(value.map(freezeSorted)) as T;
  const copy: JsonRecord = {};
  for (const key of sortedKeys(value)) {
    const member = (value as JsonRecord)[key];
    if (member !== undefined) copy[key] = freezeSorted(member);
  }
  return Object.freeze(copy) as T;
}

function sortedKeys(value: object): string[] {
  const keys = Object.keys(value);
  // Most objects are sorted already, and checking is cheaper than sorting.
  for (let i = 1; i < keys.length; i++) if ((keys[i - 1] as string) > (keys[i] as string)) return keys.sort();
  return keys;
}

export function withMetadata(object: Document, changes: Partial<Document["metadata"]>): Document {
  // On objects of many shapes, V8 runs this several times as fast as spreading.
  return Object.assign({}, object, { metadata: Object.assign({}, object.metadata, changes) });
}

/** Formats a time in whole seconds, as Kubernetes does. */
export function timestamp(now: number): string {
  return `${new Date(now).toISOString().slice(0, -5)}Z`;
}
