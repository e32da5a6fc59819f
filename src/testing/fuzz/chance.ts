import { createSeededRandom } from "../harness/determinism.ts";

/** Random choices that depend only on a seed. */
export class Chance {
  readonly #random: () => number;

  constructor(seed: number) {
    this.#random = createSeededRandom(seed);
  }

  /** Whether something with this probability happens. */
  happens(probability: number): boolean {
    return this.#random() < probability;
  }

  /** A whole number from 0 up to, but without, `limit`. */
  below(limit: number): number {
    return Math.floor(this.#random() * limit);
  }

  /** One of the items, or undefined if there is none. */
  pick<T>(items: readonly T[]): T | undefined {
    return items[this.below(items.length)];
  }
}
