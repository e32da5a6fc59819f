import { CRDS, NAMESPACES } from "../kinds/built-in-kinds.ts";
import { type ApiResponse, type ServerBackend, type ApiCall, isDryRun } from "../call.ts";
import { checkDeletionPolicies } from "../cel/deletion-policies.ts";
import { parseBody } from "./decode.ts";
import { at, type Document, equal, type JsonRecord, own, timestamp, withMetadata } from "../json.ts";
import { getExisting, buildListResponse, serializeEntry } from "./read.ts";
import { conflict, buildDetails, forbidden, invalid } from "../status-error.ts";
import { parseSelectors } from "./selectors.ts";
import type { ServedKind } from "../kinds/served.ts";
import { type StorageEntry, createEntry } from "../storage.ts";

export const ORPHAN = "orphan";
export const FOREGROUND = "foregroundDeletion";
export const CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io";

const PERMANENT_NAMESPACES: readonly string[] = ["default", "kube-public", "kube-system"];

const POLICIES: Map<unknown, string[]> = new Map([
  ["Foreground", [FOREGROUND]],
  ["Background", []],
  ["Orphan", [ORPHAN]],
]);

interface DeletionOptions {
  policy?: unknown;
  dryRun?: boolean;
}

/** Whether the object is being deleted and has no finalizer left. */
export function isFinalized(kind: ServedKind, object: Document): boolean {
  const { deletionTimestamp, finalizers } = object.metadata;
  if (!deletionTimestamp || finalizers?.length) return false;
  return kind !== NAMESPACES || !at(object, "spec.finalizers");
}

export function deleteOne(backend: ServerBackend, call: ApiCall): ApiResponse {
  const { kind, name } = call;
  const options = parseDeleteOptions(call);
  if (kind === NAMESPACES && PERMANENT_NAMESPACES.includes(name)) {
    throw forbidden(kind, name, "this namespace may not be deleted");
  }
  const old = getExisting(backend, call);
  checkPreconditions(call, old.object, options.preconditions);
  checkDeletionPolicies(backend, kind, old.object);
  const { entry, gone } = beginDeletion(backend, old, options);
  if (!gone || kind.returnsDeleted) return { status: 200, text: serializeEntry(call, entry) };
  const details = { ...buildDetails(kind, name), uid: old.object.metadata.uid };
  const status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Success", details };
  return { status: 200, text: JSON.stringify(status) };
}

export function deleteCollection(backend: ServerBackend, call: ApiCall): ApiResponse {
  const { storage } = backend;
  const [options, selects] = [parseDeleteOptions(call), parseSelectors(call)];
  const metadata = { resourceVersion: String(storage.revision) };
  const entries = storage.list(call.kind).filter(({ object }) => selects(object));
  for (const entry of entries) {
    checkDeletionPolicies(backend, call.kind, entry.object);
    beginDeletion(backend, entry, options);
  }
  return buildListResponse(call, metadata, entries);
}

/** Removes the object, or marks it as being deleted if it has finalizers. */
export function beginDeletion(
  backend: ServerBackend,
  old: StorageEntry,
  options: DeletionOptions,
): { entry: StorageEntry; gone: boolean } {
  const { storage, clock } = backend;
  const { kind, object } = old;
  const { deletionTimestamp, generation } = object.metadata;
  const finalizers = chooseFinalizers(old, options.policy);
  const marked = withMetadata(object, {
    finalizers: finalizers.length > 0 ? finalizers : undefined,
    deletionTimestamp: deletionTimestamp ?? timestamp(clock.now()),
  });
  if (kind === NAMESPACES) {
    marked.status = { ...(object.status as JsonRecord), phase: "Terminating" };
  } else if (kind !== CRDS) {
    marked.metadata.deletionGracePeriodSeconds = 0;
    if (generation && !deletionTimestamp) marked.metadata.generation = generation + 1;
  }
  if (isFinalized(kind, marked)) return { entry: options.dryRun ? old : storage.remove(old), gone: true };
  if (equal(marked, old.written)) return { entry: old, gone: false };
  return { entry: options.dryRun ? createEntry(kind, marked) : storage.put(kind, marked), gone: false };
}

function chooseFinalizers({ kind, object }: StorageEntry, policy: unknown): string[] {
  const { finalizers = [], deletionTimestamp } = object.metadata;
  if (kind === CRDS) return deletionTimestamp ? finalizers : [...new Set([...finalizers, CRD_CLEANUP])];
  const others = finalizers.filter((name) => name !== ORPHAN && name !== FOREGROUND);
  const byDefault = kind.orphans && others.length === finalizers.length ? [ORPHAN] : undefined;
  const wanted = POLICIES.get(policy) ?? byDefault;
  if (!wanted) return finalizers;
  const next = [...others, ...wanted];
  return equal(next.toSorted(), finalizers.toSorted()) ? finalizers : next;
}

/** Reads the delete options from the body, or from the query if there is no body. */
function parseDeleteOptions(call: ApiCall): DeletionOptions & { preconditions?: unknown } {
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

function checkPreconditions({ kind, name }: ApiCall, { metadata }: Document, preconditions: unknown): void {
  const check = (field: "uid" | "resourceVersion", word: string, guess: string): void => {
    const wanted = own(preconditions, field);
    if (typeof wanted !== "string" || wanted === metadata[field]) return;
    const why = `the ${word} in the precondition (${wanted}) does not match the ${word} in record (${metadata[field]})`;
    throw conflict({ ...kind, plural: kind.kind }, name, `${why}. The object might have been ${guess}`);
  };
  check("uid", "UID", "deleted and then recreated");
  check("resourceVersion", "ResourceVersion", "modified");
}
