import { createHash } from "node:crypto";
import { isRecord, type KubeObject, type Metadata } from "../resource/object.ts";

const MANAGER_PREFIX = "kubactor/";
const APPLIED_ANNOTATION = "kubactor.dev/applied";

type Fields = Record<string, unknown>;

/** An object as it is sent to the server. */
export interface Body {
  apiVersion: string;
  kind: string;
  metadata: Pick<Metadata, "name"> & Partial<Metadata>;
  [field: string]: unknown;
}

export function managerOf(controller: string): string {
  return MANAGER_PREFIX + controller;
}

export function isOurApply({
  manager,
  operation,
  subresource,
}: NonNullable<Metadata["managedFields"]>[number]): boolean {
  return operation === "Apply" && !subresource && manager?.startsWith(MANAGER_PREFIX) === true;
}

/** The body with a hash of itself in an annotation. */
export function withHash(body: Body): Body {
  const sorted = (_key: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  const hash = createHash("sha256").update(JSON.stringify(body, sorted)).digest("base64url").slice(0, 22);
  return {
    ...body,
    metadata: { ...body.metadata, annotations: { ...body.metadata.annotations, [APPLIED_ANNOTATION]: hash } },
  };
}

/**
 * Whether applying `body`, from `withHash`, would change nothing. Comparing values cannot tell, since the server
 * defaults and rewrites them. Instead the hash shows that we last applied this very body, and the managed fields show
 * that nobody has touched it since: whoever edits or removes a field takes it from its manager.
 */
export function isApplied(live: KubeObject, body: Body, manager: string): boolean {
  if (live.metadata.annotations?.[APPLIED_ANNOTATION] !== body.metadata.annotations?.[APPLIED_ANNOTATION]) return false;
  const fields = live.metadata.managedFields?.find((entry) => entry.manager === manager && isOurApply(entry))?.fieldsV1;
  const { apiVersion: _apiVersion, kind: _kind, metadata, ...content } = body;
  const { name: _name, namespace: _namespace, ...managed } = metadata;
  return fields !== undefined && owns(fields as Fields, { ...content, metadata: managed }, live);
}

function owns(fields: Fields | undefined, wanted: unknown, live: unknown): boolean {
  if (isEmpty(wanted)) return true;
  if (!fields) return false;
  // A bare entry is a scalar or an atomic value, but is also what remains of a map whose keys were all taken.
  if (Object.keys(fields).length === 0) return !isRecord(wanted) || contains(live, wanted);
  if (Array.isArray(wanted)) return wanted.every((item) => ownsItem(fields, item, live));
  return Object.entries(wanted as Fields).every(([key, value]) =>
    owns(fields[`f:${key}`] as Fields | undefined, value, isRecord(live) ? live[key] : undefined),
  );
}

/** A set lists its items by value. Any other list names them by key fields, some of which the server may have defaulted. */
function ownsItem(fields: Fields, item: unknown, live: unknown): boolean {
  return Object.entries(fields).some(([entry, inner]) => {
    if (entry === ".") return false;
    const key: unknown = JSON.parse(entry.slice(2));
    if (!isRecord(key) || !isRecord(item)) return key === item;
    if (!Object.entries(key).every(([field, value]) => (item[field] ?? value) === value)) return false;
    return owns(inner as Fields, item, Array.isArray(live) ? live.find((other) => contains(other, key)) : undefined);
  });
}

function contains(live: unknown, wanted: unknown): boolean {
  if (isEmpty(wanted)) return true;
  // The server leaves out false, zero and empty text.
  if (typeof wanted !== "object") return live === wanted || (live === undefined && !wanted);
  if (typeof live !== "object" || live === null) return false;
  return Object.entries(wanted as Fields).every(([key, value]) => contains((live as Fields)[key], value));
}

function isEmpty(value: unknown): boolean {
  if (value === undefined || value === null) return true;
  return Array.isArray(value) ? value.length === 0 : isRecord(value) && Object.values(value).every(isEmpty);
}
