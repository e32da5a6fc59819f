/** Keeps a set of values under each key. Most keys have one value, which is stored bare, since a `Set` takes 200 bytes. */
export class MultiMap<T> {
  readonly #entries: Map<string, T | Set<T>> = new Map();

  get(key: string): T[] {
    const entry = this.#entries.get(key);
    if (entry instanceof Set) return [...entry];
    return entry === undefined ? [] : [entry];
  }

  count(key: string): number {
    const entry = this.#entries.get(key);
    return entry instanceof Set ? entry.size : Number(entry !== undefined);
  }

  add(key: string, value: T): void {
    const entry = this.#entries.get(key);
    if (entry instanceof Set) entry.add(value);
    else this.#entries.set(key, entry === undefined || entry === value ? value : new Set([entry, value]));
  }

  delete(key: string, value: T): void {
    const entry = this.#entries.get(key);
    if (entry instanceof Set) entry.delete(value);
    if (entry instanceof Set ? entry.size === 0 : entry === value) this.#entries.delete(key);
  }
}
