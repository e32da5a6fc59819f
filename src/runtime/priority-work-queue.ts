import type { Clock } from "../kube/time.ts";

/**
 * The most urgent comes first. A task's `result` does not wait behind a backlog, because until it is stored a crash would
 * repeat the task. A real `change` goes before the `recheck` that every object gets after a start.
 */
const PRIORITIES = ["result", "change", "recheck"] as const;
export type Priority = (typeof PRIORITIES)[number];

export function isMoreUrgent(priority: Priority, other: Priority): boolean {
  return PRIORITIES.indexOf(priority) < PRIORITIES.indexOf(other);
}

type QueuedJob = () => Promise<void>;

/** Is called when a job joins the queue. The function that it returns is called when the job starts. */
export type QueueMeter = () => () => void;

/** The priorities take turns in this order, so that none starves. If one has no job, its turn goes to the most urgent job. */
const TURNS: readonly Priority[] = ["result", "change", "result", "change", "result", "change", "result", "recheck"];
/** After this many jobs the queue yields to the event loop. Jobs that never wait would otherwise keep all I/O out. */
const JOBS_PER_TICK = 64;
/** During a backlog it yields sooner, because each answer that a new object needs has to wait for this many jobs. */
const JOBS_PER_BUSY_TICK = 4;

/** Two stacks, because `shift` on a long array takes time in proportion to its length. */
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

/** Runs at most `limit` jobs at once, in order within each priority. A job must not reject, and never starts inside `push`. */
export class PriorityWorkQueue {
  readonly limit: number;
  readonly #clock: Clock;
  readonly #meter: QueueMeter | undefined;
  readonly #queues: Record<Priority, FifoQueue> = {
    result: new FifoQueue(),
    change: new FifoQueue(),
    recheck: new FifoQueue(),
  };
  #running: number = 0;
  #turn: number = 0;
  #isYielding: boolean = false;

  constructor(limit: number, clock: Clock, meter?: QueueMeter) {
    this.limit = limit;
    this.#clock = clock;
    this.#meter = meter;
  }

  get waiting(): number {
    const { result, change, recheck } = this.#queues;
    return result.length + change.length + recheck.length;
  }

  get running(): number {
    return this.#running;
  }

  push(priority: Priority, job: QueuedJob): void {
    const onStart = this.#meter?.();
    this.#queues[priority].push(onStart ? () => (onStart(), job()) : job);
    if (this.#running < this.limit) queueMicrotask(() => this.#startJobs());
  }

  #startJobs(): void {
    const { result, change, recheck } = this.#queues;
    while (this.#running < this.limit && !this.#isYielding) {
      const due = this.#queues[TURNS[this.#turn % TURNS.length] as Priority];
      const job = due.shift() ?? result.shift() ?? change.shift() ?? recheck.shift();
      if (!job) return;
      this.#running++;
      if (++this.#turn % (this.waiting > this.limit ? JOBS_PER_BUSY_TICK : JOBS_PER_TICK) === 0) this.#yield();
      void job().finally(() => {
        this.#running--;
        this.#startJobs();
      });
    }
  }

  #yield(): void {
    this.#isYielding = true;
    const resume = (): void => {
      this.#isYielding = false;
      this.#startJobs();
    };
    if (this.#clock.afterIo) this.#clock.afterIo(resume);
    else this.#clock.schedule(resume);
  }
}
