import type { SchedulerLike } from "rxjs";

/** Starts a probe once it has a slot. `ProbeQueue.release` must be called when the probe has ended. */
type Job = () => void;

/**
 * After starting this many probes, the queue yields to other I/O. A process that is short of CPU then probes less
 * often. Otherwise it would starve its writes, and time out probes whose answers it has not yet read.
 */
const JOBS_PER_TURN = 64;

/** Limits how many probes run at once, first come first served. Unlike a queued promise, a probe can be removed. */
export class Lane {
  readonly #clock: SchedulerLike;
  readonly #line: Set<Job> = new Set();
  #free: number;
  #started: number = 0;
  #isResting: boolean = false;

  constructor(slots: number, clock: SchedulerLike) {
    this.#free = slots;
    this.#clock = clock;
  }

  join(job: Job): void {
    if (this.#isOpen && this.#line.size === 0) this.#start(job);
    else this.#line.add(job);
  }

  leave(job: Job): void {
    this.#line.delete(job);
  }

  release(): void {
    this.#free++;
    // Waiting probes start on a later turn. Otherwise a resource that is stopping would start the very probes that it
    // is about to cancel.
    if (this.#line.size > 0) this.#rest();
  }

  get #isOpen(): boolean {
    return this.#free > 0 && !this.#isResting;
  }

  #start(job: Job): void {
    this.#free--;
    if (++this.#started % JOBS_PER_TURN === 0) this.#rest();
    job();
  }

  #rest(): void {
    if (this.#isResting) return;
    this.#isResting = true;
    this.#clock.schedule(() => {
      this.#isResting = false;
      for (const job of this.#line) {
        if (!this.#isOpen) return;
        this.#line.delete(job);
        this.#start(job);
      }
    });
  }
}

/** Hosts whose probes time out have their own queue, so that no number of them can delay the responsive hosts. */
export type Lanes = Record<"prompt" | "silent", Lane>;

export function createLanes(limit: number, clock: SchedulerLike): Lanes {
  return { prompt: new Lane(Math.ceil(limit / 2), clock), silent: new Lane(Math.floor(limit / 2), clock) };
}
