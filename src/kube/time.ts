import { randomInt } from "node:crypto";
import { asyncScheduler, type SchedulerLike, type Subscription } from "rxjs";

/** All durations are in milliseconds. */
export interface Timing {
  /** How long a request may go unanswered. */
  request: number;
  /** A watch is renewed after one to one and a half times this, and given up for dead a sixth of it later. */
  watch: number;
  /** The first and the longest delay between attempts at a request or a watch. */
  retry: readonly [number, number];
  /** The first and the longest delay between attempts at a failing task. */
  taskRetry: readonly [number, number];
  /** How long the successor of an aborted task waits for it to settle. */
  settle: number;
  /** About how often a watch lists its objects anew, in case it has missed a change. */
  resync: number;
}

/** The clocks and sources of randomness, passed in so that a test can replace them. */
export interface Environment {
  /** A monotonic clock for timeouts, backoff and renewals. It may stand still while the host is suspended. */
  clock: SchedulerLike;
  /** The wall clock, for times that are stored or shown. It may step either way. */
  wallTime: () => number;
  random: () => number;
  newId: () => string;
  timing: Timing;
}

const MONOTONIC_CLOCK: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  schedule: asyncScheduler.schedule.bind(asyncScheduler),
  afterIo: setImmediate,
};

export function realEnvironment(timing?: Partial<Timing>): Environment {
  return {
    clock: MONOTONIC_CLOCK,
    wallTime: () => Date.now(),
    random: Math.random,
    // An id has only lower-case letters and digits, so that it can be part of an object's name.
    newId: () =>
      [6, 7]
        .map((digits) =>
          randomInt(36 ** digits)
            .toString(36)
            .padStart(digits, "0"),
        )
        .join(""),
    timing: {
      request: 30_000,
      watch: 60_000,
      retry: [250, 30_000],
      taskRetry: [500, 300_000],
      settle: 30_000,
      resync: 36_000_000,
      ...timing,
    },
  };
}

/**
 * The delay after this many failures in a row. Its limit doubles with each failure, and it is random between half of
 * the limit and the limit.
 */
export function backoff(failures: number, [first, longest]: readonly [number, number], random: () => number): number {
  return Math.min(longest, first * 2 ** (failures - 1)) * (0.5 + random() / 2);
}

const LONGEST_TIMEOUT = 3_600_000;

export interface Clock extends SchedulerLike {
  /** A virtual clock that neither overflows nor jumps can say so, and is then spared a timer for each hour that passes. */
  readonly longestTimeout?: number | undefined;
  /** Calls `action` once waiting I/O has been handled. On a real clock, `schedule` would sleep for a millisecond. */
  readonly afterIo?: (action: () => void) => unknown;
}

/** Calls `action` after `delay`, which may be any length: Node's own timers overflow at 24.8 days. */
export function after(clock: SchedulerLike, delay: number, action: () => void): Subscription {
  return atTime(clock, () => clock.now(), clock.now() + delay, action);
}

/** Calls `action` once `now` has reached the deadline. It checks at least hourly, in case `now` has jumped forward. */
export function atTime(clock: Clock, now: () => number, deadline: number, action: () => void): Subscription {
  const { longestTimeout = LONGEST_TIMEOUT } = clock;
  return clock.schedule(
    function () {
      const left = deadline - now();
      if (left > 0) return void this.schedule(undefined, Math.min(Math.ceil(left), longestTimeout));
      action();
    },
    Math.min(Math.max(0, Math.ceil(deadline - now())), longestTimeout),
  );
}

/** Waits for `promise`, but rejects with the signal's reason as soon as that is aborted. */
export function orAbort<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export async function sleep(clock: SchedulerLike, delay: number, signal?: AbortSignal): Promise<void> {
  let timer: Subscription | undefined;
  try {
    await orAbort(new Promise<void>((resolve) => (timer = after(clock, delay, resolve))), signal);
  } finally {
    timer?.unsubscribe();
  }
}
