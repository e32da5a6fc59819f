import type { Subscription } from "rxjs";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { ObjectSet } from "../../kube/cache/object-set.ts";
import type { Primaries } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";

/**
 * Creates the `primaries` that a watch's `map` gets. From the first `list` on, it keeps all resources parsed, since a
 * `map` runs for every change of a watched object.
 */
export function createParsedPrimaries(
  cache: CacheReader,
  parse: (object: KubeObject) => KubeObject,
  lifetime: Subscription,
): Primaries<KubeObject> {
  let parsed: ObjectSet | undefined;
  // This subscribes before any watch does, so a `map` on the controller's own kind sees the change that it is called for.
  lifetime.add(
    cache.changes.subscribe(({ current, object }) => parsed?.put(object.metadata, current && parse(current))),
  );
  return {
    get(name, namespace) {
      const found = cache.objects.get({ name, namespace });
      return found && parse(found);
    },
    list(namespace, selector) {
      if (!parsed) {
        parsed = new ObjectSet();
        for (const object of cache.objects.list()) parsed.put(object.metadata, parse(object));
      }
      return parsed.list(namespace, selector);
    },
  };
}
