import { Observable, scan, startWith } from "rxjs";
import type { Client, Query } from "../../src/kube/client/client.ts";
import { explainError, hasStatus } from "../../src/kube/errors.ts";
import { createListerWatcher, type WatchEvent, listAndWatch } from "../../src/kube/cache/list-watch.ts";
import { messageOf } from "../../src/resource/errors.ts";
import { type Kind, type KubeObject, keyOf } from "../../src/resource/object.ts";
import type { WatchStatus } from "../protocol/views.ts";

/** The objects that a watch has seen. All values from one watch share one `items`, so that a change copies nothing. */
export interface WatchedObjects<T> {
  access: WatchStatus;
  /** The key is the object's namespace and name. */
  items: Map<string, T>;
}

export function isSecret({ apiVersion, kind }: Kind): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

/**
 * Lists and watches a query while it is subscribed to, and keeps what `keep` returns for each object. Of a Secret only
 * the metadata is requested, and others' annotations are dropped, since `kubectl apply` copies the data into one.
 */
export function watchQuery<T>(
  client: Client,
  { admits, ...query }: Query & { admits?: ((object: KubeObject) => boolean) | undefined },
  keep: (object: KubeObject) => T | undefined,
): Observable<WatchedObjects<T>> {
  const secret = isSecret(query.kind);
  const source = createListerWatcher(client, { ...query, metadataOnly: secret || query.metadataOnly });

  return new Observable<WatchedObjects<T>>((subscriber) => {
    const items = new Map<string, T>();
    let unlisted: Set<string> | undefined;
    const put = (object: KubeObject): void => {
      const key = keyOf(object.metadata);
      const kept = admits?.(object) === false ? undefined : keep(secret ? withOwnAnnotations(object) : object);
      unlisted?.delete(key);
      if (kept === undefined) items.delete(key);
      else items.set(key, kept);
    };
    const take = ({ access }: WatchedObjects<T>, event: WatchEvent): WatchedObjects<T> => {
      if (event.type === "listing") unlisted = new Set(items.keys());
      if (event.type === "listed") event.objects.forEach(put);
      if (event.type === "changed") put(event.object);
      if (event.type === "deleted") items.delete(keyOf(event.object.metadata));
      if (event.type === "synced") for (const key of unlisted ?? []) items.delete(key);
      if (event.type === "failed") return { access: describeWatchError(event.error, query.kind), items };
      // With the right to list but not to watch, each list would otherwise look like a recovery.
      const works = event.type === "watching" || (event.type === "synced" && access.is === "loading");
      return { access: works ? { is: "live" } : access, items };
    };
    const first: WatchedObjects<T> = { access: { is: "loading" }, items };
    return listAndWatch(source, client.rest.environment)
      .pipe(scan(take, first), startWith(first))
      .subscribe(subscriber);
  });
}

function withOwnAnnotations({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const own = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith("kubactor.dev/"));
  return { apiVersion, kind, metadata: { ...metadata, annotations: Object.fromEntries(own) } };
}

function describeWatchError(error: unknown, { kind }: Kind): WatchStatus {
  if (hasStatus(error, 401)) return { is: "forbidden", message: explainError(error) };
  if (hasStatus(error, 403)) return { is: "forbidden", message: `${messageOf(error)}.` };
  if (hasStatus(error, 404)) return { is: "missing", message: `The cluster has no kind ${kind}. Install its CRD.` };
  return { is: "reconnecting", message: explainError(error) };
}
