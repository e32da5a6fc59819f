import type { SchedulerLike } from "rxjs";

/** Is given its slot, and must call `Lane.release` once it is done with that. */
type Job = () => void;

/**
 * After this many, other I/O gets a turn. So a process that is short of CPU probes less often, instead of taking the
 * answers that it has yet to read for silence and starving its writes.
 */
const JOBS_PER_TURN = 64;

/** A limited number of slots, given out in order. Unlike in a queue of promises, a job can give up its place. */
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
    // Not at once, or a resource that is stopping would start the probes that it is about to cancel.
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

/** Hosts that have gone silent have slots of their own, so that however many there are, the others do not wait. */
export type Lanes = Record<"prompt" | "silent", Lane>;

export function createLanes(limit: number, clock: SchedulerLike): Lanes {
  return { prompt: new Lane(Math.ceil(limit / 2), clock), silent: new Lane(Math.floor(limit / 2), clock) };
}
