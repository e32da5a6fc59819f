import { filter, type Subscription } from "rxjs";
import type { Cache, CacheReader, CacheSpec } from "../../kube/cache/cache.ts";
import { combineCaches } from "../../kube/cache/cache-union.ts";
import type { CachingClient } from "../../kube/cache/caching-client.ts";
import type { Change } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Scope } from "../scope.ts";

/**
 * Opens a cache for as long as `lifetime`. The listener gets the changes that follow the first list of their namespace.
 * With `namespaces` the cache holds those namespaces, unless the spec names one of its own.
 */
export function openCache(
  client: CachingClient,
  { namespaces = [], ...spec }: CacheSpec & Pick<Scope, "namespaces">,
  lifetime: Subscription,
  listener: (change: Change<KubeObject>) => void,
): CacheReader {
  const open = (namespace: string | undefined): Cache => {
    const handle = client.open({ ...spec, namespace });
    lifetime.add(() => handle.release());
    return handle.cache;
  };
  const isPerNamespace = spec.namespace === undefined && spec.kind.location?.namespaced !== false;
  const [first, ...others] = isPerNamespace ? namespaces : [spec.namespace];
  const cache = combineCaches(open(first), ...others.map(open));
  const isListed = ({ object }: Change<KubeObject>): boolean => cache.hasListed(object.metadata.namespace);
  lifetime.add(cache.changes.pipe(filter(isListed)).subscribe(listener));
  return cache;
}
