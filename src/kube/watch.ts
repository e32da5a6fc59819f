import { catchError, concat, concatMap, defer, EMPTY, expand, map, Observable, of, repeat, tap, timer } from "rxjs";
import type { KubeObject } from "../resource/object.ts";
import { UNSUBSCRIBED } from "./api.ts";
import { type Client, type Page, type Query, withKind } from "./client.ts";
import { hasStatus, toApiError } from "./errors.ts";
import { backoff, type Environment } from "./time.ts";

export type WatchEvent =
  /** A list begins. The objects up to `synced` are all that there are. */
  | { type: "listing" }
  | { type: "listed"; objects: KubeObject[] }
  | { type: "synced"; resourceVersion: string }
  /** The server has accepted a watch. */
  | { type: "watching" }
  | { type: "changed" | "deleted" | "bookmark"; object: KubeObject }
  /** The stream carries on after this, with backoff. */
  | { type: "failed"; error: unknown };

/** The two requests that a watch is made of. */
export interface Source {
  page(token?: string): Observable<Page<KubeObject>>;
  /** Completes when the server ends it after `seconds`, and fails if it is still open at the `deadline`. */
  follow(resourceVersion: string, seconds: number, deadline: number): Observable<WatchEvent>;
}

/** A watch that ends sooner than this is not working, even if it ends without an error. */
const HEALTHY_LIFETIME = 1000;

/**
 * Lists, then follows changes from there, for as long as it is subscribed to: it neither completes nor errors.
 * Given a version to start `from`, it skips the first list. It lists again when the server can no longer resume from the last version seen.
 */
export function watch(source: Source, { clock, random, timing }: Environment, from?: string): Observable<WatchEvent> {
  return defer(() => {
    let position = from;
    let failures = 0;
    let acceptedAt: number | undefined;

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

    return defer(() => (position === undefined ? concat(list, follow) : follow)).pipe(
      tap((event) => {
        if (event.type === "watching") acceptedAt = clock.now();
        if (event.type === "synced") position = event.resourceVersion;
        if ("object" in event) position = event.object.metadata.resourceVersion;
      }),
      catchError((error: unknown) => {
        // Gone: too old. 504: too new, as after etcd was restored. 404: the kind itself was removed.
        if (hasStatus(error, 410, 504, 404)) position = undefined;
        return hasStatus(error, 410) ? EMPTY : of<WatchEvent>({ type: "failed", error });
      }),
      repeat({
        delay: () => {
          const worked = acceptedAt !== undefined && clock.now() - acceptedAt >= HEALTHY_LIFETIME;
          acceptedAt = undefined;
          failures = worked ? 0 : failures + 1;
          // Jittered even after a good run: when a server restarts, all its clients come back at once.
          return timer(backoff(failures, timing.retry, random), clock);
        },
      }),
    );
  });
}

interface WireEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR";
  object: KubeObject & { code: number };
}

const EVENT_TYPES = { ADDED: "changed", MODIFIED: "changed", DELETED: "deleted", BOOKMARK: "bookmark" } as const;

export function sourceOf(client: Client, query: Query): Source {
  const eventOf = (event: WireEvent | undefined): WatchEvent => {
    if (!event) return { type: "watching" };
    if (event.type === "ERROR") throw toApiError(event.object.code, event.object);
    return { type: EVENT_TYPES[event.type], object: withKind(query.kind, event.object) };
  };
  return {
    page: (token) =>
      new Observable((subscriber) => {
        const stop = new AbortController();
        subscriber.add(() => stop.abort(UNSUBSCRIBED));
        return defer(() => client.page(query, token, stop.signal)).subscribe(subscriber);
      }),
    follow: (resourceVersion, timeoutSeconds, deadline) =>
      defer(() => client.selecting(query, "PartialObjectMetadata")).pipe(
        concatMap((request) => {
          const parameters = {
            ...request.query,
            watch: 1,
            allowWatchBookmarks: "true",
            resourceVersion,
            timeoutSeconds,
          };
          return client.api.stream<WireEvent>({ ...request, query: parameters }, deadline);
        }),
        map(eventOf),
      ),
  };
}
