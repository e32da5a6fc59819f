import { setMaxListeners } from "node:events";
import {
  concat,
  defer,
  filter,
  finalize,
  fromEvent,
  map,
  merge,
  type Observable,
  switchMap,
  take,
  takeUntil,
} from "rxjs";
import type { Cache, CacheSpec } from "../../kube/cache/cache.ts";
import type { CachingClient } from "../../kube/cache/caching-client.ts";
import { explainError, hasStatus } from "../../kube/errors.ts";
import type { Change } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";

/**
 * The stream of `kube.changes`: the objects that exist, as creations, and then each change. Each subscription holds the
 * process's cache for the spec, until it ends or `signal` is aborted.
 */
export function streamChanges(
  client: Pick<CachingClient, "open">,
  resolveSpec: () => Promise<CacheSpec>,
  signal: AbortSignal,
): Observable<Change<KubeObject>> {
  setMaxListeners(0, signal);
  return defer(resolveSpec).pipe(
    switchMap((spec) => {
      const handle = client.open(spec);
      return whenListed(handle.cache).pipe(
        switchMap(() => replayAndFollow(handle.cache)),
        finalize(() => handle.release()),
      );
    }),
    takeUntil(fromEvent(signal, "abort")),
  );
}

/** Emits once the cache has its first list, and fails if the watch fails before that. A later failure is retried. */
function whenListed({ spec, synced, failures }: Cache): Observable<unknown> {
  const fail = (cause: unknown): never => {
    const where = spec.namespace ? ` in the namespace ${spec.namespace}` : "";
    const why = hasStatus(cause, 404) ? "The cluster does not serve that kind. Install its CRD." : explainError(cause);
    throw new Error(`kube.changes cannot watch ${spec.kind.kind} objects${where}: ${why}`, { cause });
  };
  return merge(synced.pipe(filter(Boolean)), failures.pipe(map(fail))).pipe(take(1));
}

/** The objects are emitted synchronously, so no change falls between them and the subscription to the later ones. */
function replayAndFollow({ objects, changes }: Cache): Observable<Change<KubeObject>> {
  const existing = objects.list().map((object) => ({ previous: undefined, current: object, object }));
  return concat(existing, changes);
}
