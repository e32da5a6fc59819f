import { isDeepStrictEqual } from "node:util";
import { BehaviorSubject, type Observable, ReplaySubject, Subject } from "rxjs";
import type { Change } from "../../resource/kube.ts";
import { type KubeObject, keyOf, type Metadata } from "../../resource/object.ts";
import { matchesSelector } from "../../resource/selector.ts";
import type { Query } from "../client/client.ts";
import { isOurApply, type ManagedFields } from "../apply/managed-fields.ts";
import { ObjectSet } from "./object-set.ts";
import type { WatchEvent } from "./list-watch.ts";

/** What a cache holds. Its functions must not throw. */
export interface CacheSpec extends Query {
  /** Objects that fail this are not cached. It also gets all the managed fields, most of which the cache drops. */
  filter?: ((object: KubeObject, managedFields?: ManagedFields) => boolean) | undefined;
  trim?: ((object: KubeObject) => KubeObject) | undefined;
  /** Gives the key under which `objects.indexed` finds an object. */
  index?: (object: KubeObject) => string | undefined;
  /**
   * Like `filter`, but for sharding: the objects that it leaves out are another process's. An owner's children are all
   * kept, or none.
   */
  share?: ((object: KubeObject) => boolean) | undefined;
  /** The author's functions that `filter` and `trim` wrap. Two specs can share a cache only if these are the same. */
  given?: Pick<CacheSpec, "filter" | "trim">;
}

/** What the readers of a cache see of it. */
export interface CacheReader extends Pick<Cache, "spec" | "synced" | "changes" | "keep" | "mayHideChange"> {
  readonly objects: Pick<ObjectSet, "isClusterScoped" | "get" | "list" | "indexed">;
  readonly failures: Observable<unknown>;
  /**
   * Whether the objects of a namespace have been listed. With no namespace, whether those of all its namespaces have.
   */
  hasListed(namespace?: string): boolean;
  /** In a cache over several namespaces, emits each namespace once it has been listed. */
  readonly listings: Observable<string | undefined>;
}

/** This process's writes of one object that the watch has yet to report. */
interface UnreportedWrites {
  /** The version after the latest of the writes. */
  version: string;
  /** The version after each of the writes. */
  seen: string[];
  /** The object as it was cached before the first of the writes. */
  before?: KubeObject | undefined;
  /** One of the writes was not conditional on the cached version, so someone else's may lie between the two. */
  mayHideChange?: boolean;
  /** The UID of the object, if this process deleted it. A deletion has no version of its own. */
  deleted?: string;
}

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** Whether version `a` is later than `b`. Kubernetes' own servers count up; with any other, what differs is later. */
export function isLater(a: string, b: string): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return a !== b;
  return a.length === b.length ? a > b : a.length > b.length;
}

/**
 * Holds the objects of one watch, like an informer's store. It also takes in this process's own writes before the watch
 * reports them, and a late event never takes an object back to an earlier version. The objects are frozen, because all
 * actors share them.
 */
export class Cache {
  readonly spec: CacheSpec;
  readonly objects: ObjectSet;
  /** Becomes true with the first complete list, and stays so. */
  readonly synced: BehaviorSubject<boolean> = new BehaviorSubject(false);
  /** Replays the last failure of the watch, and then emits each later one. */
  readonly failures: Subject<unknown> = new ReplaySubject(1);
  /** False until the first list, and while the watch is broken. Reads that can ask the server then do so. */
  isCurrent: boolean = false;
  readonly #changes: Subject<Change<KubeObject>> = new Subject();
  readonly #unreported: Map<string, UnreportedWrites> = new Map();
  /** While a list is in progress, the keys that it has returned so far. */
  #listed: Set<string> | undefined;
  /** The version that the watch has reached. */
  #position: string = "0";
  /** Objects of one kind are much alike, so the next one shares its equal strings with this one. */
  #lastKept: KubeObject | undefined;

  constructor(spec: CacheSpec) {
    this.spec = spec;
    this.objects = new ObjectSet(spec.index);
  }

