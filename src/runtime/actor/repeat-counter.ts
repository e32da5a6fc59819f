import type { SchedulerLike } from "rxjs";

/** Counts how often in a row the same thing was written to a place. It forgets a place that is left alone. */
export class RepeatCounter {
  readonly #clock: SchedulerLike;
  /** The least recently written first. */
  readonly #places: Map<string, { content: string; count: number; until: number }> = new Map();

  constructor(clock: SchedulerLike) {
    this.#clock = clock;
  }

  count(place: string, content: string): number {
    const entry = this.#places.get(place);
    return entry?.content === content && entry.until > this.#clock.now() ? entry.count : 0;
  }

  /** Notes one more write, which counts as a repeat of the next if that comes `within` so many milliseconds. */
  add(place: string, content: string, within: number): void {
    const now = this.#clock.now();
    const count = this.count(place, content) + 1;
    this.#places.delete(place);
    for (const [other, { until }] of this.#places) {
      if (until > now) break;
      this.#places.delete(other);
    }
    this.#places.set(place, { content, count, until: now + within });
  }

  forget(place: string): void {
    this.#places.delete(place);
  }
}
