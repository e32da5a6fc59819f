import { type Observable, Subject } from "rxjs";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import { keyOf, type ObjectName } from "../../resource/object.ts";
import { pruneAndDefault } from "./schema/prune-and-default.ts";
import { type Document, freezeSorted, withMetadata } from "./json.ts";
import { StatusError } from "./status-error.ts";
import type { ServedKind } from "./kinds/served.ts";

/** One version of one object. */
export interface StorageEntry {
  kind: ServedKind;
  key: string;
  /** The object as it was written. It can lack defaults, which are filled in on reading. */
  written: Document;
  /** The object as it is read. */
  object: Document;
  text: string;
}

export interface StoredChange {
  revision: number;
  /** For a deletion, the last state of the object at the version of its deletion. */
  entry: StorageEntry;
  previous: StorageEntry | undefined;
  type: "ADDED" | "MODIFIED" | "DELETED";
}

/** The size of the largest object that etcd stores. */
const MAX_OBJECT_SIZE = 1.5 * 1024 * 1024;
/**
 * At least this many changes are remembered. At twice as many, the older half is dropped, so that a long run uses
 * little memory.
 */
const HISTORY = 5000;

export function createEntry(kind: ServedKind, document: Document): StorageEntry {
  const written = freezeSorted(document);
  const object = kind.custom ? freezeSorted(pruneAndDefault(written, kind.shape)) : written;
  return { kind, key: keyOf(object.metadata), written, object, text: stringifyJson(object) };
}

/**
 * Converts an entry for reading through another version of its kind, or through a CRD that has changed since the write.
 */
export function readAs(kind: ServedKind, entry: StorageEntry): StorageEntry {
  return entry.kind === kind ? entry : createEntry(kind, { ...entry.written, apiVersion: kind.apiVersion });
}

/**
 * Does the work of etcd: holds the objects, one counter for all their versions, and the recent changes. It checks only
 * their size.
 */
export class Storage {
  readonly #tables: Map<string, Map<string, StorageEntry>> = new Map();
  readonly #changes: Subject<StoredChange> = new Subject();
  readonly #restores: Subject<void> = new Subject();
  #history: StoredChange[] = [];
  // As in etcd, no object is ever at version 1. Applies rely on that to create without overwriting.
  #revision: number = 1;

  get revision(): number {
    return this.#revision;
  }

  get changes(): Observable<StoredChange> {
    return this.#changes;
  }

  /** Emits when the store has been taken back to an earlier revision. */
  get restores(): Observable<void> {
    return this.#restores;
  }

  get(kind: ServedKind, name: ObjectName): StorageEntry | undefined {
    const entry = this.#tables.get(kind.resource)?.get(keyOf(name));
    return entry && readAs(kind, entry);
  }

  /**
   * Lists a kind's objects in the order of their keys. With `undone`, it lists them as they were before those changes.
   */
  list(kind: ServedKind, undone: StoredChange[] = []): StorageEntry[] {
    const table = new Map(this.#tables.get(kind.resource));
    for (const { entry, previous } of undone.toReversed()) {
      if (entry.kind.resource !== kind.resource) continue;
      if (previous) table.set(entry.key, previous);
      else table.delete(entry.key);
    }
    return [...table.values()].sort((a, b) => (a.key < b.key ? -1 : 1)).map((entry) => readAs(kind, entry));
  }

  all(): StorageEntry[] {
    return [...this.#tables.values()].flatMap((table) => [...table.values()]);
  }

  put(kind: ServedKind, document: Document): StorageEntry {
    const entry = createEntry(kind, withMetadata(document, { resourceVersion: String(this.#revision + 1) }));
    if (entry.text.length > MAX_OBJECT_SIZE) throw new StatusError(500, undefined, "etcdserver: request is too large");
    const table = this.#tables.get(kind.resource) ?? new Map<string, StorageEntry>();
    const previous = table.get(entry.key);
    this.#tables.set(kind.resource, table.set(entry.key, entry));
    this.#record(previous ? "MODIFIED" : "ADDED", entry, previous);
    return entry;
  }

  remove(previous: StorageEntry): StorageEntry {
    const { kind, key, written } = previous;
    const entry = createEntry(kind, withMetadata(written, { resourceVersion: String(this.#revision + 1) }));
    this.#tables.get(kind.resource)?.delete(key);
    this.#record("DELETED", entry, previous);
    return entry;
  }

  /** The earliest revision whose successors are all remembered. */
  get oldest(): number {
    return this.#revision - this.#history.length;
  }

  /** The changes after a revision, or undefined if some are forgotten. */
  since(revision: number): StoredChange[] | undefined {
    return revision < this.oldest ? undefined : this.#history.slice(revision - this.oldest);
  }

  /** Undoes the changes after a revision, as a restore from a backup does. Their versions are then given out again. */
  restore(revision: number): void {
    const undone = this.since(revision);
    if (!undone?.length) return;
    for (const { entry, previous } of undone.toReversed()) {
      const table = this.#tables.get(entry.kind.resource);
      if (previous) table?.set(entry.key, previous);
      else table?.delete(entry.key);
    }
    this.#history = [];
    this.#revision = revision;
    this.#restores.next();
  }

  compact(): void {
    this.#history = [];
  }

  #record(type: StoredChange["type"], entry: StorageEntry, previous: StorageEntry | undefined): void {
    const change = { revision: ++this.#revision, type, entry, previous };
    if (this.#history.push(change) > 2 * HISTORY) this.#history = this.#history.slice(-HISTORY);
    this.#changes.next(change);
  }
}
