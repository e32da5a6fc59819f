import type { SchedulerLike, Subscription } from "rxjs";
import type { Cancel } from "../probes/probe.ts";

const GRID = 25;
/** A timer may fire a little before the clock says that it is due. */
const SLACK = 5;

/**
 * Timers that are rounded to multiples of 25 ms, where all that are due together share one real timer. With thousands
 * of probes a second, a timer and a wake-up for each would cost as much as their sockets.
 */
export class BatchedTimers {
  readonly #clock: SchedulerLike;
  readonly #slots: Map<number, { actions: Set<() => void>; timer: Subscription }> = new Map();

  constructor(clock: SchedulerLike) {
    this.#clock = clock;
  }

  now(): number {
    return this.#clock.now();
  }

  after(delay: number, action: () => void): Cancel {
    return this.#at(Math.ceil((this.now() + delay) / GRID) * GRID, action);
  }

  /** Calls `action` once in each period, at an offset that depends only on `seed`, not on the time of this call. */
  every(period: number, seed: number, action: () => void): Cancel {
    const offset = (seed % (period / GRID)) * GRID;
    const next = (): number => (Math.floor((this.now() + SLACK - offset) / period) + 1) * period + offset;
    const tick = (): void => {
      cancel = this.#at(next(), tick);
      action();
    };
    let cancel = this.#at(next(), tick);
    return () => cancel();
  }

  #at(time: number, action: () => void): Cancel {
    const slot = this.#slots.get(time) ?? this.#open(time);
    slot.actions.add(action);
    return () => {
      slot.actions.delete(action);
      if (slot.actions.size > 0 || this.#slots.get(time) !== slot) return;
      slot.timer.unsubscribe();
      this.#slots.delete(time);
    };
  }

  #open(time: number): { actions: Set<() => void>; timer: Subscription } {
    const actions = new Set<() => void>();
    const timer = this.#clock.schedule(() => {
      this.#slots.delete(time);
      for (const action of actions) action();
      actions.clear();
    }, time - this.now());
    const slot = { actions, timer };
    this.#slots.set(time, slot);
    return slot;
  }
}
