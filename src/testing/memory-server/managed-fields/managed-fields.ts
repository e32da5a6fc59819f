import type { ServerBackend, ApiCall } from "../call.ts";
import { difference, type FieldSet, type OptionalFieldSet, LEAF, union, without } from "./field-set.ts";
import { type Document, equal, timestamp, withMetadata } from "../json.ts";
import type { ServedKind } from "../kinds/served.ts";
import { type Comparison, compare } from "./structure.ts";

/** An item of `metadata.managedFields`. */
export interface ManagedFieldsEntry {
  manager: string;
  operation: "Apply" | "Update";
  apiVersion: string;
  subresource: string | undefined;
  time?: string | undefined;
  fieldsType: "FieldsV1";
  fieldsV1: OptionalFieldSet;
}

const SYSTEM_METADATA = ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"];

/** The fields that no manager can own. */
const UNOWNED: FieldSet = {
  ".": LEAF,
  "f:apiVersion": LEAF,
  "f:kind": LEAF,
  "f:metadata": Object.fromEntries([".", ...SYSTEM_METADATA.map((name) => `f:${name}`)].map((step) => [step, LEAF])),
};

export function managersOf(object: Document | undefined): ManagedFieldsEntry[] {
  return (object?.metadata.managedFields ?? []) as ManagedFieldsEntry[];
}

export function createManager(
  { kind, query, subresource }: ApiCall,
  operation: ManagedFieldsEntry["operation"],
): ManagedFieldsEntry {
  const manager = query.get("fieldManager") ?? "unknown";
  return { manager, operation, apiVersion: kind.apiVersion, subresource, fieldsType: "FieldsV1", fieldsV1: undefined };
}

export function isSameManager(a: ManagedFieldsEntry, b: ManagedFieldsEntry): boolean {
  const sameVersion = a.operation === "Apply" || a.apiVersion === b.apiVersion;
  return a.manager === b.manager && a.operation === b.operation && a.subresource === b.subresource && sameVersion;
}

/** Keeps only the fields that this request can come to own. */
export function keepOwnable(
  { kind, subresource }: Pick<ApiCall, "kind" | "subresource">,
  fields: OptionalFieldSet,
): OptionalFieldSet {
  const ignored = subresource ? ["f:spec"] : kind.hasStatus ? ["f:status"] : [];
  return difference(without(fields, ignored), UNOWNED);
}

export function findChangedFields(kind: ServedKind, live: Document | undefined, object: Document): Comparison {
  // The metadata that no manager can own is left out, which saves comparing it.
  const bare = (document: Document): object => {
    const { generateName, labels, annotations, finalizers, ownerReferences } = document.metadata;
    return Object.assign({}, document, {
      metadata: { generateName, labels, annotations, finalizers, ownerReferences },
    });
  };
  // A Go struct exists even when it is empty, so the creator of a built-in object does not count as adding its spec.
  const empty = !kind.custom && object.spec ? { spec: {} } : {};
  return compare(live ? bare(live) : empty, bare(object), kind.shape);
}

export function removeOwnership(managers: ManagedFieldsEntry[], lost: OptionalFieldSet): ManagedFieldsEntry[] {
  return managers.map((entry) => {
    const fieldsV1 = difference(entry.fieldsV1, lost);
    return fieldsV1 === entry.fieldsV1 ? entry : { ...entry, fieldsV1 };
  });
}

export function withManagers(object: Document, managers: ManagedFieldsEntry[]): Document {
  const rank = ({ operation, time = "", manager, apiVersion, subresource = "" }: ManagedFieldsEntry): string =>
    `${operation} ${time} ${manager} ${apiVersion} ${subresource}`;
  const kept = managers.filter(({ fieldsV1 }) => fieldsV1).sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  return withMetadata(object, { managedFields: kept.length > 0 ? kept : undefined });
}

/**
 * Updates the managed fields for any write but an apply. The writer becomes the owner of every field that it changed.
 */
export function trackUpdate(
  { clock }: ServerBackend,
  call: ApiCall,
  live: Document | undefined,
  object: Document,
): Document {
  // A client may rewrite the list. An item with no content clears it.
  const given = call.subresource ? [] : managersOf(object);
  const before = given.length > 0 ? given.filter((entry) => entry?.fieldsV1) : managersOf(live);
  // An object that has lost its managed fields is not tracked again until someone applies.
  if (live && before.length === 0) return withManagers(object, []);

  const { changed, removed } = findChangedFields(call.kind, live, object);
  const [taken, gone] = [keepOwnable(call, changed), keepOwnable(call, removed)];
  if (!taken) return withManagers(object, removeOwnership(before, gone));
  const writer = createManager(call, "Update");
  const kept = difference(before.find((entry) => isSameManager(entry, writer))?.fieldsV1, gone);
  writer.time = timestamp(clock.now());
  writer.fieldsV1 = difference(taken, kept) ? union(kept, taken) : kept;
  const others = before.filter((entry) => !isSameManager(entry, writer));
  return withManagers(object, [...removeOwnership(others, union(taken, gone)), writer]);
}

/** Updates the managed fields for the server's own writes, which only ever remove fields. */
export function withoutRemoved(kind: ServedKind, live: Document, object: Document): Document {
  return withManagers(object, removeOwnership(managersOf(live), findChangedFields(kind, live, object).removed));
}

/** Keeps the old managed fields if only their times differ, so that such a write counts as no change. */
export function withoutNewTimes(object: Document, old: Document): Document {
  const [now, before] = [managersOf(object), managersOf(old)];
  const isKnown = (entry: ManagedFieldsEntry): boolean =>
    before.some((other) => isSameManager(entry, other) && equal(entry.fieldsV1, other.fieldsV1));
  if (now.length !== before.length || !now.every(isKnown)) return object;
  return withMetadata(object, { managedFields: old.metadata.managedFields });
}
