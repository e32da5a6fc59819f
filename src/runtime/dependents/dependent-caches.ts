import { filter, type Subscription } from "rxjs";
import type { CompiledController } from "../../core/controller.ts";
import { type Cache, type CacheReader, type CacheSpec, freeze } from "../../kube/cache/cache.ts";
import { combineCaches } from "../../kube/cache/cache-union.ts";
import { childSelector, ownerNamedBy } from "../../kube/apply/ownership.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import type { Change, DependentOptions, Dependents, Named, Primaries, Watch } from "../../resource/kube.ts";
import {
  findSizeFault,
  type Kind,
  type KubeObject,
  keyOf,
  type ObjectName,
  requireWhole,
  sameKind,
} from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import { type AnyResource, parseObject } from "../../resource/resource.ts";
import { matchesSelector } from "../../resource/selector.ts";
import { toCacheSpec, callSafely, withParsedSpec } from "./cache-spec.ts";
import type { DependentChange } from "./self-write-filter.ts";
import { resolveNames, ReferenceIndex } from "./reference-index.ts";
import { type Scope, createShardFilters } from "../scope.ts";
import type { RuntimeContext } from "../context.ts";

/**
 * Opens a cache for as long as `lifetime`, and passes on its changes once it has synced.
 * With `namespaces`, it holds those, unless the spec names its own.
 */
export function openCache(
  { client: store }: Pick<RuntimeContext, "client">,
  { namespaces = [], ...spec }: CacheSpec & Pick<Scope, "namespaces">,
  lifetime: Subscription,
  listener: (change: Change<KubeObject>) => void,
): CacheReader {
  const open = (namespace: string | undefined): Cache => {
    const share = store.open({ ...spec, namespace });
    lifetime.add(() => share.release());
    return share.cache;
  };
  const isDivided = spec.namespace === undefined && spec.kind.location?.namespaced !== false;
  const [first, ...others] = isDivided ? namespaces : [spec.namespace];
  const cache = combineCaches(open(first), ...others.map(open));
  const isListed = ({ object }: Change<KubeObject>): boolean => cache.hasListed(object.metadata.namespace);
  lifetime.add(cache.changes.pipe(filter(isListed)).subscribe(listener));
  return cache;
}

/** The caches of a controller's `owns` and `watches`, and the way from their changes to the resources concerned. */
export class DependentCaches {
  /** Indexed by the key of the owner. */
  readonly owned: CacheReader[];
  readonly watched: CacheReader[];
  readonly #controller: CompiledController;
  readonly #namespaced: boolean;
  /** Guards read the same objects over and over, and each version's spec is parsed once. */
  readonly #parsed: WeakMap<KubeObject, KubeObject> = new WeakMap();

