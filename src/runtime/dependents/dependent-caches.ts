import type { Subscription } from "rxjs";
import type { CompiledController } from "../../core/controller.ts";
import { childSelector, findNamedOwner } from "../../kube/apply/ownership.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { type CacheReader, type CacheSpec, freeze } from "../../kube/cache/cache.ts";
import type { Change, DependentOptions, Dependents, Named } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName, requireWhole, sameKind } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { AnyResource } from "../../resource/resource.ts";
import { matchesSelector } from "../../resource/selector.ts";
import type { RuntimeContext } from "../context.ts";
import { createShardFilters } from "../scope.ts";
import { callSafely, toCacheSpec, withParsedSpec } from "./cache-spec.ts";
import { openCache } from "./open-cache.ts";
import { isOwnerVersionChange } from "./owner-version-change.ts";
import { createParsedPrimaries } from "./parsed-primaries.ts";
import { indexReferences, type ReferenceIndex, resolveNames } from "./reference-index.ts";
import type { DependentChange } from "./self-write-filter.ts";

type DependentsContext = Pick<RuntimeContext, "client" | "dedupLog" | "scope">;

/** One entry of `owns` or `watches`, with the ways to find the resources that a change concerns. */
interface DependentRoute {
  options: DependentOptions<KubeObject> & { resource: Kind };
  map: ((change: Change<KubeObject>) => Iterable<Named>) | undefined;
  references?: ReferenceIndex | undefined;
}

/**
 * Keeps the caches of a controller's `owns` and `watches`, and decides which resources a change of a dependent wakes.
 *
 * A change wakes a resource only if all of this holds:
 *
 * 1. The object is cached. A child needs the controller's label, which `kube.apply` and `kube.create` set. A watched object
 *    must match the watch's `namespace`, `name` and `selector`. Either must pass `filter`. A namespaced object must lie
 *    in a served namespace, unless the watch names its own.
 * 2. What is cached of it has changed. With `trim` or `metadataOnly`, that is only the part which is kept.
 *    The version that an owner reference names does not count.
 * 3. It leads to the resource: a child by its owner, and a watched object by `refs`, `map` or `name`.
 * 4. The resource's own write did not cause it. `SelfWriteFilter` drops such changes.
 *
 * If `when` returns false the resource is still woken, but `dependents.changed` is not raised.
 * A task's `kube.watch` does not come through here. Its changes wake the resource if they pass its `filter` and `concerns`.
 */
export class DependentCaches {
  /** Each is indexed by the key of the owner. */
  readonly owned: CacheReader[];
  readonly watched: CacheReader[];
  readonly #context: DependentsContext;
  readonly #controller: CompiledController;
  /** Whether the controller's own kind is namespaced. */
  readonly #namespaced: boolean;
  readonly #notify: (key: string, change: DependentChange) => void;
  /** The watches that have `refs` or a `name`, each with the objects that it gives one resource. */
  readonly #referenced: { cache: CacheReader; references: ReferenceIndex }[] = [];
  /** Guards read the same objects over and over, so each version's spec is parsed only once. */
  readonly #parsed: WeakMap<KubeObject, KubeObject> = new WeakMap();

