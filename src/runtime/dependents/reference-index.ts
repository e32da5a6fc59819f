import type { Subscription } from "rxjs";
import type { CompiledController } from "../../core/controller.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { MultiMap } from "../../kube/cache/multi-map.ts";
import type { Named, Watch } from "../../resource/kube.ts";
import {
  findSizeFault,
  type Kind,
  type KubeObject,
  keyOf,
  type Metadata,
  toObjectName,
  type ObjectName,
} from "../../resource/object.ts";
import { parseObject } from "../../resource/resource.ts";
import type { DedupLogger } from "../observability/dedup-logger.ts";
import { callSafely } from "./cache-spec.ts";

/** Turns what a watch's `refs` or `map` returned into names. A name without a namespace gets that of `origin`. */
export function resolveNames(given: Iterable<Named>, origin: ObjectName): ObjectName[] {
  // A lone name is iterable too, letter by letter.
  return [...(typeof given === "string" ? [given] : given)].flatMap((named) => {
    if (!named) return [];
    const { name, namespace = origin.namespace } = toObjectName(named);
    return { name, namespace };
  });
}

/** Records which resources refer to which objects of one kind, so that a change finds its resources without a scan. */
export class ReferenceIndex {
  readonly #kind: Kind;
  readonly #referrers: MultiMap<string> = new MultiMap();
  readonly #targets: MultiMap<string> = new MultiMap();

  constructor(kind: Kind) {
    this.#kind = kind;
  }

  /** Replaces all that the resource with this key refers to. */
  set(referrer: string, names: readonly ObjectName[]): void {
    const [before, targets] = [this.#targets.get(referrer), names.flatMap((name) => this.#toKeys(name))];
    if (before.length === targets.length && before.every((target, index) => target === targets[index])) return;
    for (const target of before) {
      this.#referrers.delete(target, referrer);
      this.#targets.delete(referrer, target);
    }
    for (const target of targets) {
      this.#referrers.add(target, referrer);
      this.#targets.add(referrer, target);
    }
  }

  /** The keys of the resources that refer to an object. */
  findReferrers(metadata: Metadata): string[] {
    return this.#referrers.get(keyOf(metadata));
  }

  /** The names that the resource with this key refers to. */
  findTargets(referrer: string): ObjectName[] {
    return this.#targets.get(referrer).map((key) => {
      const slash = key.indexOf("/");
      return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
    });
  }

  /** Only the server knows the scope of a kind that is defined elsewhere, so its names are indexed with and without a namespace. */
  #toKeys(name: ObjectName): string[] {
    const { location } = this.#kind;
    if (!location) return [keyOf(name), name.name];
    return [location.namespaced ? keyOf(name) : name.name];
  }
}

/** Keeps an index of what a watch's `refs` returns for each cached resource, for as long as `lifetime`. */
export function indexReferences(
  controller: CompiledController,
  { resource: kind, refs }: Required<Pick<Watch<KubeObject, KubeObject>, "resource" | "refs">>,
  primaries: CacheReader,
  dedupLog: DedupLogger,
  lifetime: Subscription,
): ReferenceIndex {
  const references = new ReferenceIndex(kind);
  const index = (stored: KubeObject): void => {
    const { object, invalid } = parseObject(controller.resource, stored);
    // The actor goes on with the last valid spec, so the references of that spec stay.
    if (invalid || findSizeFault(stored)) return;
    const names = callSafely(dedupLog, "refs", stored, () => resolveNames(refs(object), stored.metadata), []);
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
