import { catchError, concat, concatMap, defer, EMPTY, expand, map, Observable, of, repeat, tap, timer } from "rxjs";
import type { KubeObject } from "../../resource/object.ts";
import { UNSUBSCRIBED } from "../transport/rest-client.ts";
import { type Client, type Page, type Query, withKind } from "../client/client.ts";
import { ApiError, findRetryAfter, hasStatus, NoAnswer, toApiError } from "../errors.ts";
import { backoff, type Environment } from "../time.ts";

export type WatchEvent =
  /** A list begins. The objects that are `listed` before the next `synced` are the complete set. */
  | { type: "listing" }
  | { type: "listed"; objects: KubeObject[] }
  | { type: "synced"; resourceVersion: string }
  /** etcd has gone back in time, as after a restore from a backup. A list follows. */
  | { type: "restored" }
  /** The server has accepted a watch. */
  | { type: "watching" }
  | { type: "changed" | "deleted" | "bookmark"; object: KubeObject }
  /** The stream carries on after this, with backoff. */
  | { type: "failed"; error: unknown };

/** The requests that a watch is made of. */
export interface ListerWatcher {
  page(token?: string): Observable<Page<KubeObject>>;
  /** Asks for the version that etcd has reached. */
  version(): Observable<string>;
  /** The latest version of this kind in any response to this process. The watch may not have reported it yet. */
  lastWritten?(): number | undefined;
  /**
   * Watches from a version. It completes when the server ends the watch after `seconds`, and fails if the watch is
   * still open at the `deadline`.
   */
  follow(resourceVersion: string, seconds: number, deadline: number): Observable<WatchEvent>;
}

/** A watch that ends sooner than this is not working, even if it ends without an error. */
const HEALTHY_LIFETIME = 1000;

/**
 * Lists and then watches, like client-go's reflector, for as long as it has a subscriber. It never completes or errors.
 * Given a version to start `from`, it skips the first list.
 *
 * It lists again when the server can no longer resume from the last version seen, when etcd may have been restored from
 * a backup, and at each resync.
 */
export function listAndWatch(
  source: ListerWatcher,
  { clock, random, timing }: Environment,
  from?: string,
): Observable<WatchEvent> {
  return defer(() => {
    let position = from;
    let failures = 0;
    let acceptedAt: number | undefined;
    let isResumed = false;
    let mustList = false;
    let listedAt = clock.now();
    let resyncAfter: number | undefined;
    let retryAfter = 0;

    const list = concat(
      of<WatchEvent>({ type: "listing" }),
      defer(() => source.page()).pipe(
        expand(({ metadata }) => (metadata.continue ? source.page(metadata.continue) : EMPTY)),
        concatMap(({ metadata: { continue: more, resourceVersion }, items }): WatchEvent[] => [
          { type: "listed", objects: items },
          ...(more ? [] : [{ type: "synced", resourceVersion } as const]),
        ]),
      ),
    );
    const follow = defer(() => {
      const seconds = Math.ceil((timing.watch * (1 + random() / 2)) / 1000);
      return source.follow(position as string, seconds, seconds * 1000 + timing.watch / 6);
    });

    const attempt = defer(() => {
      if (position === undefined || !isResumed) return position === undefined ? concat(list, follow) : follow;
      mustList ||= clock.now() - listedAt >= (resyncAfter ??= timing.resync * (0.9 + random() / 5));
      const known = Math.max(Number(position), source.lastWritten?.() ?? 0);
      // After a restore the server accepts a watch from a version that it has not reached, and then sends nothing.
      return source.version().pipe(
        concatMap((reached) => {
          const isRestored = Number(reached) < known;
          mustList ||= isRestored;
          return concat(isRestored ? of<WatchEvent>({ type: "restored" }) : EMPTY, mustList ? list : EMPTY, follow);
        }),
      );
    });

    return attempt.pipe(
      tap((event) => {
        if (event.type === "watching") acceptedAt = clock.now();
        if (event.type === "synced") [position, listedAt, mustList] = [event.resourceVersion, clock.now(), false];
        if ("object" in event) position = event.object.metadata.resourceVersion;
      }),
      catchError((error: unknown) => {
        // 410: the version is too old. 504: it is too new. 404: the kind itself was removed.
        if (hasStatus(error, 410, 504, 404)) mustList = true;
        // A server that was down may come back restored from a backup, and pass our version again before we can ask for
        // its own. Only a list is safe then.
        if (acceptedAt === undefined && isOutage(error)) mustList = true;
        retryAfter = findRetryAfter(error);
        return hasStatus(error, 410) ? EMPTY : of<WatchEvent>({ type: "failed", error });
      }),
      repeat({
        delay: () => {
          const worked = acceptedAt !== undefined && clock.now() - acceptedAt >= HEALTHY_LIFETIME;
          acceptedAt = undefined;
          failures = worked ? 0 : failures + 1;
          isResumed = true;
          const asked = retryAfter;
          retryAfter = 0;
          // There is jitter even after a healthy watch, because all the clients of a restarted server come back at
          // once.
          return timer(asked + backoff(failures, timing.retry, random), clock);
        },
      }),
    );
  });
}

function isOutage(error: unknown): boolean {
  return error instanceof NoAnswer || (error instanceof ApiError && error.status >= 500);
}

interface WireEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR";
  object: KubeObject & { code: number };
}

const EVENT_TYPES = { ADDED: "changed", MODIFIED: "changed", DELETED: "deleted", BOOKMARK: "bookmark" } as const;

/** Makes the list and watch requests for a query. */
export function createListerWatcher(client: Client, query: Query): ListerWatcher {
  const toWatchEvent = (event: WireEvent | undefined): WatchEvent => {
    if (!event) return { type: "watching" };
    if (event.type === "ERROR") throw toApiError(event.object.code, event.object);
    return { type: EVENT_TYPES[event.type], object: withKind(query.kind, event.object) };
  };
  return {
    page: (token) => fromRequest((signal) => client.page(query, token, signal)),
    version: () => fromRequest((signal) => client.version(query, signal)),
    follow: (resourceVersion, timeoutSeconds, deadline) =>
      defer(() => client.buildListRequest(query, "PartialObjectMetadata")).pipe(
        concatMap((request) => {
          const parameters = {
            ...request.query,
            watch: 1,
            allowWatchBookmarks: "true",
            resourceVersion,
            timeoutSeconds,
          };
          return client.rest.stream<WireEvent>({ ...request, query: parameters }, deadline);
        }),
        map(toWatchEvent),
      ),
  };
}

/** A request that is aborted when nothing subscribes to it any more. */
function fromRequest<T>(send: (signal: AbortSignal) => Promise<T>): Observable<T> {
  return new Observable((subscriber) => {
    const stop = new AbortController();
    subscriber.add(() => stop.abort(UNSUBSCRIBED));
    return defer(() => send(stop.signal)).subscribe(subscriber);
  });
}
