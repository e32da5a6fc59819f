import type { SchedulerLike } from "rxjs";

/**
 * The most urgent first. A task's result does not wait behind a backlog of changes: until it is stored, a crash would
 * repeat the task. Real changes go before the re-checks that follow a start.
 */
const PRIORITIES = ["result", "change", "recheck"] as const;
export type Priority = (typeof PRIORITIES)[number];

export function isMoreUrgent(lane: Priority, other: Priority): boolean {
  return PRIORITIES.indexOf(lane) < PRIORITIES.indexOf(other);
}

type QueuedJob = () => Promise<void>;

/** Told of each job that joins a queue. The result is called when the job's turn has come. */
export type QueueMeter = () => () => void;

/** Whose turn it is, so that no lane starves. A turn that finds its lane empty goes to the most urgent job. */
const TURNS: readonly Priority[] = ["result", "change", "result", "change", "result", "change", "result", "recheck"];
/** Jobs that never wait would otherwise follow one another in microtasks, and keep all I/O out. */
const JOBS_PER_TICK = 64;
/** While a backlog keeps the process busy, each answer that a new object needs waits for this many. */
const JOBS_PER_BUSY_TICK = 4;

class FifoQueue {
  #next: QueuedJob[] = [];
  #later: QueuedJob[] = [];

  get length(): number {
    return this.#next.length + this.#later.length;
  }

  push(job: QueuedJob): void {
    this.#later.push(job);
  }

  shift(): QueuedJob | undefined {
    if (this.#next.length === 0) [this.#next, this.#later] = [this.#later.reverse(), []];
    return this.#next.pop();
  }
}

/** Runs jobs, a limited number at once and in order within a lane. A job must not reject, and never starts inside `push`. */
export class PriorityWorkQueue {
  readonly limit: number;
  readonly #clock: SchedulerLike;
  readonly #meter: QueueMeter | undefined;
  readonly #lanes: Record<Priority, FifoQueue> = {
    result: new FifoQueue(),
    change: new FifoQueue(),
    recheck: new FifoQueue(),
  };
  #free: number;
  #turn: number = 0;
  #resting: boolean = false;

  constructor(limit: number, clock: SchedulerLike, meter?: QueueMeter) {
    this.limit = limit;
    this.#free = limit;
    this.#clock = clock;
    this.#meter = meter;
  }

  get waiting(): number {
    const { result, change, recheck } = this.#lanes;
    return result.length + change.length + recheck.length;
  }

  get running(): number {
    return this.limit - this.#free;
  }

  push(lane: Priority, job: QueuedJob): void {
    const waited = this.#meter?.();
    this.#lanes[lane].push(waited ? () => (waited(), job()) : job);
    if (this.#free > 0) queueMicrotask(() => this.#fill());
  }

  #fill(): void {
    const { result, change, recheck } = this.#lanes;
    while (this.#free > 0 && !this.#resting) {
      const due = this.#lanes[TURNS[this.#turn % TURNS.length] as Priority];
      const job = due.shift() ?? result.shift() ?? change.shift() ?? recheck.shift();
      if (!job) return;
      this.#free--;
      if (++this.#turn % (this.waiting > this.limit ? JOBS_PER_BUSY_TICK : JOBS_PER_TICK) === 0) this.#rest();
      void job().finally(() => {
        this.#free++;
        this.#fill();
      });
    }
  }

  #rest(): void {
    this.#resting = true;
    this.#clock.schedule(() => {
      this.#resting = false;
      this.#fill();
    });
  }
}