  constructor(
    controller: CompiledController,
    { primaries, namespaced }: { primaries: CacheReader; namespaced: boolean },
    services: RuntimeContext,
    lifetime: Subscription,
    notify: (key: string, news: DependentChange) => void,
  ) {
    this.#controller = controller;
    this.#namespaced = namespaced;
    const {
      dedupLog: notices,
      scope: { namespaces, shard },
    } = services;
    const open = (
      options: DependentOptions<KubeObject> & { resource: Kind },
      narrowing: Partial<CacheSpec>,
      concerned: (change: Change<KubeObject>) => Iterable<Named>,
      references?: ReferenceIndex,
    ): CacheReader =>
      openCache(
        services,
        { ...toCacheSpec(options.resource, options, notices), namespaces, ...narrowing },
        lifetime,
        (change) => {
          const previous = change.previous && this.#readable(options.resource, change.previous);
          const current = change.current && this.#readable(options.resource, change.current);
          const shown = { previous, current, object: (current ?? previous) as KubeObject };
          const mapped = callSafely(
            notices,
            "map",
            change.object,
            () => this.#keysOf(concerned(shown), change.object),
            [],
          );
          const keys = new Set([...mapped, ...(references?.to(change.object.metadata) ?? [])]);
          if (keys.size === 0) return;
          const raises = callSafely(notices, "when", change.object, () => options.when?.(shown) ?? true, true);
          for (const key of keys) notify(key, { change, raises });
        },
      );

    const selector = childSelector(controller.name);
    const index = (child: KubeObject): string | undefined => {
      const owner = this.findOwner(child);
      return owner && keyOf(owner);
    };
    this.owned = (controller.options.owns ?? []).map((entry) =>
      open(
        "resource" in entry ? entry : { resource: entry },
        { selector, index, share: createShardFilters(shard).child },
        ({ previous, current }) => [previous, current].map((child) => child && this.findOwner(child)),
      ),
    );
    const lookUp: Primaries<KubeObject> = {
      get: (name, namespace) => {
        const found = primaries.objects.get({ name, namespace });
        return found && this.#readable(controller.resource, found);
      },
      list: (namespace) => primaries.objects.list(namespace).map((found) => this.#readable(controller.resource, found)),
    };
    this.watched = (controller.options.watches ?? []).map((watch) => {
      const { resource, namespace, name, selector, map } = watch;
      const { refs = name && !map ? (): Named[] => [{ name, namespace }] : undefined } = watch;
      const beside = ({ metadata }: KubeObject): Dependents => this.createView({ ...metadata, name: "" }, () => []);
      return open(
        watch,
        { namespace, name, selector },
        (change) => map?.(change, lookUp, beside(change.object)) ?? [],
        refs && indexReferences(controller, { resource, refs }, primaries, services, lifetime),
      );
    });
  }

  findOwnedCache(kind: Kind): CacheReader | undefined {
    return this.owned.find(({ spec }) => sameKind(spec.kind, kind));
  }

  findOwner(child: KubeObject): ObjectName | undefined {
    return ownerNamedBy(child, this.#namespaced);
  }

  /** What one resource sees: its own children, all watched objects, and those that its tasks asked to watch. */
  createView(owner: ObjectName, asked: () => Iterable<CacheReader>, secrets?: Redactor): Dependents {
    const key = keyOf(owner);
    const read = <T extends KubeObject>(kind: Kind<T>, cached: KubeObject): T => {
      if (isSecret(kind)) secrets?.addSecret(cached);
      return this.#readable(kind, cached);
    };
    const cachesOf = (kind: Kind): { children: readonly KubeObject[]; watched: CacheReader[] } => {
      const owned = this.findOwnedCache(kind);
      const watched = [...asked(), ...this.watched].filter(({ spec }) => sameKind(spec.kind, kind));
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
        if (!found) this.#checkListed(kind, namespace);
        return found && read(kind, requireWhole(found));
      },
      list: (kind, { namespace, selector } = {}) => {
        const { children, watched } = cachesOf(kind);
        const scope = namespace === "*" ? undefined : (namespace ?? owner.namespace);
        this.#checkListed(kind, scope);
        const candidates = [
          // Of two copies the last one counts, and `get` takes the first.
          ...watched
            .toReversed()
            .flatMap((cache) => cache.objects.list(cache.objects.isClusterScoped ? undefined : scope)),
          ...children.filter(
            ({ metadata }) => namespace === undefined || (scope ?? metadata.namespace) === metadata.namespace,
          ),
        ].filter(({ metadata }) => matchesSelector(selector, metadata.labels));
        const byKey = new Map(candidates.map((object) => [keyOf(object.metadata), object]));
        return [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => read(kind, object));
      },
    };
  }

  /** An object in a namespace that cannot be listed must not pass for one that does not exist. */
  #checkListed(kind: Kind, namespace: string | undefined): void {
    if (this.watched.every((cache) => cache.hasListed(namespace) || !sameKind(cache.spec.kind, kind))) return;
    throw new Error(
      `The controller cannot list ${kind.kind} in ${namespace ?? "all of its namespaces"}, so it does not know what is there. Its log says why`,
    );
  }

  #readable<T extends KubeObject>(kind: Kind<T>, cached: KubeObject): T {
    if (!(kind as AnyResource).definition) return cached as T;
    const parsed = this.#parsed.get(cached) ?? freeze(withParsedSpec(kind, cached));
    this.#parsed.set(cached, parsed);
    return parsed as T;
  }

  #keysOf(targets: Iterable<Named>, changed: KubeObject): string[] {
    return resolveNames(targets, changed.metadata).map((name) => (this.#namespaced ? keyOf(name) : name.name));
  }
}

/** Keeps an index of what a watch's `refs` says about each cached resource, for as long as `lifetime`. */
function indexReferences(
  controller: CompiledController,
  { resource: kind, refs }: Required<Pick<Watch<KubeObject, KubeObject>, "resource" | "refs">>,
  primaries: CacheReader,
  { dedupLog: notices }: RuntimeContext,
  lifetime: Subscription,
): ReferenceIndex {
  const references = new ReferenceIndex(kind);
  const index = (stored: KubeObject): void => {
    const { object, invalid } = parseObject(controller.resource, stored);
    // The actor goes on with the last valid spec, and so with what that refers to.
    if (invalid || findSizeFault(stored)) return;
    const names = callSafely(notices, "refs", stored, () => resolveNames(refs(object), stored.metadata), []);
    references.set(keyOf(stored.metadata), names);
  };
  for (const object of primaries.objects.list()) index(object);
  lifetime.add(
    primaries.changes.subscribe(({ current, object }) =>
      current ? index(current) : references.set(keyOf(object.metadata), []),
    ),
  );
  return references;
}
