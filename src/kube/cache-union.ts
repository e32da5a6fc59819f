import { BehaviorSubject, combineLatest, filter, merge, type Observable, take } from "rxjs";
import type { Change } from "../resource/kube.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Cache, Cached } from "./cache.ts";

/** The caches of one kind in several namespaces, read as one. A single cache stands for itself. */
export function unionOf(first: Cache, ...others: Cache[]): Cached {
  if (others.length === 0) return first;
  const all = [first, ...others];
  // Should the kind turn out to be cluster-scoped, each cache holds the same, and the first speaks for all.
  const counts = ({ metadata }: KubeObject, index: number): boolean => index === 0 || metadata.namespace !== undefined;
  const gather = (find: (cache: Cache) => readonly KubeObject[]): KubeObject[] =>
    all.flatMap((cache, index) => find(cache).filter((object) => counts(object, index)));
  const changesOf = ({ changes }: Cache, index: number): Observable<Change<KubeObject>> =>
    changes.pipe(filter(({ object }) => counts(object, index)));

  const synced = new BehaviorSubject(false);
  combineLatest(all.map((cache) => cache.synced.pipe(filter(Boolean))))
    .pipe(take(1))
    .subscribe(() => synced.next(true));
  return {
    spec: first.spec,
    synced,
    failures: merge(...all.map(({ failures }) => failures)),
    changes: merge(...all.map(changesOf)),
    keep: (object) => first.keep(object),
    objects: {
      get isClusterScoped(): boolean {
        return first.objects.isClusterScoped;
      },
      get: (name) => (all.find(({ spec }) => spec.namespace === name.namespace) ?? first).objects.get(name),
      list: (namespace) => gather(({ objects }) => objects.list(namespace)),
      indexed: (key) => gather(({ objects }) => objects.indexed(key)),
    },
  };
}
