import { clearTimeout, setTimeout } from "node:timers";
import { never } from "../faults.ts";

/** A task's real work has used up the option `patience`. Every further run would probably wait as long. */
export class OutOfPatience extends Error {}

/** One attempt of a task. It records whether the attempt waits for the test or does real work, such as I/O. */
export class TrackedAttempt {
  readonly describe: () => string;
  /** How many things the attempt awaits that the test controls: a request, the clock or a hold. */
  #testWaits: number = 0;
  /** The operations that wait for `resume`. It is set once the attempt has been found doing real work. */
  #deferred: (() => void)[] | undefined;
  readonly isDead: () => boolean;
  readonly #onReturn: () => void;

  constructor(describe: () => string, isDead: () => boolean, onReturn: () => void) {
    this.describe = describe;
    this.isDead = isDead;
    this.#onReturn = onReturn;
  }

  get isWaitingForTest(): boolean {
    return this.#testWaits > 0;
  }

  get hasReturned(): boolean {
    return Boolean(this.#deferred?.length);
  }

  /** Makes the attempt's next operation wait for `resume`. */
  deferNextOperation(): void {
    this.#deferred ??= [];
  }

  resume(): void {
    const operations = this.#deferred ?? [];
    this.#deferred = undefined;
    for (const proceed of operations) proceed();
  }

  /**
   * Runs an operation that the test can observe, once it is this attempt's turn. In a process that has crashed, the
   * returned promise never settles.
   */
  async runOperation<T>(action: () => T | Promise<T>): Promise<T> {
    const returned = this.#deferred;
    if (returned) {
      await new Promise<void>((resolve) => {
        returned.push(resolve);
        this.#onReturn();
      });
    }
    this.#testWaits++;
    try {
      return await (this.isDead() ? never() : action());
    } finally {
      if (this.isDead()) await never();
      this.#testWaits--;
    }
  }
}

/**
 * Tracks the running attempts, and keeps their order deterministic.
 *
 * Real work, such as I/O or a job on the thread pool, can finish in any order. So an attempt that returns from real
 * work waits for the attempts that began before it, and a run takes the same course each time.
 */
export class AttemptTracker {
  readonly #attempts: Set<TrackedAttempt> = new Set();
  readonly #patience: number;
  #onReturn: (() => void) | undefined;

  constructor(patience: number) {
    this.#patience = patience;
  }

  begin(describe: () => string, isDead: () => boolean): TrackedAttempt {
    const attempt = new TrackedAttempt(describe, isDead, () => this.#onReturn?.());
    this.#attempts.add(attempt);
    return attempt;
  }

  end(attempt: TrackedAttempt): void {
    this.#attempts.delete(attempt);
  }

  /**
   * Resumes one attempt once it returns from real work. Returns undefined if no attempt is doing real work. Call this
   * only when no microtask is left: only then must an attempt that does not wait for the test be doing real work.
   */
  resumeOne(): Promise<void> | undefined {
    const busy = this.#listBusy();
    for (const attempt of busy) attempt.deferNextOperation();
    return busy[0] && this.#resumeFirst(busy[0], busy);
  }

  /** Whether an attempt is doing real work. Like `resumeOne`, this is known only when no microtask is left. */
  get hasRealWork(): boolean {
    return this.#listBusy().length > 0;
  }

  #listBusy(): TrackedAttempt[] {
    return [...this.#attempts].filter((attempt) => attempt.hasReturned || !attempt.isWaitingForTest);
  }

  async #resumeFirst(first: TrackedAttempt, busy: readonly TrackedAttempt[]): Promise<void> {
    // The first attempt may be waiting for a later one, for example for a lock, so it keeps its place only for a while.
    const inOrder = await this.#whenReturned([first], this.#patience / 4);
    if (!inOrder && first.isDead()) return this.end(first);
    const next = inOrder ?? (await this.#whenReturned(busy, (this.#patience * 3) / 4));
    if (!next) {
      throw new OutOfPatience(
        `Nothing has come of ${first.describe()} in ${this.#patience / 1000} s of real time. If it is meant to go on running, hold or replace it. If it is slow, raise the option patience.`,
      );
    }
    next.resume();
  }

  #whenReturned(attempts: readonly TrackedAttempt[], limit: number): Promise<TrackedAttempt | undefined> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => resolve(undefined), limit);
      this.#onReturn = () => {
        const found = attempts.find(({ hasReturned }) => hasReturned);
        if (!found) return;
        clearTimeout(timer);
        resolve(found);
      };
      this.#onReturn();
    });
  }
}
