import { filter, firstValueFrom, merge, mergeMap, type Subscription, throwError } from "rxjs";
import type { Change } from "../../resource/kube.ts";
import type { Kind, KubeObject, Metadata, ObjectName } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import { isUnchangedByPatch } from "../apply/merge-patch.ts";
import { Cache, type CacheReader, type CacheSpec, isLater } from "./cache.ts";
import type { Client, ObjectRequest, Query } from "../client/client.ts";
import { hasStatus, ifMissing } from "../errors.ts";
import { SharedWatches, type HealthListener, sameQuery } from "./shared-watches.ts";

/** The caller of a write, which may want to tell the watch event for its own write (its echo) from other changes. */
export interface Writer {
  readonly signal?: AbortSignal;
  /** Called before the request. The function that it returns is called once every cache has stored the response. */
  writing?(kind: Kind, name: ObjectName): (isEcho: (change: Change<KubeObject>) => boolean) => void;
}

/** One user's reference to a running cache. */
export interface CacheHandle {
  cache: Cache;
  release(): void;
}

/** A client that reads from a cache where it can, and puts the result of each write into all caches at once. */
export class CachingClient {
  readonly uncached: Client;
  /** The running caches, keyed by the kind, namespace and name that each is limited to. Tasks can open thousands. */
  readonly #running: Map<string, Set<{ cache: Cache; users: number; subscription: Subscription }>> = new Map();
  readonly #watches: SharedWatches;

  constructor(client: Client, onHealth: HealthListener = () => {}) {
    this.uncached = client;
    this.#watches = new SharedWatches(client, onHealth);
  }

