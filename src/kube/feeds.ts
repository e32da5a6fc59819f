import { finalize, type Observable, share, type Subscription, tap } from "rxjs";
import { sameKind } from "../resource/object.ts";
import { selectorText } from "../resource/selector.ts";
import type { Cache } from "./cache.ts";
import type { Client, Query } from "./client.ts";
import { sourceOf, type WatchEvent, watch } from "./watch.ts";

/** Told of each event of a watch but those about objects, and with none when the watch is closed. */
export type HealthListener = (query: Query, event?: WatchEvent) => void;

/** Fills caches from watches. Caches that start together and differ only in what they keep get one watch. */
export class Feeds {
  readonly #client: Client;
  readonly #onHealth: HealthListener;
  /** The watches that still wait for their first list. */
  readonly #joinable: Map<Query, Observable<WatchEvent>> = new Map();

  constructor(client: Client, onHealth: HealthListener) {
    this.#client = client;
    this.#onHealth = onHealth;
  }

  feed(cache: Cache): Subscription {
    const { spec } = cache;
    // A `trim` may change what it is given.
    const joined = spec.trim ? undefined : [...this.#joinable].find(([query]) => sameQuery(query, spec))?.[1];
    if (joined) cache.take({ type: "listing" });
    const events = joined ?? this.#watch(spec);
    if (!spec.trim && !joined) this.#joinable.set(spec, events);
    return events.subscribe((event) => cache.take(event));
  }

  /** The process knows something that the lists under way may lack, so a cache that starts now needs its own. */
  outdate(): void {
    this.#joinable.clear();
  }

  #watch(query: Query): Observable<WatchEvent> {
    return watch(sourceOf(this.#client, query), this.#client.api.environment).pipe(
      tap((event) => {
        if ("object" in event) return;
        if (event.type !== "listing") this.#joinable.delete(query);
        this.#onHealth(query, event);
      }),
      finalize(() => {
        this.#joinable.delete(query);
        this.#onHealth(query);
      }),
      share(),
    );
  }
}

export function sameQuery(a: Query, b: Query): boolean {
  return (
    sameKind(a.kind, b.kind) &&
    a.namespace === b.namespace &&
    a.name === b.name &&
    !a.metadataOnly === !b.metadataOnly &&
    selectorText(a.selector) === selectorText(b.selector)
  );
}
