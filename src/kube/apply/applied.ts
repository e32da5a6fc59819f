import { hashJson } from "../../resource/formats/json-hash.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { ApplyBody } from "./apply-body.ts";
import { isOurApply } from "./managed-fields.ts";
import { isSecret } from "./secrets.ts";

const APPLIED_ANNOTATION = "kubactor.dev/applied";

type FieldsV1 = Record<string, unknown>;

/** Hashes a body, ignoring the order of its keys. The hash is stored in annotations, so it must never change. */
export function hashBody(body: unknown): string {
  return hashJson(body, 22);
}

/**
 * Adds an annotation with a hash of the body. For a Secret, only the keys of its data are hashed, because a hash of the
 * values would let a reader test guesses.
 */
export function withHash(body: ApplyBody): ApplyBody {
  const hash = hashBody(isSecret(body) ? { ...body, data: listData(body).map(([key]) => key) } : body);
  return {
    ...body,
    metadata: { ...body.metadata, annotations: { ...body.metadata.annotations, [APPLIED_ANNOTATION]: hash } },
  };
}

/**
 * Whether applying `body`, which comes from `withHash`, would change nothing.
 *
 * Comparing values does not work, because the server defaults and rewrites them. Instead, the hash shows that we last
 * applied this same body. The managed fields show that nobody has touched it since, because editing or removing a field
 * takes it from its manager.
 */
export function isApplied(live: KubeObject, body: ApplyBody, manager: string): boolean {
  if (!hasSameHash(live, body)) return false;
  if (isSecret(body) && !hasData(live, body)) return false;
  const fields = live.metadata.managedFields?.find((entry) => entry.manager === manager && isOurApply(entry))?.fieldsV1;
  const { apiVersion: _apiVersion, kind: _kind, metadata, ...content } = body;
  const { name: _name, namespace: _namespace, ...managed } = metadata;
  return fields !== undefined && owns(fields as FieldsV1, { ...content, metadata: managed }, live);
}

/** Whether `body` is the one that was last applied to the live object. */
export function hasSameHash(live: KubeObject, body: ApplyBody): boolean {
  return live.metadata.annotations?.[APPLIED_ANNOTATION] === body.metadata.annotations?.[APPLIED_ANNOTATION];
}

/** Finds the key under which `fields` lists an item. A set lists it by value, and any other list by its key fields. */
export function findItemKey(fields: FieldsV1, item: unknown): string | undefined {
  return Object.keys(fields).find((entry) => isItemKey(entry, item));
}

function isItemKey(entry: string, item: unknown): boolean {
  if (entry === ".") return false;
  const key: unknown = JSON.parse(entry.slice(2));
  if (!isRecord(key) || !isRecord(item)) return key === item;
  // The server may have defaulted some of the key fields.
  return Object.entries(key).every(([field, value]) => (item[field] ?? value) === value);
}

function listData(secret: object): [string, unknown][] {
  const { data } = secret as { data?: unknown };
  const entries = Object.entries(isRecord(data) ? data : {}).filter(([, value]) => value !== undefined);
  return entries.sort(([a], [b]) => (a < b ? -1 : 1));
}

/**
 * Whether the live Secret has the body's values. Line breaks are ignored, because the server removes them from base64.
 */
function hasData(live: KubeObject, body: ApplyBody): boolean {
  const stored = new Map(listData(live));
  const normalise = (value: unknown): string => (typeof value === "string" ? value.replace(/[\r\n]/g, "") : "");
  return listData(body).every(([key, value]) => normalise(stored.get(key)) === normalise(value));
}

/** Whether the managed `fields` still include every field of `wanted`. */
function owns(fields: FieldsV1 | undefined, wanted: unknown, live: unknown): boolean {
  if (wanted === undefined) return true;
  // An empty value can be meaningful, as in a NetworkPolicy's `ingress: []`. If the live value is not empty and the
  // field is still ours, the server filled it in.
  if (isEmpty(wanted) && isEmpty(live)) return true;
  if (!fields) return false;
  // An entry with no children is a scalar or an atomic value. It can also be a map whose keys other managers have all
  // taken.
  if (Object.keys(fields).length === 0) return !isRecord(wanted) || contains(live, wanted, true);
  if (Array.isArray(wanted)) return wanted.every((item) => ownsItem(fields, item, live));
  return Object.entries((wanted ?? {}) as FieldsV1).every(([key, value]) =>
    owns(fields[`f:${key}`] as FieldsV1 | undefined, value, isRecord(live) ? live[key] : undefined),
  );
}

function ownsItem(fields: FieldsV1, item: unknown, live: unknown): boolean {
  return Object.entries(fields).some(([entry, inner]) => {
    if (!isItemKey(entry, item)) return false;
    if (!isRecord(item)) return true;
    const key: unknown = JSON.parse(entry.slice(2));
    return owns(inner as FieldsV1, item, Array.isArray(live) ? live.find((other) => contains(other, key)) : undefined);
  });
}

/**
 * Whether `live` has every value of `wanted`. With `mayBeFilled`, an empty value also matches one that the server has
 * filled with defaults.
 */
function contains(live: unknown, wanted: unknown, mayBeFilled: boolean = false): boolean {
  if (wanted === undefined) return true;
  if (wanted === null || (typeof wanted === "object" && Object.keys(wanted).length === 0)) {
    return mayBeFilled || isEmpty(live);
  }
  // The server leaves out false, zero and empty text.
  if (typeof wanted !== "object") return live === wanted || (live === undefined && !wanted);
  if (typeof live !== "object" || live === null) return isEmpty(wanted);
  return Object.entries(wanted as FieldsV1).every(([key, value]) => contains((live as FieldsV1)[key], value));
}

function isEmpty(value: unknown): boolean {
  if (value === undefined || value === null) return true;
  return Array.isArray(value) ? value.length === 0 : isRecord(value) && Object.values(value).every(isEmpty);
}
