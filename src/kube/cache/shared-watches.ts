import {
  concat,
  filter,
  finalize,
  type Observable,
  of,
  Subject,
  type Subscription,
  share,
  startWith,
  switchMap,
  tap,
} from "rxjs";
import { type Kind, sameKind } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import type { Cache } from "./cache.ts";
import type { Client, Query } from "../client/client.ts";
import { allowMissingKind } from "./optional-kind.ts";
import { createListerWatcher, type WatchEvent, listAndWatch } from "./list-watch.ts";

/** Called with each event of a watch that is not about a single object, and with no event when the watch is closed. */
export type HealthListener = (query: Query, event?: WatchEvent) => void;

/** Fills caches from watches. Caches that start together and differ only in what they keep get one watch. */
export class SharedWatches {
  readonly #client: Client;
  readonly #onHealth: HealthListener;
  /** The watches that still wait for their first list. */
  readonly #joinable: Map<Query, Observable<WatchEvent>> = new Map();
  /** For each kind, the latest version in any response to this process. */
  readonly #versions: Map<string, number> = new Map();
  readonly #restores: Subject<"restored"> = new Subject();
  /** The watches that have yet to list again after a restore. `#waiting` has the callers of `whenRelisted`. */
  readonly #relisting: Set<Query> = new Set();
  readonly #waiting: (() => void)[] = [];

  constructor(client: Client, onHealth: HealthListener) {
    this.#client = client;
    this.#onHealth = onHealth;
  }

  feed(cache: Cache): Subscription {
    const { spec } = cache;
    // A `trim` may change what it is given.
    const joined = spec.trim ? undefined : [...this.#joinable].find(([query]) => sameQuery(query, spec))?.[1];
    if (joined) cache.applyEvent({ type: "listing" });
    const events = joined ?? this.#watch(cache);
    if (!spec.trim && !joined) this.#joinable.set(spec, events);
    return events.subscribe((event) => cache.applyEvent(event));
  }

  /**
   * Records that a response has shown this version. The lists in progress may be older, so a cache that starts from now
   * on does not join them.
   */
  recordVersion({ apiVersion, kind }: Kind, version: number): void {
    this.#joinable.clear();
    const key = `${apiVersion} ${kind}`;
    this.#versions.set(key, Math.max(version || 0, this.#versions.get(key) ?? 0));
  }

  /** After a restore, resolves once each watch has listed again or failed. Until then the caches disagree with each other. */
  whenRelisted(): Promise<void> | undefined {
    return this.#relisting.size > 0 ? new Promise((resolve) => this.#waiting.push(resolve)) : undefined;
  }

  #watch(cache: Cache): Observable<WatchEvent> {
    const { spec: query } = cache;
    const { environment } = this.#client.rest;
    const key = `${query.kind.apiVersion} ${query.kind.kind}`;
    const source = {
      ...createListerWatcher(this.#client, query),
      lastWritten: (): number | undefined => this.#versions.get(key),
    };
    // A restore affects every kind, but a watch detects it only if it checks before the versions have caught up. So the
    // first watch that detects it makes all of them list again.
    const events = listAndWatch(allowMissingKind(source, cache, environment), environment).pipe(
      tap(({ type }) => type === "restored" && this.#startOver()),
      filter(({ type }) => type !== "restored"),
    );
    return this.#restores.pipe(
      startWith(undefined),
      switchMap((type) => (type ? concat(of<WatchEvent>({ type }), events) : events)),
      tap((event) => {
        if ("object" in event) return;
        if (event.type === "restored") this.#relisting.add(query);
        if (event.type === "synced" || event.type === "failed") this.#relisted(query);
        if (event.type !== "listing") this.#joinable.delete(query);
        this.#onHealth(query, event);
      }),
      finalize(() => {
        this.#joinable.delete(query);
        this.#relisted(query);
        this.#onHealth(query);
      }),
      share(),
    );
  }

  #startOver(): void {
    this.#versions.clear();
    this.#restores.next("restored");
  }

  #relisted(query: Query): void {
    if (!this.#relisting.delete(query) || this.#relisting.size > 0) return;
    for (const resume of this.#waiting.splice(0)) resume();
  }
}

export function sameQuery(a: Query, b: Query): boolean {
  return (
    sameKind(a.kind, b.kind) &&
    a.namespace === b.namespace &&
    a.name === b.name &&
    !a.metadataOnly === !b.metadataOnly &&
    formatSelector(a.selector) === formatSelector(b.selector)
  );
}
