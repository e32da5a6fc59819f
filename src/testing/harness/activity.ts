import { clearTimeout, setTimeout } from "node:timers";
import { never } from "./faults.ts";

/** One attempt of a task, as the test sees it. */
export class Stint {
  readonly describe: () => string;
  /** How many things it awaits that the test controls: a request, the clock, a hold. */
  #parked: number = 0;
  /** Set once it has been found busy with something else, which can only be real work. */
  #returned: (() => void)[] | undefined;
  readonly isDead: () => boolean;
  readonly #onReturn: () => void;

  constructor(describe: () => string, isDead: () => boolean, onReturn: () => void) {
    this.describe = describe;
    this.isDead = isDead;
    this.#onReturn = onReturn;
  }

  get isParked(): boolean {
    return this.#parked > 0;
  }

  get hasReturned(): boolean {
    return Boolean(this.#returned?.length);
  }

  /** From now on its next move waits for `resume`. */
  sendAway(): void {
    this.#returned ??= [];
  }

  resume(): void {
    const moves = this.#returned ?? [];
    this.#returned = undefined;
    for (const move of moves) move();
  }

  /** Makes a move that the test can see, when it is this attempt's turn. In a dead process, it never ends. */
  async move<T>(action: () => T | Promise<T>): Promise<T> {
    const returned = this.#returned;
    if (returned) {
      await new Promise<void>((resolve) => {
        returned.push(resolve);
        this.#onReturn();
      });
    }
    this.#parked++;
    try {
      return await (this.isDead() ? never() : action());
    } finally {
      if (this.isDead()) await never();
      this.#parked--;
    }
  }
}

/**
 * The attempts under way. Real work, such as I/O or the thread pool's, ends in any order. So an attempt that comes back
 * from it waits for those that began before it, and a run takes the same course each time.
 */
export class Activity {
  readonly #stints: Set<Stint> = new Set();
  readonly #patience: number;
  #onReturn: (() => void) | undefined;

  constructor(patience: number) {
    this.#patience = patience;
  }

  begin(describe: () => string, isDead: () => boolean): Stint {
    const stint = new Stint(describe, isDead, () => this.#onReturn?.());
    this.#stints.add(stint);
    return stint;
  }

  end(stint: Stint): void {
    this.#stints.delete(stint);
  }

  /** To be called when no microtask is left. If attempts are at real work, resolves once the first has been resumed. */
  resumeOne(): Promise<void> | undefined {
    const away = [...this.#stints].filter((stint) => stint.hasReturned || !stint.isParked);
    for (const stint of away) stint.sendAway();
    return away[0] && this.#resumeFirst(away[0], away);
  }

  async #resumeFirst(first: Stint, away: readonly Stint[]): Promise<void> {
    // The first may itself be waiting for a later one, as for a lock, so it does not keep its place for ever.
    const inOrder = await this.#whenReturned([first], this.#patience / 4);
    if (!inOrder && first.isDead()) return this.end(first);
    const next = inOrder ?? (await this.#whenReturned(away, (this.#patience * 3) / 4));
    if (!next) {
      throw new Error(
        `Nothing has come of ${first.describe()} in ${this.#patience / 1000} s of real time. If it is meant to go on running, hold or replace it. If it is slow, raise the option patience.`,
      );
    }
    next.resume();
  }

  #whenReturned(stints: readonly Stint[], limit: number): Promise<Stint | undefined> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => resolve(undefined), limit);
      this.#onReturn = () => {
        const found = stints.find(({ hasReturned }) => hasReturned);
        if (!found) return;
        clearTimeout(timer);
        resolve(found);
      };
      this.#onReturn();
    });
  }
}
