import type { Subscription } from "rxjs";
import type { CompiledController } from "../../core/controller.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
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
  readonly #referrers: Map<string, Set<string>> = new Map();
  readonly #targets: Map<string, string[]> = new Map();

  constructor(kind: Kind) {
    this.#kind = kind;
  }

  /** Replaces all that the resource with this key refers to. */
  set(referrer: string, names: readonly ObjectName[]): void {
    for (const target of this.#targets.get(referrer) ?? []) {
      const referrers = this.#referrers.get(target);
      referrers?.delete(referrer);
      if (referrers?.size === 0) this.#referrers.delete(target);
    }
    const targets = names.flatMap((name) => this.#toKeys(name));
    for (const target of targets) this.#referrers.set(target, (this.#referrers.get(target) ?? new Set()).add(referrer));
    if (targets.length > 0) this.#targets.set(referrer, targets);
    else this.#targets.delete(referrer);
  }

  /** The keys of the resources that refer to an object. */
  findReferrers(metadata: Metadata): Iterable<string> {
    return this.#referrers.get(keyOf(metadata)) ?? [];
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