  /** Emits only real changes. A new UID under an old name is emitted as a deletion and then a creation. */
  get changes(): Observable<Change<KubeObject>> {
    return this.#changes;
  }

  /** Applies an event of the watch. */
  applyEvent(event: WatchEvent): void {
    switch (event.type) {
      case "listing":
        // The list will be no older than any write made so far.
        this.#unreported.clear();
        this.#listed = new Set();
        break;
      case "listed":
        for (const object of event.objects) {
          this.#listed?.add(keyOf(object.metadata));
          this.#applyObject(object, false);
        }
        break;
      case "synced":
        this.#finishList(event.resourceVersion);
        break;
      case "watching":
      case "restored":
        this.isCurrent = event.type === "watching";
        break;
      case "failed":
        this.isCurrent = false;
        this.failures.next(event.error);
        break;
      case "changed":
      case "deleted":
        this.#position = event.object.metadata.resourceVersion;
        this.#applyObject(event.object, event.type === "deleted");
    }
  }

  /**
   * Stores an object from the server's response to a request, ahead of the watch. It freezes the parts that it keeps.
   * For a write, `isConditionalOn` tells whether it could succeed only on that cached object, or on none.
   */
  storeResponse(object: KubeObject, isConditionalOn?: (cached: KubeObject | undefined) => boolean): void {
    const { metadata } = object;
    const version = metadata.resourceVersion;
    const cached = this.objects.get(metadata);
    // Once the watch has passed this version it may also have reported a deletion, which this must not undo.
    if (!isLater(version, this.#position) || this.#isBehind(metadata)) return;
    if (cached && !isLater(version, cached.metadata.resourceVersion)) return;
    const selected = this.#selects(metadata);
    if (!selected && !cached) return;
    const key = keyOf(metadata);
    const { seen, before } = this.#unreported.get(key) ?? { seen: [], before: cached };
    const mayHideChange = this.mayHideChange(metadata) || isConditionalOn?.(cached) === false;
    this.#unreported.set(key, { version, seen: [...seen, version], before, mayHideChange });
    // A `trim` may change what it is given.
    this.#put(metadata, selected ? (this.spec.trim ? structuredClone(object) : object) : undefined);
  }

  /** Removes an object that a response of the server has shown to be gone, ahead of the watch. */
  storeDeletion(metadata: Metadata): void {
    const cached = this.objects.get(metadata)?.metadata;
    if (cached?.uid !== metadata.uid) return;
    this.#unreported.set(keyOf(metadata), { version: cached.resourceVersion, seen: [], deleted: cached.uid });
    this.#put(metadata, undefined);
  }

  /** Whether the cached object may include someone else's write, of which subscribers have yet to be told. */
  mayHideChange(metadata: Metadata): boolean {
    return this.#unreported.get(keyOf(metadata))?.mayHideChange === true;
  }

  /** Whether the cache lacks an object that it would hold if the watch had reported it. */
  isMissing(object: KubeObject): boolean {
    const { metadata } = object;
    return !this.objects.get(metadata) && this.#selects(metadata) && this.keep(object) !== undefined;
  }

  #applyObject(object: KubeObject, deleted: boolean): void {
    const { metadata } = object;
    const key = keyOf(metadata);
    const awaited = deleted && this.#unreported.get(key)?.deleted === metadata.uid;
    if (!awaited && this.#isBehind(metadata)) return deleted ? undefined : this.#emitOvertakenWrite(metadata);
    this.#unreported.delete(key);
    this.#put(metadata, deleted ? undefined : object);
  }

  /**
   * Handles a late event for someone else's write, which came before ours. The cached object already includes that
   * write, but subscribers have not been told that someone else changed it.
   */
  #emitOvertakenWrite(metadata: Metadata): void {
    const current = this.objects.get(metadata);
    const { seen, before } = this.#unreported.get(keyOf(metadata)) as UnreportedWrites;
    if (current?.metadata.uid !== metadata.uid || this.#listed || seen.includes(metadata.resourceVersion)) return;
    this.#changes.next({
      previous: before?.metadata.uid === metadata.uid ? before : undefined,
      current,
      object: current,
    });
  }

