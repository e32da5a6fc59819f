import type { PriorityWorkQueue } from "../priority-work-queue.ts";

/** One attempt's place among the tasks that a controller runs at once. */
export class ConcurrencySlot {
  readonly #queue: PriorityWorkQueue | undefined;
  /** Undefined while the attempt does not hold its place. */
  #free: (() => void) | undefined;
  /** What the attempt is waiting for, with one entry for each call. */
  readonly #waits: string[] = [];
  #isReleased: boolean = false;

  /** `free` ends the attempt's job in the queue. Work that does not count against `concurrency` has no queue. */
  constructor(queue: PriorityWorkQueue | undefined, free: () => void) {
    this.#queue = queue;
    this.#free = free;
  }

  /** The oldest thing that the attempt is waiting for, as the end of "waiting for …". */
  get waitingFor(): string | undefined {
    return this.#waits[0];
  }

  /** Gives the place up for good. */
  release(): void {
    this.#isReleased = true;
    this.#giveUp();
  }

  /**
   * Gives the place to another task while the attempt waits for another resource, and then queues for one again.
   * The other resource may need that very place before it can answer.
   */
  async releaseDuring<T>(what: string, waiting: Promise<T>, signal: AbortSignal): Promise<T> {
    if (!this.#queue) return waiting;
    this.#waits.push(what);
    this.#giveUp();
    try {
      return await waiting;
    } finally {
      this.#waits.splice(this.#waits.indexOf(what), 1);
      if (this.#waits.length === 0 && !signal.aborted) await this.#takeAgain(this.#queue);
    }
  }

  #giveUp(): void {
    this.#free?.();
    this.#free = undefined;
  }

  #takeAgain(queue: PriorityWorkQueue): Promise<void> {
    return new Promise((proceed) =>
      queue.push("result", async () => {
        proceed();
        if (this.#isReleased || this.#waits.length > 0 || this.#free) return;
        await new Promise<void>((free) => (this.#free = free));
      }),
    );
  }
}
