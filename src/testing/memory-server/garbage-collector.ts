import type { OwnerReference } from "../../resource/object.ts";
import { CRDS, NAMESPACES } from "./kinds/built-in-kinds.ts";
import type { ServerBackend } from "./call.ts";
import { findKindByName } from "./kinds/catalog.ts";
import { beginDeletion, CRD_CLEANUP, FOREGROUND, isFinalized, ORPHAN } from "./verbs/delete.ts";
import { type Document, withMetadata } from "./json.ts";
import { withoutRemoved } from "./managed-fields/managed-fields.ts";
import type { StorageEntry, StoredChange } from "./storage.ts";

/**
 * Does the work of kube-controller-manager: collects garbage, and empties the namespaces and CRDs that are being
 * deleted.
 */
export class GarbageCollector {
  readonly #backend: ServerBackend;
  readonly #byUid: Map<string, StorageEntry> = new Map();
  /** The UIDs of the objects that refer to each UID. */
  readonly #dependents: Map<string, Set<string>> = new Map();
  /** The UIDs of the objects that must be checked again. */
  readonly #due: Set<string> = new Set();

  constructor(backend: ServerBackend) {
    this.#backend = backend;
    backend.storage.changes.subscribe((change) => this.#recordChange(change));
    backend.storage.restores.subscribe(() => {
      this.#byUid.clear();
      this.#dependents.clear();
      for (const entry of backend.storage.all()) this.#recordChange({ type: "ADDED", entry, previous: undefined });
    });
  }

  /** Processes the changes so far, and the changes that this causes in turn. */
  run(): void {
    // A set's iterator also visits the items that are added during the loop.
    for (const uid of this.#due) {
      this.#due.delete(uid);
      const entry = this.#byUid.get(uid);
      if (entry?.object.metadata.deletionTimestamp) this.#finalize(entry);
      else if (entry) this.#checkOwners(entry);
    }
  }

  #recordChange({ type, entry, previous }: Omit<StoredChange, "revision">): void {
    const { storage } = this.#backend;
    const { uid, namespace, deletionTimestamp, ownerReferences = [] } = entry.object.metadata;
    for (const owner of previous?.object.metadata.ownerReferences ?? []) {
      const siblings = this.#dependents.get(owner.uid);
      if (siblings?.delete(uid) && siblings.size === 0) this.#dependents.delete(owner.uid);
      this.#wakeIfDeleting(this.#byUid.get(owner.uid));
    }
    if (type === "DELETED") {
      this.#byUid.delete(uid);
      for (const dependent of this.#dependents.get(uid) ?? []) this.#due.add(dependent);
      if (namespace) this.#wakeIfDeleting(storage.get(NAMESPACES, { name: namespace }));
      this.#wakeIfDeleting(storage.get(CRDS, { name: entry.kind.resource }));
      return;
    }
    this.#byUid.set(uid, entry);
    for (const owner of ownerReferences) {
      this.#dependents.set(owner.uid, (this.#dependents.get(owner.uid) ?? new Set<string>()).add(uid));
    }
    if (deletionTimestamp || ownerReferences.length > 0) this.#due.add(uid);
  }

  #wakeIfDeleting(entry: StorageEntry | undefined): void {
    if (entry?.object.metadata.deletionTimestamp) this.#due.add(entry.object.metadata.uid);
  }

  #checkOwners(entry: StorageEntry): void {
    const { uid, ownerReferences = [], finalizers } = entry.object.metadata;
    const states = ownerReferences.map((reference) => this.#findOwnerState(reference, entry));
    if (states.includes("unknown") || states.every((state) => state === "present")) return;
    if (states.includes("present")) {
      return this.#keepOwners(entry, (_, index) => states[index] === "present");
    }
    const inForeground = states.includes("waiting") && this.#dependents.has(uid) && !finalizers?.includes(ORPHAN);
    const chosen = finalizers?.includes(ORPHAN) === true || finalizers?.includes(FOREGROUND) === true;
    beginDeletion(this.#backend, entry, { policy: inForeground ? "Foreground" : chosen ? undefined : "Background" });
  }

  #findOwnerState(reference: OwnerReference, { object }: StorageEntry): "present" | "waiting" | "absent" | "unknown" {
    const owner = this.#byUid.get(reference.uid);
    const kind = owner?.kind.kind === reference.kind ? owner.kind : findKindByName(this.#backend.storage, reference);
    if (!kind || (kind.namespaced && !object.metadata.namespace)) return "unknown";
    const metadata = owner?.kind === kind ? owner.object.metadata : undefined;
    if (metadata?.name !== reference.name) return "absent";
    if (kind.namespaced && metadata.namespace !== object.metadata.namespace) return "absent";
    return metadata.deletionTimestamp && metadata.finalizers?.includes(FOREGROUND) ? "waiting" : "present";
  }

  #finalize(entry: StorageEntry): void {
    const { kind, object } = entry;
    const { uid, name, finalizers = [] } = object.metadata;
    if (finalizers.includes(ORPHAN)) {
      for (const dependent of this.#listDependents(uid)) this.#keepOwners(dependent, (owner) => owner.uid !== uid);
      this.#removeFinalizer(entry, ORPHAN);
    } else if (finalizers.includes(FOREGROUND)) {
      for (const dependent of this.#listDependents(uid)) {
        if (!dependent.object.metadata.deletionTimestamp) this.#checkOwners(dependent);
      }
      const blocked = this.#listDependents(uid).some(({ object: { metadata } }) =>
        metadata.ownerReferences?.some((owner) => owner.uid === uid && owner.blockOwnerDeletion),
      );
      if (!blocked) this.#removeFinalizer(entry, FOREGROUND);
    } else if (kind === CRDS && finalizers.includes(CRD_CLEANUP)) {
      if (this.#deleteAll((other) => other.kind.resource === name)) this.#removeFinalizer(entry, CRD_CLEANUP);
    } else if (kind === NAMESPACES && "finalizers" in (object.spec as object)) {
      if (this.#deleteAll((other) => other.object.metadata.namespace === name)) {
        this.#store(entry, { ...object, spec: {} });
      }
    }
  }

  #listDependents(uid: string): StorageEntry[] {
    return [...(this.#dependents.get(uid) ?? [])].flatMap((dependent) => this.#byUid.get(dependent) ?? []);
  }

  /** Deletes what matches, and says whether all of it is gone. */
  #deleteAll(matches: (entry: StorageEntry) => boolean): boolean {
    return [...this.#byUid.values()]
      .filter(matches)
      .map((entry) => beginDeletion(this.#backend, entry, { policy: "Background" }))
      .every(({ gone }) => gone);
  }

  #keepOwners(entry: StorageEntry, keep: (owner: OwnerReference, index: number) => boolean): void {
    const kept = entry.object.metadata.ownerReferences?.filter(keep);
    this.#store(entry, withMetadata(entry.object, { ownerReferences: kept?.length ? kept : undefined }));
  }

  #removeFinalizer(entry: StorageEntry, finalizer: string): void {
    const kept = entry.object.metadata.finalizers?.filter((name) => name !== finalizer);
    this.#store(entry, withMetadata(entry.object, { finalizers: kept?.length ? kept : undefined }));
  }

  #store(old: StorageEntry, object: Document): void {
    const { storage } = this.#backend;
    if (isFinalized(old.kind, object)) storage.remove(old);
    else storage.put(old.kind, withoutRemoved(old.kind, old.object, object));
  }
}