  /** `notify` gets the key of each resource that a change concerns. */
  constructor(
    controller: CompiledController,
    { primaries, namespaced }: { primaries: CacheReader; namespaced: boolean },
    context: DependentsContext,
    lifetime: Subscription,
    notify: (key: string, change: DependentChange) => void,
  ) {
    this.#context = context;
    this.#controller = controller;
    this.#namespaced = namespaced;
    this.#notify = notify;

    const index = (child: KubeObject): string | undefined => {
      const owner = this.findOwner(child);
      return owner && keyOf(owner);
    };
    const children = {
      selector: childSelector(controller.name),
      index,
      share: createShardFilters(context.scope.shard).child,
    };
    this.owned = (controller.options.owns ?? []).map((entry) =>
      this.#open(children, lifetime, {
        options: "resource" in entry ? entry : { resource: entry },
        map: ({ previous, current }) => [previous, current].map((child) => child && this.findOwner(child)),
      }),
    );

    const parse = (object: KubeObject): KubeObject => this.#parse(controller.resource, object);
    const resources = createParsedPrimaries(primaries, parse, lifetime);
    this.watched = (controller.options.watches ?? []).map((watch) => {
      const { resource, namespace, name, selector, map } = watch;
      // A watch of one named object, with neither `refs` nor `map`, concerns every resource.
      const { refs = name && !map ? (): Named[] => [{ name, namespace }] : undefined } = watch;
      const viewBeside = ({ metadata }: KubeObject): Dependents => this.createView({ ...metadata, name: "" }, () => []);
      const references = refs && indexReferences(controller, { resource, refs }, primaries, context.dedupLog, lifetime);
      const cache = this.#open({ namespace, name, selector }, lifetime, {
        options: watch,
        map: map && ((change) => map(change, resources, viewBeside(change.object))),
        references,
      });
      if (references) this.#referenced.push({ cache, references });
      return cache;
    });
  }

  findOwnedCache(kind: Kind): CacheReader | undefined {
    return this.owned.find(({ spec }) => sameKind(spec.kind, kind));
  }

  listChildren(owner: ObjectName): KubeObject[] {
    return this.owned.flatMap(({ objects }) => objects.indexed(keyOf(owner)));
  }

  /**
   * Lists the UID and the version of each child of a resource, and of each object that its `refs` name. Returns undefined
   * if one of those may include a change that has yet to be reported.
   */
  listVersions({ metadata: owner }: KubeObject): string[] | undefined {
    const key = keyOf(owner);
    const groups = [
      ...this.owned.map((cache) => ({ cache, found: cache.objects.indexed(key) })),
      ...this.#referenced.map(({ cache, references }) => ({
        cache,
        found: references.findTargets(key).flatMap((name) => cache.objects.get(name) ?? []),
      })),
    ];
    const versions: string[] = [];
    for (const { cache, found } of groups) {
      if (found.some(({ metadata }) => cache.mayHideChange(metadata))) return undefined;
      for (const { metadata } of found) versions.push(`${metadata.uid} ${metadata.resourceVersion}`);
    }
    return versions.sort();
  }

  findOwner(child: KubeObject): ObjectName | undefined {
    return findNamedOwner(child, this.#namespaced);
  }

  /** Creates one resource's `dependents`: its own children, all watched objects, and those that its tasks have watched. */
  createView(owner: ObjectName, watchedByTasks: () => Iterable<CacheReader>, secrets?: Redactor): Dependents {
    const key = keyOf(owner);
    const read = <T extends KubeObject>(kind: Kind<T>, cached: KubeObject): T => {
      if (isSecret(kind)) secrets?.addSecret(cached);
      return this.#parse(kind, cached);
    };
    const findSources = (kind: Kind): { owned: CacheReader | undefined; watched: CacheReader[] } => {
      const owned = this.findOwnedCache(kind);
      const watched = [...watchedByTasks(), ...this.watched].filter(({ spec }) => sameKind(spec.kind, kind));
      if (!owned && watched.length === 0) {
        throw new Error(
          `${kind.kind} is not among the dependents of ${this.#controller.resource.kind}. Add it to the controller's owns or watches`,
        );
      }
      return { owned, watched };
    };
    return {
      get: (kind, name, namespace = owner.namespace) => {
        const { owned, watched } = findSources(kind);
        const lookUp = ({ objects }: CacheReader): KubeObject | undefined =>
          objects.get({ name, namespace }) ?? objects.get({ name });
        const child = owned && lookUp(owned);
        const found = child && owned.spec.index?.(child) === key ? child : watched.map(lookUp).find(Boolean);
        if (!found) this.#checkListed(kind, namespace);
        return found && read(kind, requireWhole(found));
      },
      list: (kind, { namespace, selector } = {}) => {
        const { owned, watched } = findSources(kind);
        const scope = namespace === "*" ? undefined : (namespace ?? owner.namespace);
        this.#checkListed(kind, scope);
        const candidates = [
          // Of two copies of an object the last one wins below. The order is reversed so that `get` finds the same copy.
          ...watched
            .toReversed()
            .flatMap(({ objects }) => objects.list(objects.isClusterScoped ? undefined : scope, selector)),
          ...(owned?.objects.indexed(key) ?? []).filter(
            ({ metadata }) =>
              (namespace === undefined || (scope ?? metadata.namespace) === metadata.namespace) &&
              matchesSelector(selector, metadata.labels),
          ),
        ];
        const byKey = new Map(candidates.map((object) => [keyOf(object.metadata), object]));
        return [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, object]) => read(kind, object));
      },
    };
  }

  #open(narrowing: Partial<CacheSpec>, lifetime: Subscription, route: DependentRoute): CacheReader {
    const { client, dedupLog, scope } = this.#context;
    const spec = toCacheSpec(route.options.resource, route.options, dedupLog);
    return openCache(client, { ...spec, namespaces: scope.namespaces, ...narrowing }, lifetime, (change) =>
      this.#route(change, route),
    );
  }

  /** Notifies each resource that the change concerns. */
  #route(change: Change<KubeObject>, route: DependentRoute): void {
    const { dedupLog } = this.#context;
    const { options, references, map } = route;
    const { object } = change;
    const referrers = references?.findReferrers(object.metadata) ?? [];
    if ((!map && referrers.length === 0) || isOwnerVersionChange(change)) return;
    const previous = change.previous && this.#parse(options.resource, change.previous);
    const current = change.current && this.#parse(options.resource, change.current);
    const parsed = { previous, current, object: (current ?? previous) as KubeObject };
    const mapped = map ? callSafely(dedupLog, "map", object, () => this.#toKeys(map(parsed) ?? [], object), []) : [];
    const keys = new Set([...mapped, ...referrers]);
    if (keys.size === 0) return;
    const raisesEvent = callSafely(dedupLog, "when", object, () => options.when?.(parsed) ?? true, true);
    for (const key of keys) this.#notify(key, { change, raisesEvent });
  }

  /** An object in a namespace that cannot be listed must not be taken for one that does not exist. */
  #checkListed(kind: Kind, namespace: string | undefined): void {
    if (this.watched.every((cache) => cache.hasListed(namespace) || !sameKind(cache.spec.kind, kind))) return;
    throw new Error(
      `The controller cannot list ${kind.kind} in ${namespace ?? "all of its namespaces"}, so it does not know what is there. Its log says why`,
    );
  }

  #parse<T extends KubeObject>(kind: Kind<T>, cached: KubeObject): T {
    if (!(kind as AnyResource).definition) return cached as T;
    const parsed = this.#parsed.get(cached) ?? freeze(withParsedSpec(kind, cached));
    this.#parsed.set(cached, parsed);
    return parsed as T;
  }

  #toKeys(targets: Iterable<Named>, changed: KubeObject): string[] {
    return resolveNames(targets, changed.metadata).map((name) => (this.#namespaced ? keyOf(name) : name.name));
  }
}
