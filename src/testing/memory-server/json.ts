import { isRecord, type KubeObject, type Metadata } from "../../resource/object.ts";

export type Json = Record<string, unknown>;

/** An object on its way into storage, or in it. Nothing changes one in place, so versions share what they can. */
export interface Document extends KubeObject {
  metadata: Metadata & { generateName?: string };
  [field: string]: unknown;
}

/** A member by a name that a client chose, which may be `constructor`. */
export function own(value: unknown, key: string): unknown {
  return isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

export function at(value: unknown, path: string): unknown {
  return path.split(".").reduce(own, value);
}

/** Equality of JSON, in which an undefined member is an absent one. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object") return false;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isRecord(a) || !isRecord(b)) return false;
  for (const key in a) if (a[key] !== b[key] && !equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/** A frozen copy with sorted keys, as Go writes maps. What is frozen has been through here, and is shared. */
export function sealed<T>(value: T): T {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  if (Array.isArray(value)) return Object.freeze(value.map(sealed)) as T;
  const copy: Json = {};
  for (const key of sortedKeys(value)) {
    const member = (value as Json)[key];
    if (member !== undefined) copy[key] = sealed(member);
  }
  return Object.freeze(copy) as T;
}

function sortedKeys(value: object): string[] {
  const keys = Object.keys(value);
  // Most are in order already, and sorting costs more than looking.
  for (let i = 1; i < keys.length; i++) if ((keys[i - 1] as string) > (keys[i] as string)) return keys.sort();
  return keys;
}

export function withMetadata(object: Document, changes: Partial<Document["metadata"]>): Document {
  // On objects of many shapes, V8 runs this several times as fast as spreading.
  return Object.assign({}, object, { metadata: Object.assign({}, object.metadata, changes) });
}

/** Kubernetes' times have whole seconds. */
export function timestamp(now: number): string {
  return `${new Date(now).toISOString().slice(0, -5)}Z`;
}
