import { catchError, concat, concatMap, defer, type Observable, of, race, retry, throwError, timer } from "rxjs";
import type { Kind, KubeObject } from "../../resource/object.ts";
import type { Cache } from "./cache.ts";
import type { Page } from "../client/client.ts";
import { ApiError, hasStatus } from "../errors.ts";
import type { Environment } from "../time.ts";
import type { ListerWatcher, WatchEvent } from "./list-watch.ts";

type OptionalKind = Kind & { optional?: true };

/** The version of the empty list that stands in for a missing kind. Every real version is later. */
const MISSING = "0";

/** The same kind, marked so that its cache counts as empty, and not as broken, while the cluster has no CRD for it. */
export function asOptional<TKind extends Kind>(kind: TKind): TKind {
  return { ...kind, optional: true };
}

export function isOptional(kind: OptionalKind): boolean {
  return kind.optional === true;
}

/**
 * Wraps the source of a cache whose kind is optional. While the CRD is missing, the source lists nothing and polls for
 * it. It checks at once when this process writes an object of the kind, which shows that the CRD now exists.
 */
export function allowMissingKind(source: ListerWatcher, cache: Cache, { clock, timing }: Environment): ListerWatcher {
  if (!isOptional(cache.spec.kind)) return source;
  const nextAttempt = (): Observable<unknown> => race(timer(timing.retry[1], clock), cache.changes);
  // `listAndWatch` responds to a 410 by listing again, without reporting a failure.
  const listAgain = throwError(() => new ApiError(410, "Gone", "The kind has come or gone."));
  const awaitKind = defer(() => (cache.objects.list().length > 0 ? of(0) : nextAttempt())).pipe(
    concatMap(() => source.page()),
    retry({
      delay: (error: unknown) => (hasStatus(error, 404) && cache.objects.list().length === 0 ? of(0) : listAgain),
    }),
    concatMap(() => listAgain),
  );
  const ifMissing = <T>(instead: Observable<T>): ((stream: Observable<T>) => Observable<T>) =>
    catchError((error: unknown) => (hasStatus(error, 404) ? instead : throwError(() => error)));
  return {
    ...source,
    // A missing kind has no version. Infinity keeps that from looking like a restore from backup.
    version: () => source.version().pipe(ifMissing(of(String(Infinity)))),
    page: (token) =>
      source.page(token).pipe(ifMissing(of<Page<KubeObject>>({ metadata: { resourceVersion: MISSING }, items: [] }))),
    follow: (version, seconds, deadline) =>
      version === MISSING
        ? concat(of<WatchEvent>({ type: "watching" }), awaitKind)
        : source.follow(version, seconds, deadline).pipe(ifMissing<WatchEvent>(listAgain)),
  };
}
