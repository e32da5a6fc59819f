import type { SchedulerLike } from "rxjs";

/** Counts how often in a row the same thing was written under a key. It forgets a key that is no longer written. */
export class RepeatCounter {
  readonly #clock: SchedulerLike;
  /** The least recently written first. */
  readonly #entries: Map<string, { content: string; count: number; until: number }> = new Map();

  constructor(clock: SchedulerLike) {
    this.#clock = clock;
  }

  count(key: string, content: string): number {
    const entry = this.#entries.get(key);
    return entry?.content === content && entry.until > this.#clock.now() ? entry.count : 0;
  }

  /** Counts one more write. The next one is a repeat if it comes `within` this many milliseconds. */
  add(key: string, content: string, within: number): void {
    const now = this.#clock.now();
    const count = this.count(key, content) + 1;
    this.#entries.delete(key);
    for (const [other, { until }] of this.#entries) {
      if (until > now) break;
      this.#entries.delete(other);
    }
    this.#entries.set(key, { content, count, until: now + within });
  }

  forget(key: string): void {
    this.#entries.delete(key);
  }
}