  get caches(): Cache[] {
    return [...this.#running.values()].flatMap((bucket) => [...bucket].map(({ cache }) => cache));
  }

  /**
   * If etcd has just been restored from a backup, returns a promise that resolves once the caches have listed again.
   */
  whenRelisted(): Promise<void> | undefined {
    return this.#watches.whenRelisted();
  }

  /** Starts a cache, or shares a running one with the same spec. The cache runs until its last handle is released. */
  open(spec: CacheSpec): CacheHandle {
    const key = toBucketKey(spec.kind, spec.kind.location?.namespaced ? spec.namespace : "", spec.name);
    const bucket = this.#running.get(key) ?? new Set();
    const entry = [...bucket].find(({ cache }) => sameSpec(cache.spec, spec)) ?? this.#start(spec);
    this.#running.set(key, bucket.add(entry));
    entry.users++;
    const release = (): void => {
      if (--entry.users > 0) return;
      entry.subscription.unsubscribe();
      bucket.delete(entry);
      if (bucket.size === 0) this.#running.delete(key);
    };
    return { cache: entry.cache, release };
  }

  /**
   * Looks an object up without a request. Returns the whole object if a cache has it, `null` if a cache knows that it
   * does not exist, and otherwise `undefined`.
   *
   * Caches that disagree also give `undefined`: each watch runs at its own pace, and the one that woke the reader may
   * be ahead.
   */
  peek(kind: Kind, name: ObjectName): KubeObject | null | undefined {
    let whole: KubeObject | undefined;
    let latest: string | undefined;
    let isAbsent = false;
    const caches = this.#findCaches(kind, name).filter(({ isCurrent }) => isCurrent);
    for (const { spec, objects } of caches) {
      const cached = objects.get(name);
      isAbsent ||= !cached && !spec.selector && !spec.filter && !spec.share && covers(spec, name.namespace);
      if (!cached) continue;
      const version = cached.metadata.resourceVersion;
      if (latest === undefined || isLater(version, latest)) [latest, whole] = [version, undefined];
      if (version === latest && !spec.metadataOnly && !spec.trim) whole = cached;
    }
    if (isAbsent) return latest === undefined ? null : undefined;
    // A cache of only some objects, such as an owner's children, may be the only one that has seen the deletion.
    return whole && caches.some((cache) => cache.isMissing(whole)) ? undefined : whole;
  }

  async get(kind: Kind, name: ObjectName, signal?: AbortSignal): Promise<KubeObject | undefined> {
    const known = this.peek(kind, name);
    return known === undefined ? this.uncached.get(kind, name, signal) : (known ?? undefined);
  }

  /** Like `get`, this asks the server if the caches disagree. */
  async list(query: Query, signal?: AbortSignal): Promise<KubeObject[]> {
    const wanted = formatSelector(query.selector);
    const caches = this.#findCaches(query.kind, { namespace: query.namespace }).filter(({ isCurrent }) => isCurrent);
    const cache = caches.find(({ spec }) => {
      const whole = !spec.metadataOnly && !spec.trim && !spec.filter && !spec.share;
      return whole && covers(spec, query.namespace) && ["", wanted].includes(formatSelector(spec.selector));
    });
    if (!cache) return this.uncached.list(query, signal);
    const found = cache.objects.list(query.namespace, query.selector);
    const isNews = (object: KubeObject | undefined): boolean => {
      if (!object) return false;
      const known = cache.objects.get(object.metadata);
      return !known || isLater(object.metadata.resourceVersion, known.metadata.resourceVersion);
    };
    const disagrees = (other: Cache): boolean =>
      other !== cache &&
      (found.some((object) => other.isMissing(object) || isNews(other.objects.get(object.metadata))) ||
        other.objects.list(query.namespace, query.selector).some(isNews));
    return caches.some(disagrees) ? this.uncached.list(query, signal) : found;
  }

  /** Asks the server, and brings the caches up to date with the answer. */
  async refresh(kind: Kind, known: Metadata | ObjectName, signal?: AbortSignal): Promise<KubeObject | undefined> {
    const object = await this.uncached.get(kind, known, signal);
    if (object) this.#storeResponse(kind, object);
    else if ("uid" in known) this.#storeDeletion(kind, known);
    return object;
  }

  /** Sends a request that answers with the stored object. */
  async write(kind: Kind, name: ObjectName, request: ObjectRequest, writer: Writer): Promise<KubeObject> {
    const finished = writer.writing?.(kind, name);
    let stored: KubeObject | undefined;
    try {
      stored = await this.uncached.request<KubeObject>(kind, name, { ...request, signal: writer.signal });
      this.#storeResponse(kind, stored, (cached) => isConditionalOn(request, cached));
      return stored;
    } finally {
      // A patch that changes nothing is answered with the version of whoever wrote last.
      finished?.(
        ({ previous, current }) =>
          stored !== undefined &&
          current?.metadata.resourceVersion === stored.metadata.resourceVersion &&
          !(request.patch === "merge" && isUnchangedByPatch(previous, request.body)),
      );
    }
  }

  /** Deletes exactly this object, never a later one of its name. Resolves to whether it is gone. */
  async delete(kind: Kind, metadata: Metadata, writer: Writer, foreground?: boolean): Promise<boolean> {
    const finished = writer.writing?.(kind, metadata);
    let gone = false;
    let terminating: KubeObject | undefined;
    try {
      const body = {
        preconditions: { uid: metadata.uid },
        propagationPolicy: foreground ? "Foreground" : "Background",
      };
      const answer = await this.uncached
        .request(kind, metadata, { method: "DELETE", body, signal: writer.signal })
        // A conflict means that another object has the name by now.
        .catch((error: unknown) => (hasStatus(error, 409) ? undefined : ifMissing(error)));
      terminating = answer && isTerminating(answer) ? answer : undefined;
      gone = !terminating;
      if (terminating) this.#storeResponse(kind, terminating, () => false);
      else this.#storeDeletion(kind, metadata);
      return gone;
    } finally {
      finished?.(({ current, object }) =>
        current
          ? current.metadata.resourceVersion === terminating?.metadata.resourceVersion
          : gone && object.metadata.uid === metadata.uid,
      );
    }
  }

  #storeResponse(kind: Kind, object: KubeObject, isConditional?: Parameters<Cache["storeResponse"]>[1]): void {
    this.#watches.recordVersion(kind, Number(object.metadata.resourceVersion));
    // The caches share its parts, so whoever wants to change it must make a copy.
    Object.freeze(object);
    for (const cache of this.#findCaches(kind, object.metadata)) cache.storeResponse(object, isConditional);
  }

  #storeDeletion(kind: Kind, metadata: Metadata): void {
    this.#watches.recordVersion(kind, Number(metadata.resourceVersion));
    for (const cache of this.#findCaches(kind, metadata)) cache.storeDeletion(metadata);
  }

  /** Lists the caches that could hold an object or, with no name, the objects of a namespace. */
  #findCaches(kind: Kind, { namespace, name }: Partial<ObjectName>): Cache[] {
    const caches: Cache[] = [];
    for (const scope of namespace ? ["", namespace] : [""]) {
      for (const only of name ? ["", name] : [""]) {
        for (const { cache } of this.#running.get(toBucketKey(kind, scope, only)) ?? []) caches.push(cache);
      }
    }
    return caches;
  }

  #start(spec: CacheSpec): { cache: Cache; users: number; subscription: Subscription } {
    const cache = new Cache(spec);
    return { cache, users: 0, subscription: this.#watches.feed(cache) };
  }
}

export async function whenSynced(cache: CacheReader): Promise<void> {
  await firstValueFrom(cache.synced.pipe(filter(Boolean)));
}

/**
 * Like `whenSynced`, but rejects if the watch fails. A task uses this, so that a missing right or CRD shows in status
 * instead of silently using up the controller's concurrency.
 */
export async function syncedOrFailed({ synced, failures }: CacheReader): Promise<void> {
  await firstValueFrom(
    merge(synced.pipe(filter(Boolean)), failures.pipe(mergeMap((error) => throwError(() => error)))),
  );
}

/** Whether a write can succeed only on this version of an object or, given none, only as a creation. */
function isConditionalOn({ method, body }: ObjectRequest, object: KubeObject | undefined): boolean {
  const required = (body as Partial<KubeObject> | undefined)?.metadata?.resourceVersion;
  // An apply that requires version 1 can only create, since no stored object has that version.
  return object ? required === object.metadata.resourceVersion : method === "POST" || required === "1";
}

function toBucketKey({ apiVersion, kind }: Kind, namespace: string = "", name: string = ""): string {
  return `${apiVersion} ${kind} ${namespace} ${name}`;
}

function covers(spec: CacheSpec, namespace: string | undefined): boolean {
  return spec.namespace === undefined || spec.namespace === namespace;
}

function sameSpec(a: CacheSpec, b: CacheSpec): boolean {
  const [first, second] = [a, b].map((spec) => ({ ...spec, ...spec.given }));
  return (
    sameQuery(a, b) && (["filter", "trim", "index", "share"] as const).every((key) => first?.[key] === second?.[key])
  );
}

/**
 * Whether an object still exists after a DELETE. The response is a `Status` or the object's last version, and only
 * finalizers or a grace period keep the object.
 */
function isTerminating({ kind, metadata }: KubeObject): boolean {
  if (kind === "Status" || !metadata.deletionTimestamp) return false;
  return kind === "Namespace" || Boolean(metadata.finalizers?.length || metadata.deletionGracePeriodSeconds);
}
