import type { Backend, Call } from "../call.ts";
import { difference, type FieldSet, type Fields, LEAF, union, without } from "./field-set.ts";
import { type Document, equal, timestamp, withMetadata } from "../json.ts";
import type { ServedKind } from "../kinds/served.ts";
import { type Comparison, compare } from "./structure.ts";

/** An item of `metadata.managedFields`. */
export interface Manager {
  manager: string;
  operation: "Apply" | "Update";
  apiVersion: string;
  subresource: string | undefined;
  time?: string | undefined;
  fieldsType: "FieldsV1";
  fieldsV1: Fields;
}

const SYSTEM_METADATA = ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"];

/** What nobody can own. */
const UNOWNED: FieldSet = {
  ".": LEAF,
  "f:apiVersion": LEAF,
  "f:kind": LEAF,
  "f:metadata": Object.fromEntries([".", ...SYSTEM_METADATA.map((name) => `f:${name}`)].map((step) => [step, LEAF])),
};

export function managersOf(object: Document | undefined): Manager[] {
  return (object?.metadata.managedFields ?? []) as Manager[];
}

export function managerFor({ kind, query, subresource }: Call, operation: Manager["operation"]): Manager {
  const manager = query.get("fieldManager") ?? "unknown";
  return { manager, operation, apiVersion: kind.apiVersion, subresource, fieldsType: "FieldsV1", fieldsV1: undefined };
}

export function isSame(a: Manager, b: Manager): boolean {
  const sameVersion = a.operation === "Apply" || a.apiVersion === b.apiVersion;
  return a.manager === b.manager && a.operation === b.operation && a.subresource === b.subresource && sameVersion;
}

/** The fields that this request can come to own. */
export function ownable({ kind, subresource }: Pick<Call, "kind" | "subresource">, fields: Fields): Fields {
  const ignored = subresource ? ["f:spec"] : kind.hasStatus ? ["f:status"] : [];
  return difference(without(fields, ignored), UNOWNED);
}

export function changesOf(kind: ServedKind, live: Document | undefined, object: Document): Comparison {
  // Leaving out what nobody can own saves walking it.
  const bare = (document: Document): object => {
    const { generateName, labels, annotations, finalizers, ownerReferences } = document.metadata;
    return Object.assign({}, document, {
      metadata: { generateName, labels, annotations, finalizers, ownerReferences },
    });
  };
  // A Go struct is there even when empty, so whoever creates a built-in object does not add its spec.
  const empty = !kind.custom && object.spec ? { spec: {} } : {};
  return compare(live ? bare(live) : empty, bare(object), kind.shape);
}

export function losing(managers: Manager[], lost: Fields): Manager[] {
  return managers.map((entry) => {
    const fieldsV1 = difference(entry.fieldsV1, lost);
    return fieldsV1 === entry.fieldsV1 ? entry : { ...entry, fieldsV1 };
  });
}

export function withManagers(object: Document, managers: Manager[]): Document {
  const rank = ({ operation, time = "", manager, apiVersion, subresource = "" }: Manager): string =>
    `${operation} ${time} ${manager} ${apiVersion} ${subresource}`;
  const kept = managers.filter(({ fieldsV1 }) => fieldsV1).sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  return withMetadata(object, { managedFields: kept.length > 0 ? kept : undefined });
}

/** The object with the managed fields that any write but an apply leaves: the writer takes whatever it changed. */
export function trackUpdate({ clock }: Backend, call: Call, live: Document | undefined, object: Document): Document {
  // A client may rewrite the list. An item with no content clears it.
  const given = call.subresource ? [] : managersOf(object);
  const before = given.length > 0 ? given.filter((entry) => entry?.fieldsV1) : managersOf(live);
  // An object that has lost its managed fields is not tracked again until someone applies.
  if (live && before.length === 0) return withManagers(object, []);

  const { changed, removed } = changesOf(call.kind, live, object);
  const [taken, gone] = [ownable(call, changed), ownable(call, removed)];
  if (!taken) return withManagers(object, losing(before, gone));
  const writer = managerFor(call, "Update");
  const kept = difference(before.find((entry) => isSame(entry, writer))?.fieldsV1, gone);
  writer.time = timestamp(clock.now());
  writer.fieldsV1 = difference(taken, kept) ? union(kept, taken) : kept;
  const others = before.filter((entry) => !isSame(entry, writer));
  return withManagers(object, [...losing(others, union(taken, gone)), writer]);
}

/** For the server's own writes, which only ever remove. */
export function withoutRemoved(kind: ServedKind, live: Document, object: Document): Document {
  return withManagers(object, losing(managersOf(live), changesOf(kind, live, object).removed));
}

/** A write that would change nothing but the managers' times is no change. */
export function withoutNewTimes(object: Document, old: Document): Document {
  const [now, before] = [managersOf(object), managersOf(old)];
  const isKnown = (entry: Manager): boolean =>
    before.some((other) => isSame(entry, other) && equal(entry.fieldsV1, other.fieldsV1));
  if (now.length !== before.length || !now.every(isKnown)) return object;
  return withMetadata(object, { managedFields: old.metadata.managedFields });
}
