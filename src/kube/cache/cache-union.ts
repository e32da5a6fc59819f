import { BehaviorSubject, combineLatest, EMPTY, filter, map, merge, type Observable, take } from "rxjs";
import type { KubeObject } from "../../resource/object.ts";
import type { Cache, CacheReader } from "./cache.ts";

/**
 * Presents the caches of one kind in several namespaces as one cache.
 *
 * It counts as synced once each cache has listed or failed, and at least one has listed. So a namespace that cannot be
 * read does not block the others. `hasListed` tells which namespaces are known.
 */
export function combineCaches(first: Cache, ...others: Cache[]): CacheReader {
  const all = [first, ...others];
  const common: Pick<CacheReader, "spec" | "keep" | "mayHideChange"> = {
    spec: first.spec,
    keep: (object) => first.keep(object),
    mayHideChange: (metadata) => all.some((cache) => cache.mayHideChange(metadata)),
  };
  if (others.length === 0) {
    const { synced, failures, objects, changes } = first;
    const hasListed = (): boolean => synced.value;
    return { ...common, synced, failures, objects, changes, hasListed, listings: EMPTY };
  }

  // If the kind turns out to be cluster-scoped, all the caches hold the same objects, and only the first is used.
  const counts = ({ metadata }: KubeObject, index: number): boolean => index === 0 || metadata.namespace !== undefined;
  const gather = (find: (cache: Cache) => readonly KubeObject[]): KubeObject[] =>
    all.flatMap((cache, index) => find(cache).filter((object) => counts(object, index)));
  const whenListed = ({ synced, spec }: Cache): Observable<string | undefined> =>
    synced.pipe(
      filter(Boolean),
      map(() => spec.namespace),
    );

  const synced = new BehaviorSubject(false);
  combineLatest(all.map((cache) => merge(whenListed(cache), cache.failures)))
    .pipe(
      filter(() => all.some((cache) => cache.synced.value)),
      take(1),
    )
    .subscribe(() => synced.next(true));
  return {
    ...common,
    synced,
    failures: merge(...all.map(({ failures }) => failures)),
    changes: merge(...all.map((cache, index) => cache.changes.pipe(filter(({ object }) => counts(object, index))))),
    hasListed: (namespace) =>
      all.every((cache) => cache.synced.value || (namespace !== undefined && cache.spec.namespace !== namespace)),
    listings: merge(...all.map(whenListed)),
    objects: {
      get isClusterScoped(): boolean {
        return first.objects.isClusterScoped;
      },
      get: (name) => (all.find(({ spec }) => spec.namespace === name.namespace) ?? first).objects.get(name),
      list: (namespace, selector) => gather(({ objects }) => objects.list(namespace, selector)),
      indexed: (key) => gather(({ objects }) => objects.indexed(key)),
    },
  };
}
