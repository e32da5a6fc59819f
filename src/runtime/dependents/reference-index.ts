import type { Named } from "../../resource/kube.ts";
import { type Kind, keyOf, type Metadata, toObjectName, type ObjectName } from "../../resource/object.ts";

/** What a watch's `refs` or `map` returned, as names. One without a namespace gets that of `origin`. */
export function resolveNames(given: Iterable<Named>, origin: ObjectName): ObjectName[] {
  // A lone name is iterable too, letter by letter.
  return [...(typeof given === "string" ? [given] : given)].flatMap((named) => {
    if (!named) return [];
    const { name, namespace = origin.namespace } = toObjectName(named);
    return { name, namespace };
  });
}

/** Which resources refer to which objects of one kind, so that a change finds its resources without a scan. */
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
    const targets = names.flatMap((name) => this.#keysOf(name));
    for (const target of targets) this.#referrers.set(target, (this.#referrers.get(target) ?? new Set()).add(referrer));
    if (targets.length > 0) this.#targets.set(referrer, targets);
    else this.#targets.delete(referrer);
  }

  /** The keys of the resources that refer to an object. */
  to(metadata: Metadata): Iterable<string> {
    return this.#referrers.get(keyOf(metadata)) ?? [];
  }

  /** Only the server knows the scope of a kind that is defined elsewhere, so such a name is filed under both. */
  #keysOf(name: ObjectName): string[] {
    const { location } = this.#kind;
    if (!location) return [keyOf(name), name.name];
    return [location.namespaced ? keyOf(name) : name.name];
  }
}
