export type Json = string | number | boolean | null | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

const MAX_DEPTH = 64;

/**
 * A copy of `value` as the API server would give it back: keys sorted, `undefined` members left out. A machine thus
 * sees the same context whether or not a restart came between. Throws, naming the place, on all that JSON would alter.
 */
export function toJson(value: unknown, place: string, depth: number = 0): Json {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "boolean" || value === null) return value;
  // Adding zero turns -0, which JSON lacks, into 0.
  if (typeof value === "number" && Number.isFinite(value)) return value + 0;
  if (depth > MAX_DEPTH) throw new Error(`${place.slice(0, 80)}… is circular, or nested over ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) return Array.from(value, (item, index) => toJson(item, `${place}[${index}]`, depth + 1));
  if (typeof value !== "object") {
    throw new Error(`${place} is ${typeof value === "number" || value === undefined ? value : `a ${typeof value}`}`);
  }
  const prototype: object | null = Object.getPrototypeOf(value);
  if (prototype && Object.getPrototypeOf(prototype)) {
    throw new Error(`${place} is of the class ${prototype.constructor.name}`);
  }
  let copy: JsonObject = {};
  for (const key of Object.keys(value).sort()) {
    const member: unknown = (value as JsonObject)[key];
    if (member === undefined) continue;
    const json = toJson(member, `${place}.${key}`, depth + 1);
    // Assigning to this key would set the prototype.
    if (key === "__proto__") copy = { ...copy, [key]: json };
    else copy[key] = json;
  }
  return copy;
}

/** A deep copy, in a fraction of the time that `structuredClone` takes. */
export function cloneJson<T extends Json>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(cloneJson) as T;
  // Spreading keeps a key such as `__proto__` an ordinary member.
  const copy: JsonObject = { ...(value as JsonObject) };
  for (const key of Object.keys(copy)) copy[key] = cloneJson(copy[key] as Json);
  return copy as T;
}

/**
 * Whether `value` equals `json`, apart from `undefined` members and the order of keys. A value that becomes equal only
 * when it is written as JSON, such as a `Date`, does not.
 */
export function isSameJson(value: unknown, json: unknown): boolean {
  if (value === json) return true;
  if (typeof value !== "object" || typeof json !== "object" || value === null || json === null) return false;
  if (Object.getPrototypeOf(value) !== Object.getPrototypeOf(json)) return false;
  if (Array.isArray(json)) {
    const items = value as unknown[];
    return items.length === json.length && json.every((item, index) => isSameJson(items[index], item));
  }
  const [members, others] = [value, json] as [Record<string, unknown>, Record<string, unknown>];
  const keys = Object.keys(members).filter((key) => members[key] !== undefined);
  return (
    keys.length === Object.keys(others).length &&
    keys.every((key) => Object.hasOwn(others, key) && isSameJson(members[key], others[key]))
  );
}