  #isBehind(metadata: Metadata): boolean {
    const unreported = this.#unreported.get(keyOf(metadata));
    if (!unreported) return false;
    return unreported.deleted === metadata.uid || isLater(unreported.version, metadata.resourceVersion);
  }

  #finishList(version: string): void {
    const listed = this.#listed;
    for (const [key, unreported] of this.#unreported) {
      if (!isLater(unreported.version, version) && !(unreported.deleted && listed?.has(key))) {
        this.#unreported.delete(key);
      }
    }
    for (const { metadata } of this.objects.list()) {
      const key = keyOf(metadata);
      if (!listed?.has(key) && !this.#unreported.has(key)) this.#put(metadata, undefined);
    }
    this.#listed = undefined;
    this.#position = version;
    this.isCurrent = true;
    if (!this.synced.value) this.synced.next(true);
  }

  #selects(metadata: Metadata): boolean {
    const { namespace, name = metadata.name, selector } = this.spec;
    const inScope = !namespace || !metadata.namespace || namespace === metadata.namespace;
    return inScope && name === metadata.name && matchesSelector(selector, metadata.labels);
  }

  #put(metadata: Metadata, object: KubeObject | undefined): void {
    let previous = this.objects.get(metadata);
    const same = previous?.metadata.uid === metadata.uid;
    const isSameVersion = object && same && previous?.metadata.resourceVersion === metadata.resourceVersion;
    if (isSameVersion && !this.#listed) return;
    const current = object && this.keep(object);
    // After etcd is restored from a backup it reuses versions, so a list compares the content too.
    if (isSameVersion && isDeepStrictEqual(current, previous)) return;
    if (previous && !(current && same)) {
      this.objects.put(metadata, undefined);
      this.#changes.next({ previous, current: undefined, object: previous });
      previous = undefined;
    }
    if (!current) return;
    this.objects.put(metadata, current);
    this.#changes.next({ previous, current, object: current });
  }

  /** Returns the part of an object that the cache would keep, or undefined if it would leave the object out. */
  keep(whole: KubeObject): KubeObject | undefined {
    const { metadataOnly, filter, trim, share } = this.spec;
    if (share?.(whole) === false) return undefined;
    const { apiVersion, kind, metadata: full } = whole;
    const { managedFields, ...metadata } = full;
    // Managed fields are often half of an object, and only those of our own applies are ever read.
    const applied = metadataOnly ? undefined : managedFields?.filter(isOurApply);
    // kubectl's record of its last apply is a copy of the whole object, a Secret's data included.
    if (metadataOnly && metadata.annotations?.[LAST_APPLIED] !== undefined) {
      const { [LAST_APPLIED]: _copy, ...annotations } = metadata.annotations;
      metadata.annotations = annotations;
    }
    const slim = applied?.length ? { ...metadata, managedFields: applied } : metadata;
    const object = { ...(metadataOnly ? { apiVersion, kind } : whole), metadata: slim };
    if (filter?.(object, managedFields) === false) return undefined;
    return trim ? freeze(trim(object)) : (this.#lastKept = freeze(object, this.#lastKept));
  }
}

/**
 * Freezes a value and everything inside it. To save memory, a string that `similar` has in the same place is replaced by
 * that one. Objects and arrays are not shared, since `structuredClone` and YAML's anchors would show that to the author.
 */
export function freeze<T>(value: T, similar?: unknown): T {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  if (similar) for (const key in value) shareString(value, key, similar as T);
  // It is frozen before its members are, so that a circular value from a `trim` is visited once.
  for (const key in Object.freeze(value)) {
    const member = value[key];
    if (typeof member === "object" && !Object.isFrozen(member)) freeze(member, (similar as T | undefined)?.[key]);
  }
  return value;
}

function shareString<T>(value: T, key: keyof T, similar: T): void {
  if (typeof value[key] === "string" && value[key] === similar[key]) value[key] = similar[key];
}
