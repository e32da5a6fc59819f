import { type Observable, Subject } from "rxjs";
import { keyOf, type ObjectName } from "../../resource/object.ts";
import { conform } from "./schema/conform.ts";
import { type Document, sealed, withMetadata } from "./json.ts";
import { Refusal } from "./refusal.ts";
import type { ServedKind } from "./kinds/served.ts";

/** One version of one object. */
export interface Entry {
  kind: ServedKind;
  key: string;
  /** As it was written. It can lack defaults, which are filled in on reading. */
  written: Document;
  /** As it is read. */
  object: Document;
  text: string;
}

export interface StoredChange {
  revision: number;
  /** For a deletion, the last state of the object at the version of its deletion. */
  entry: Entry;
  previous: Entry | undefined;
  type: "ADDED" | "MODIFIED" | "DELETED";
}

/** etcd's limit. */
const LARGEST = 1.5 * 1024 * 1024;
/** So many changes are always remembered. At twice as many the older half goes, so a long run stays small. */
const HISTORY = 5000;

export function entryOf(kind: ServedKind, document: Document): Entry {
  const written = sealed(document);
  const object = kind.custom ? sealed(conform(written, kind.shape)) : written;
  return { kind, key: keyOf(object.metadata), written, object, text: JSON.stringify(object) };
}

/** The entry as read through another version of its kind, or through a CRD that has changed since. */
export function readAs(kind: ServedKind, entry: Entry): Entry {
  return entry.kind === kind ? entry : entryOf(kind, { ...entry.written, apiVersion: kind.apiVersion });
}

/** The part of etcd: objects, one counter for all their versions, and the recent changes. It checks nothing else. */
export class Storage {
  readonly #tables: Map<string, Map<string, Entry>> = new Map();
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

  get(kind: ServedKind, name: ObjectName): Entry | undefined {
    const entry = this.#tables.get(kind.resource)?.get(keyOf(name));
    return entry && readAs(kind, entry);
  }

  /** In the order of their keys, as they are now or were before the changes given. */
  list(kind: ServedKind, undone: StoredChange[] = []): Entry[] {
    const table = new Map(this.#tables.get(kind.resource));
    for (const { entry, previous } of undone.toReversed()) {
      if (entry.kind.resource !== kind.resource) continue;
      if (previous) table.set(entry.key, previous);
      else table.delete(entry.key);
    }
    return [...table.values()].sort((a, b) => (a.key < b.key ? -1 : 1)).map((entry) => readAs(kind, entry));
  }

  all(): Entry[] {
    return [...this.#tables.values()].flatMap((table) => [...table.values()]);
  }

  put(kind: ServedKind, document: Document): Entry {
    const entry = entryOf(kind, withMetadata(document, { resourceVersion: String(this.#revision + 1) }));
    if (entry.text.length > LARGEST) throw new Refusal(500, undefined, "etcdserver: request is too large");
    const table = this.#tables.get(kind.resource) ?? new Map<string, Entry>();
    const previous = table.get(entry.key);
    this.#tables.set(kind.resource, table.set(entry.key, entry));
    this.#record(previous ? "MODIFIED" : "ADDED", entry, previous);
    return entry;
  }

  remove(previous: Entry): Entry {
    const { kind, key, written } = previous;
    const entry = entryOf(kind, withMetadata(written, { resourceVersion: String(this.#revision + 1) }));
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

  #record(type: StoredChange["type"], entry: Entry, previous: Entry | undefined): void {
    const change = { revision: ++this.#revision, type, entry, previous };
    if (this.#history.push(change) > 2 * HISTORY) this.#history = this.#history.slice(-HISTORY);
    this.#changes.next(change);
  }
}
