import type { KubeObject, ObjectName } from "../../resource/object.ts";

type Groups = Map<string, Map<string, KubeObject>>;

/** Stores objects by namespace and name, and by one optional index, so that no look-up has to scan them all. */
export class ObjectSet {
  readonly #byNamespace: Groups = new Map();
  readonly #byIndex: Map<string, KubeObject[]> = new Map();
  readonly #indexOf: ((object: KubeObject) => string | undefined) | undefined;

  constructor(indexOf?: (object: KubeObject) => string | undefined) {
    this.#indexOf = indexOf;
  }

  /** Whether the objects have no namespace. It is false while the set is empty. */
  get isClusterScoped(): boolean {
    return this.#byNamespace.has("");
  }

  get({ name, namespace = "" }: ObjectName): KubeObject | undefined {
    return this.#byNamespace.get(namespace)?.get(name);
  }

  /** Lists the objects of one namespace, or of all. */
  list(namespace?: string): KubeObject[] {
    const groups = namespace === undefined ? [...this.#byNamespace.values()] : [this.#byNamespace.get(namespace)];
    return groups.flatMap((group) => [...(group?.values() ?? [])]);
  }

  indexed(key: string): readonly KubeObject[] {
    return [...(this.#byIndex.get(key) ?? [])];
  }

  /** Stores an object under a name. With no object, it removes the one that has the name. */
  put({ name, namespace = "" }: ObjectName, object: KubeObject | undefined): void {
    const group = this.#byNamespace.get(namespace) ?? new Map<string, KubeObject>();
    this.#reindex(group.get(name), object);
    if (object) group.set(name, object);
    else group.delete(name);
    if (group.size > 0) this.#byNamespace.set(namespace, group);
    else this.#byNamespace.delete(namespace);
  }

  #reindex(previous: KubeObject | undefined, current: KubeObject | undefined): void {
    const from = previous && this.#indexOf?.(previous);
    if (previous && from !== undefined) {
      const siblings = this.#byIndex.get(from) ?? [];
      siblings.splice(siblings.indexOf(previous), 1);
      if (siblings.length === 0) this.#byIndex.delete(from);
    }
    const to = current && this.#indexOf?.(current);
    if (current && to !== undefined && !this.#byIndex.get(to)?.push(current)) this.#byIndex.set(to, [current]);
  }
}
