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
  /** It also gets all the managed fields, most of which are not kept. */
  filter?: ((object: KubeObject, managedFields?: ManagedFields) => boolean) | undefined;
  trim?: ((object: KubeObject) => KubeObject) | undefined;
  index?: (object: KubeObject) => string | undefined;
  /** Like `filter`, but what it leaves out is another process's, so each owner's children are still all there. */
  share?: ((object: KubeObject) => boolean) | undefined;
  /** The functions that `filter` and `trim` wrap. Whether a cache can be shared goes by these. */
  given?: Pick<CacheSpec, "filter" | "trim">;
}

/** What the readers of a cache see of it. */
export interface CacheReader extends Pick<Cache, "spec" | "synced" | "changes" | "keep"> {
  readonly objects: Pick<ObjectSet, "isClusterScoped" | "get" | "list" | "indexed">;
  readonly failures: Observable<unknown>;
  /** Whether it knows the objects of a namespace, or with none those of all its namespaces. */
  hasListed(namespace?: string): boolean;
  /** Of a cache over several namespaces: emits each namespace once it has been listed. */
  readonly listings: Observable<string | undefined>;
}

/** This process's writes of one object that the watch has yet to report. */
interface Ahead {
  version: string;
  /** The versions that they gave. */
  seen: string[];
  /** The object as it was cached before the first of them. */
  before?: KubeObject | undefined;
  /** A deletion has no version of its own, so it names the UID that went. */
  deleted?: string;
}

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** Whether version `a` is later than `b`. Kubernetes' own servers count up; with any other, what differs is later. */
export function isLater(a: string, b: string): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return a !== b;
  return a.length === b.length ? a > b : a.length > b.length;
}

/**
 * The objects of one watch, and this process's own writes ahead of it. No object ever goes back to an earlier version
 * because an event is late. The objects are frozen, since every actor shares them.
 */
export class Cache {
  readonly spec: CacheSpec;
  readonly objects: ObjectSet;
  /** Becomes true with the first complete list, and stays so. */
  readonly synced: BehaviorSubject<boolean> = new BehaviorSubject(false);
  /** The last failure of the watch, and each later one. */
  readonly failures: Subject<unknown> = new ReplaySubject(1);
  /** False until the first list, and while the watch is broken. Reads that can ask the server then do so. */
  isCurrent: boolean = false;
  readonly #changes: Subject<Change<KubeObject>> = new Subject();
  readonly #ahead: Map<string, Ahead> = new Map();
  /** The keys that the list under way has brought. */
  #listed: Set<string> | undefined;
  #position: string = "0";

  constructor(spec: CacheSpec) {
    this.spec = spec;
    this.objects = new ObjectSet(spec.index);
  }

  /** True differences only. A new UID under an old name is a deletion and then a creation. */
  get changes(): Observable<Change<KubeObject>> {
    return this.#changes;
  }

  take(event: WatchEvent): void {
    switch (event.type) {
      case "listing":
        // The list will be no older than any write made so far.
        this.#ahead.clear();
        this.#listed = new Set();
        break;
      case "listed":
        for (const object of event.objects) {
          this.#listed?.add(keyOf(object.metadata));
          this.#report(object, false);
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
        this.#report(event.object, event.type === "deleted");
    }
  }

  /** Takes an object straight from the server's answer to a request. The cache freezes the parts that it keeps. */
  saw(object: KubeObject): void {
    const { metadata } = object;
    const version = metadata.resourceVersion;
    const cached = this.objects.get(metadata);
    // Once the watch has passed this version it may also have reported a deletion, which this must not undo.
    if (!isLater(version, this.#position) || this.#isBehind(metadata)) return;
    if (cached && !isLater(version, cached.metadata.resourceVersion)) return;
    const selected = this.#selects(metadata);
    if (!selected && !cached) return;
    const key = keyOf(metadata);
    const { seen, before } = this.#ahead.get(key) ?? { seen: [], before: cached };
    this.#ahead.set(key, { version, seen: [...seen, version], before });
    // A `trim` may change what it is given.
    this.#put(metadata, selected ? (this.spec.trim ? structuredClone(object) : object) : undefined);
  }

  /** Takes the server's word that an object is gone. */
  sawDeleted(metadata: Metadata): void {
    const cached = this.objects.get(metadata)?.metadata;
    if (cached?.uid !== metadata.uid) return;
    this.#ahead.set(keyOf(metadata), { version: cached.resourceVersion, seen: [], deleted: cached.uid });
    this.#put(metadata, undefined);
  }

  #report(object: KubeObject, deleted: boolean): void {
    const { metadata } = object;
    const key = keyOf(metadata);
    const awaited = deleted && this.#ahead.get(key)?.deleted === metadata.uid;
    if (!awaited && this.#isBehind(metadata)) return deleted ? undefined : this.#reportOvertaken(metadata);
    this.#ahead.delete(key);
    this.#put(metadata, deleted ? undefined : object);
  }

  /** Our write overtook someone else's. That is part of the cached object by now, but the writer has yet to be told. */
  #reportOvertaken(metadata: Metadata): void {
    const current = this.objects.get(metadata);
    const { seen, before } = this.#ahead.get(keyOf(metadata)) as Ahead;
    if (current?.metadata.uid !== metadata.uid || this.#listed || seen.includes(metadata.resourceVersion)) return;
    this.#changes.next({
      previous: before?.metadata.uid === metadata.uid ? before : undefined,
      current,
      object: current,
    });
  }

  #isBehind(metadata: Metadata): boolean {
    const ahead = this.#ahead.get(keyOf(metadata));
    if (!ahead) return false;
    return ahead.deleted === metadata.uid || isLater(ahead.version, metadata.resourceVersion);
  }

  #finishList(version: string): void {
    const listed = this.#listed;
    for (const [key, ahead] of this.#ahead) {
      if (!isLater(ahead.version, version) && !(ahead.deleted && listed?.has(key))) this.#ahead.delete(key);
    }
    for (const { metadata } of this.objects.list()) {
      const key = keyOf(metadata);
      if (!listed?.has(key) && !this.#ahead.has(key)) this.#put(metadata, undefined);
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
    // A store that was restored from a backup gives out its versions a second time, so a list compares the content.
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

  /** What the cache would keep of an object, if anything. */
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
    return filter?.(object, managedFields) === false ? undefined : freeze(trim ? trim(object) : object);
  }
}

export function freeze<T>(value: T): T {
  if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value)) {
    for (const key in Object.freeze(value)) if (!Object.isFrozen(value[key])) freeze(value[key]);
  }
  return value;
}
