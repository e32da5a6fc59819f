import { filter, Subscription, switchMap, take, takeUntil } from "rxjs";
import type { CacheReader, CacheSpec } from "../../kube/cache/cache.ts";
import { sameQuery } from "../../kube/cache/shared-watches.ts";
import { type CachingClient, syncedOrFailed } from "../../kube/cache/caching-client.ts";
import type { Change } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import { openCache } from "../dependents/open-cache.ts";

/** How many watches one attempt may keep on one query. More would be a loop that makes new functions each time. */
const MOST_PER_QUERY = 16;

/** One call of `kube.watch`. */
export interface WatchCall {
  task: string;
  /** Tells the attempts of a task apart. */
  attempt: object;
  spec: CacheSpec;
  /** The author's function, by which calls are compared. `wakes` calls it, and cannot throw. */
  concerns: unknown;
  wakes(change: Change<KubeObject>): boolean;
}

interface WatchListener {
  changed(change: Change<KubeObject>): void;
  /** A watch has listed after a failure, so changes may have gone unseen. */
  recovered(): void;
}

interface OpenWatch {
  call: WatchCall;
  cache: CacheReader;
  lifetime: Subscription;
}

/**
 * The watches that one actor's tasks have asked for. They last until the actor ends, or until a later attempt of the
 * same task watches the same query: its `filter`, `trim` and `concerns` then replace those of the earlier one.
 */
export class TaskWatches {
  readonly #client: CachingClient;
  readonly #listener: WatchListener;
  /** The latest first. */
  #watches: OpenWatch[] = [];

  constructor(client: CachingClient, listener: WatchListener) {
    this.#client = client;
    this.#listener = listener;
  }

  get caches(): CacheReader[] {
    return this.#watches.map(({ cache }) => cache);
  }

  /** Resolves once the objects are cached, and rejects if they cannot be listed. */
  async add(call: WatchCall): Promise<void> {
    const siblings = this.#watches.filter(
      ({ call: { task, spec } }) => task === call.task && sameQuery(spec, call.spec),
    );
    const watch = siblings.find(({ call: other }) => canServe(other, call)) ?? this.#open(call, siblings);
    watch.call = call;
    const isReplaced = (other: OpenWatch): boolean => siblings.includes(other) && other.call.attempt !== call.attempt;
    this.#close((other) => isReplaced(other) && !other.cache.synced.value);
    await syncedOrFailed(watch.cache);
    // The old watch is closed only now, so that no change falls between it and the new one.
    if (this.#watches.includes(watch)) this.#close(isReplaced);
  }

  closeAll(): void {
    this.#close(() => true);
  }

  #open(call: WatchCall, siblings: readonly OpenWatch[]): OpenWatch {
    if (siblings.filter((other) => other.call.attempt === call.attempt).length >= MOST_PER_QUERY) {
      throw new Error(
        `The task has watched the same ${call.spec.kind.kind} objects ${MOST_PER_QUERY} times, each time with other functions. Call kube.watch once, outside the loop.`,
      );
    }
    const lifetime = new Subscription();
    const cache = openCache(this.#client, call.spec, lifetime, (change) => {
      if (watch.call.wakes(change)) this.#listener.changed(change);
    });
    const watch = { call, cache, lifetime };
    this.#watches.unshift(watch);
    // The task may carry on after the watch has failed. Changes before the first list are never reported, so that list counts as one.
    const synced = cache.synced.pipe(filter(Boolean), take(1));
    const recovered = cache.failures.pipe(
      takeUntil(synced),
      take(1),
      switchMap(() => synced),
    );
    lifetime.add(recovered.subscribe(() => this.#listener.recovered()));
    return watch;
  }

  #close(matches: (watch: OpenWatch) => boolean): void {
    const closed = this.#watches.filter(matches);
    this.#watches = this.#watches.filter((watch) => !closed.includes(watch));
    for (const { lifetime } of closed) lifetime.unsubscribe();
  }
}

/** Whether the cache of an earlier call will do for this one, with nothing lost if it takes this call's `concerns`. */
function canServe(earlier: WatchCall, call: WatchCall): boolean {
  const [was, is] = [earlier.spec.given, call.spec.given];
  const keepsConcerns = earlier.attempt !== call.attempt || earlier.concerns === call.concerns;
  return was?.filter === is?.filter && was?.trim === is?.trim && keepsConcerns;
}
