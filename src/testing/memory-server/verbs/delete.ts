import { CRDS, NAMESPACES } from "../kinds/built-in-kinds.ts";
import { type Answer, type Backend, type Call, isDryRun } from "../call.ts";
import { parseBody } from "./decode.ts";
import { at, type Document, equal, type Json, own, timestamp, withMetadata } from "../json.ts";
import { existing, listOf, textOf } from "./read.ts";
import { conflict, detailsOf, forbidden, invalid } from "../refusal.ts";
import { selectionOf } from "./selectors.ts";
import type { ServedKind } from "../kinds/served.ts";
import { type Entry, entryOf } from "../storage.ts";

export const ORPHAN = "orphan";
export const FOREGROUND = "foregroundDeletion";
export const CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io";

const POLICIES: Map<unknown, string[]> = new Map([
  ["Foreground", [FOREGROUND]],
  ["Background", []],
  ["Orphan", [ORPHAN]],
]);

interface Options {
  policy?: unknown;
  dryRun?: boolean;
}

/** Whether the object is being deleted, and nothing holds it any more. */
export function isReleased(kind: ServedKind, object: Document): boolean {
  const { deletionTimestamp, finalizers } = object.metadata;
  if (!deletionTimestamp || finalizers?.length) return false;
  return kind !== NAMESPACES || !at(object, "spec.finalizers");
}

export function deleteOne(backend: Backend, call: Call): Answer {
  const { kind, name } = call;
  const options = optionsOf(call);
  if (kind === NAMESPACES && name === "default") throw forbidden(kind, name, "this namespace may not be deleted");
  const old = existing(backend, call);
  checkPreconditions(call, old.object, options.preconditions);
  const { entry, gone } = beginDeletion(backend, old, options);
  if (!gone || kind.returnsDeleted) return { status: 200, text: textOf(call, entry) };
  const details = { ...detailsOf(kind, name), uid: old.object.metadata.uid };
  const status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Success", details };
  return { status: 200, text: JSON.stringify(status) };
}

export function deleteCollection(backend: Backend, call: Call): Answer {
  const { storage } = backend;
  const [options, selects] = [optionsOf(call), selectionOf(call)];
  const metadata = { resourceVersion: String(storage.revision) };
  const entries = storage.list(call.kind).filter(({ object }) => selects(object));
  for (const entry of entries) beginDeletion(backend, entry, options);
  return listOf(call, metadata, entries);
}

/** Removes the object, or marks it as being deleted if something holds it. */
export function beginDeletion(backend: Backend, old: Entry, options: Options): { entry: Entry; gone: boolean } {
  const { storage, clock } = backend;
  const { kind, object } = old;
  const { deletionTimestamp, generation } = object.metadata;
  const finalizers = finalizersFor(old, options.policy);
  const marked = withMetadata(object, {
    finalizers: finalizers.length > 0 ? finalizers : undefined,
    deletionTimestamp: deletionTimestamp ?? timestamp(clock.now()),
  });
  if (kind === NAMESPACES) {
    marked.status = { ...(object.status as Json), phase: "Terminating" };
  } else if (kind !== CRDS) {
    marked.metadata.deletionGracePeriodSeconds = 0;
    if (generation && !deletionTimestamp) marked.metadata.generation = generation + 1;
  }
  if (isReleased(kind, marked)) return { entry: options.dryRun ? old : storage.remove(old), gone: true };
  if (equal(marked, old.written)) return { entry: old, gone: false };
  return { entry: options.dryRun ? entryOf(kind, marked) : storage.put(kind, marked), gone: false };
}

function finalizersFor({ kind, object }: Entry, policy: unknown): string[] {
  const { finalizers = [], deletionTimestamp } = object.metadata;
  if (kind === CRDS) return deletionTimestamp ? finalizers : [...new Set([...finalizers, CRD_CLEANUP])];
  const others = finalizers.filter((name) => name !== ORPHAN && name !== FOREGROUND);
  const byDefault = kind.orphans && others.length === finalizers.length ? [ORPHAN] : undefined;
  const wanted = POLICIES.get(policy) ?? byDefault;
  if (!wanted) return finalizers;
  const next = [...others, ...wanted];
  return equal(next.toSorted(), finalizers.toSorted()) ? finalizers : next;
}

/** The query counts only when there is no body. */
function optionsOf(call: Call): Options & { preconditions?: unknown } {
  const body = call.body ? parseBody(call.body) : undefined;
  const policy = body ? own(body, "propagationPolicy") : call.query.get("propagationPolicy");
  if (policy && !POLICIES.has(policy)) {
    const message = `Unsupported value: ${JSON.stringify(policy)}: supported values: "Foreground", "Background", "Orphan", "nil"`;
    const cause = { reason: "FieldValueNotSupported", message, field: "propagationPolicy" };
    throw invalid({ group: "meta.k8s.io", kind: "DeleteOptions" }, "", [cause]);
  }
  const dryRun = body ? equal(own(body, "dryRun"), ["All"]) : isDryRun(call);
  return { policy, dryRun, preconditions: own(body, "preconditions") };
}

function checkPreconditions({ kind, name }: Call, { metadata }: Document, preconditions: unknown): void {
  const check = (field: "uid" | "resourceVersion", word: string, guess: string): void => {
    const wanted = own(preconditions, field);
    if (typeof wanted !== "string" || wanted === metadata[field]) return;
    const why = `the ${word} in the precondition (${wanted}) does not match the ${word} in record (${metadata[field]})`;
    throw conflict({ ...kind, plural: kind.kind }, name, `${why}. The object might have been ${guess}`);
  };
  check("uid", "UID", "deleted and then recreated");
  check("resourceVersion", "ResourceVersion", "modified");
}
