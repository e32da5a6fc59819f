import { filter, type Subscription } from "rxjs";
import type { Compiled } from "../core/controller.ts";
import type { Cache, CacheSpec } from "../kube/cache.ts";
import { childSelector, ownerNamedBy } from "../kube/ownership.ts";
import type { Change, DependentOptions, Dependents, Primaries } from "../resource/kube.ts";
import { type Kind, type KubeObject, keyOf, nameIn, type ObjectName, sameKind } from "../resource/object.ts";
import { matchesSelector } from "../resource/selector.ts";
import { cacheSpecOf, guarded, readable } from "./cache-spec.ts";
import type { News } from "./inbox.ts";
import type { Services } from "./services.ts";

/** Opens a cache for as long as `lifetime`, and passes on its changes once it has synced. */
export function follow(
  { store }: Pick<Services, "store">,
  spec: CacheSpec,
  lifetime: Subscription,
  listener: (change: Change<KubeObject>) => void,
): Cache {
  const share = store.open(spec);
  lifetime.add(share.cache.changes.pipe(filter(() => share.cache.synced.value)).subscribe(listener));
  lifetime.add(() => share.release());
  return share.cache;
}

/** The caches of a controller's `owns` and `watches`, and the way from their changes to the resources concerned. */
export class DependentCaches {
  /** Indexed by the key of the owner. */
  readonly owned: Cache[];
  readonly watched: Cache[];
  readonly #controller: Compiled;
  readonly #namespaced: boolean;

  constructor(
    controller: Compiled,
    { primaries, namespaced }: { primaries: Cache; namespaced: boolean },
    services: Services,
    lifetime: Subscription,
    notify: (key: string, news: News) => void,
  ) {
    this.#controller = controller;
    this.#namespaced = namespaced;
    const { notices, namespace: only } = services;
    const open = (
      options: DependentOptions<KubeObject> & { resource: Kind },
      narrowing: Partial<CacheSpec>,
      concerned: (change: Change<KubeObject>) => Iterable<string | ObjectName | KubeObject | undefined>,
    ): Cache =>
      follow(services, { ...cacheSpecOf(options.resource, options, notices), ...narrowing }, lifetime, (change) => {
        const previous = change.previous && readable(options.resource, change.previous);
        const current = change.current && readable(options.resource, change.current);
        const shown = { previous, current, object: (current ?? previous) as KubeObject };
        const raises = guarded(notices, "when", change.object, () => options.when?.(shown) ?? true, true);
        const keys = guarded(notices, "map", change.object, () => this.#keysOf(concerned(shown), change.object), []);
        for (const key of new Set(keys)) notify(key, { change, raises });
      });

    const selector = childSelector(controller.name);
    const index = (child: KubeObject): string | undefined => {
      const owner = this.ownerOf(child);
      return owner && keyOf(owner);
    };
    this.owned = (controller.options.owns ?? []).map((entry) =>
      open(
        "resource" in entry ? entry : { resource: entry },
        { namespace: only, selector, index },
        ({ previous, current }) => [previous, current].map((child) => child && this.ownerOf(child)),
      ),
    );
    const lookUp: Primaries<KubeObject> = {
      get: (name, namespace) => {
        const found = primaries.objects.get({ name, namespace });
        return found && readable(controller.resource, found);
      },
      list: (namespace) => primaries.objects.list(namespace).map((found) => readable(controller.resource, found)),
    };
    this.watched = (controller.options.watches ?? []).map((watch) =>
      open(watch, { namespace: watch.namespace ?? only, name: watch.name, selector: watch.selector }, (change) =>
        watch.map(change, lookUp),
      ),
    );
  }

  cacheOf(kind: Kind): Cache | undefined {
    return this.owned.find(({ spec }) => sameKind(spec.kind, kind));
  }

  ownerOf(child: KubeObject): ObjectName | undefined {
    return ownerNamedBy(child, this.#namespaced);
  }

  /** What one resource sees: its own children, all watched objects, and those that its tasks asked to watch. */
  viewFor(owner: ObjectName, asked: () => Iterable<Cache>): Dependents {
    const key = keyOf(owner);
    const cachesOf = (kind: Kind): { children: readonly KubeObject[]; watched: Cache[] } => {
      const owned = this.cacheOf(kind);
      const watched = [...this.watched, ...asked()].filter(({ spec }) => sameKind(spec.kind, kind));
      if (!owned && watched.length === 0) {
        throw new Error(
          `${kind.kind} is not among the dependents of ${this.#controller.resource.kind}. Add it to the controller's owns or watches`,
        );
      }
      return { children: owned?.objects.indexed(key) ?? [], watched };
    };
    return {
      get: (kind, name, namespace = owner.namespace) => {
        const { children, watched } = cachesOf(kind);
        const found =
          children.find(({ metadata }) => metadata.name === name && (metadata.namespace ?? namespace) === namespace) ??
          watched.map(({ objects }) => objects.get({ name, namespace }) ?? objects.get({ name })).find(Boolean);
        return found && readable(kind, found);
      },
      list: (kind, { namespace, selector } = {}) => {
        const { children, watched } = cachesOf(kind);
        const scope = namespace === "*" ? undefined : (namespace ?? owner.namespace);
        const candidates = [
          ...watched.flatMap((cache) => cache.objects.list(cache.objects.isClusterScoped ? undefined : scope)),
          ...children.filter(
            ({ metadata }) => namespace === undefined || (scope ?? metadata.namespace) === metadata.namespace,
          ),
        ].filter(({ metadata }) => matchesSelector(selector, metadata.labels));
        const byKey = new Map(candidates.map((object) => [keyOf(object.metadata), object]));
        return [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => readable(kind, object));
      },
    };
  }

  /** A name without a namespace means the changed object's own. */
  #keysOf(targets: Iterable<string | ObjectName | KubeObject | undefined>, changed: KubeObject): string[] {
    // A lone name is iterable too, letter by letter.
    return [...(typeof targets === "string" ? [targets] : targets)].flatMap((target) => {
      if (!target) return [];
      const { name, namespace = changed.metadata.namespace } = nameIn(target);
      return keyOf({ name, namespace: this.#namespaced ? namespace : undefined });
    });
  }
}
