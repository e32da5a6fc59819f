import type { KubeObject, LabelSelector, ObjectName } from "../../resource/object.ts";
import { listRequirements, matchesSelector } from "../../resource/selector.ts";
import { MultiMap } from "./multi-map.ts";

type IndexKey = (object: KubeObject) => string | undefined;

/** Finds objects by a key that is computed from each. */
class ObjectIndex extends MultiMap<KubeObject> {
  readonly #keyOf: IndexKey;

  constructor(keyOf: IndexKey) {
    super();
    this.#keyOf = keyOf;
  }

  replace(previous: KubeObject | undefined, current: KubeObject | undefined): void {
    const [from, to] = [previous && this.#keyOf(previous), current && this.#keyOf(current)];
    if (previous && from !== undefined) this.delete(from, previous);
    if (current && to !== undefined) this.add(to, current);
  }
}

/** Label keys can come from users' specs, so only this many indexes of labels are kept. The oldest makes room. */
const MAX_LABEL_INDEXES = 32;

/** Stores objects by namespace and name, by one optional index, and by label, so that no look-up has to scan them all. */
export class ObjectSet {
  readonly #byNamespace: Map<string, Map<string, KubeObject>> = new Map();
  readonly #index: ObjectIndex | undefined;
  /** Each is built when a selector first asks for its label, either within a namespace or across all. */
  readonly #labelIndexes: Map<string, ObjectIndex> = new Map();

  constructor(indexOf?: IndexKey) {
    this.#index = indexOf && new ObjectIndex(indexOf);
  }

  /** Whether the objects have no namespace. It is false while the set is empty. */
  get isClusterScoped(): boolean {
    return this.#byNamespace.has("");
  }

  get({ name, namespace = "" }: ObjectName): KubeObject | undefined {
    return this.#byNamespace.get(namespace)?.get(name);
  }

  /** Lists the objects of one namespace, or of all, that match the selector. */
  list(namespace?: string, selector?: LabelSelector): KubeObject[] {
    if (selector) {
      const candidates = this.#findCandidates(namespace, selector) ?? this.list(namespace);
      return candidates.filter(({ metadata }) => matchesSelector(selector, metadata.labels));
    }
    if (namespace !== undefined) return [...(this.#byNamespace.get(namespace)?.values() ?? [])];
    const all: KubeObject[] = [];
    for (const group of this.#byNamespace.values()) for (const object of group.values()) all.push(object);
    return all;
  }

  indexed(key: string): readonly KubeObject[] {
    return this.#index?.get(key) ?? [];
  }

  /** Stores an object under a name. With no object, it removes the one that has the name. */
  put({ name, namespace = "" }: ObjectName, object: KubeObject | undefined): void {
    const group = this.#byNamespace.get(namespace) ?? new Map<string, KubeObject>();
    const previous = group.get(name);
    this.#index?.replace(previous, object);
    for (const index of this.#labelIndexes.values()) index.replace(previous, object);
    if (object) group.set(name, object);
    else group.delete(name);
    if (group.size > 0) this.#byNamespace.set(namespace, group);
    else this.#byNamespace.delete(namespace);
  }

  /** Returns the objects that meet the narrowest of the requirements that name values, if the selector has any. */
  #findCandidates(namespace: string | undefined, selector: LabelSelector): KubeObject[] | undefined {
    const lookUps = listRequirements(selector)
      .filter(({ operator }) => operator === "In")
      .map(({ key: label, values = [] }) => {
        const index = this.#ensureLabelIndex(label, namespace !== undefined);
        const keys = [...new Set(values)].map((value) => `${namespace ?? ""}/${value}`);
        return { index, keys, count: keys.reduce((sum, key) => sum + index.count(key), 0) };
      });
    const [narrowest] = lookUps.sort((a, b) => a.count - b.count);
    return narrowest?.keys.flatMap((key) => narrowest.index.get(key));
  }

  #ensureLabelIndex(label: string, isPerNamespace: boolean): ObjectIndex {
    const name = `${isPerNamespace} ${label}`;
    const known = this.#labelIndexes.get(name);
    if (known) return known;
    const index = new ObjectIndex(({ metadata: { namespace = "", labels = {} } }) =>
      Object.hasOwn(labels, label) ? `${isPerNamespace ? namespace : ""}/${labels[label]}` : undefined,
    );
    for (const object of this.list()) index.replace(undefined, object);
    const [oldest = ""] = this.#labelIndexes.keys();
    if (this.#labelIndexes.size === MAX_LABEL_INDEXES) this.#labelIndexes.delete(oldest);
    this.#labelIndexes.set(name, index);
    return index;
  }
}
