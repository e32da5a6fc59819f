import type { SchedulerLike } from "rxjs";

/** Starts a probe once it has a slot. `ProbeQueue.release` must be called when the probe has ended. */
type StartProbe = () => void;

/**
 * After starting this many probes, the queue yields to other I/O. A process that is short of CPU then probes less
 * often. Otherwise it would starve its writes, and time out probes whose answers it has not yet read.
 */
const PROBES_PER_TURN = 64;

/** Limits how many probes run at once, first come first served. Unlike a queued promise, a probe can be removed. */
export class ProbeQueue {
  readonly #clock: SchedulerLike;
  readonly #waiting: Set<StartProbe> = new Set();
  #free: number;
  #started: number = 0;
  #isYielding: boolean = false;

  constructor(slots: number, clock: SchedulerLike) {
    this.#free = slots;
    this.#clock = clock;
  }

  enqueue(start: StartProbe): void {
    if (this.#isOpen && this.#waiting.size === 0) this.#start(start);
    else this.#waiting.add(start);
  }

  remove(start: StartProbe): void {
    this.#waiting.delete(start);
  }

  release(): void {
    this.#free++;
    // Waiting probes start on a later turn. Otherwise a resource that is stopping would start the very probes that it
    // is about to cancel.
    if (this.#waiting.size > 0) this.#yieldTurn();
  }

  get #isOpen(): boolean {
    return this.#free > 0 && !this.#isYielding;
  }

  #start(start: StartProbe): void {
    this.#free--;
    if (++this.#started % PROBES_PER_TURN === 0) this.#yieldTurn();
    start();
  }

  #yieldTurn(): void {
    if (this.#isYielding) return;
    this.#isYielding = true;
    this.#clock.schedule(() => {
      this.#isYielding = false;
      for (const start of this.#waiting) {
        if (!this.#isOpen) return;
        this.#waiting.delete(start);
        this.#start(start);
      }
    });
  }
}

/** Hosts whose probes time out have their own queue, so that no number of them can delay the responsive hosts. */
export type ProbeQueues = Record<"responsive" | "silent", ProbeQueue>;

export function createProbeQueues(limit: number, clock: SchedulerLike): ProbeQueues {
  return {
    responsive: new ProbeQueue(Math.ceil(limit / 2), clock),
    silent: new ProbeQueue(Math.floor(limit / 2), clock),
  };
}
