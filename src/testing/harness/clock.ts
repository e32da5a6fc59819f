import { type SchedulerAction, type SchedulerLike, Subscription } from "rxjs";

interface Alarm {
  at: number;
  ring(): void;
}

/** A clock that moves only when it is told to. It sets no real timer. */
export class VirtualClock {
  #now: number;
  /** The alarms, latest first. Alarms for the same time ring in the order in which they were set. */
  readonly #alarms: Alarm[] = [];

  constructor(start: number) {
    this.#now = start;
  }

  now(): number {
    return this.#now;
  }

  /**
   * Returns an RxJS scheduler on this clock. Once `isAlive` returns false, nothing that was scheduled through it runs.
   */
  scheduler(isAlive: () => boolean = () => true): SchedulerLike {
    return {
      now: () => this.#now,
      schedule: <T>(work: (this: SchedulerAction<T>, state: T) => void, delay?: number, state?: T): Subscription => {
        let alarm: Alarm | undefined;
        const action: SchedulerAction<T> = Object.assign(new Subscription(() => this.#cancel(alarm)), {
          schedule: (next?: T, wait: number = 0): Subscription => {
            this.#cancel(alarm);
            if (!action.closed) alarm = this.#set(wait, () => isAlive() && work.call(action, next as T));
            return action;
          },
        });
        return action.schedule(state, delay);
      },
    };
  }

  /** Moves to the next alarm and rings it, unless that is after `limit`. Returns whether it did. */
  ringNext(limit: number): boolean {
    const alarm = this.#alarms.at(-1);
    if (!alarm || alarm.at > limit) return false;
    this.#alarms.pop();
    this.moveTo(alarm.at);
    alarm.ring();
    return true;
  }

  moveTo(time: number): void {
    this.#now = Math.max(this.#now, time);
  }

  #set(delay: number, ring: () => void): Alarm {
    const alarm = { at: this.#now + Math.max(0, Math.ceil(delay)), ring };
    this.#alarms.splice(this.#alarms.findLastIndex(({ at }) => at > alarm.at) + 1, 0, alarm);
    return alarm;
  }

  #cancel(alarm: Alarm | undefined): void {
    const index = alarm ? this.#alarms.lastIndexOf(alarm) : -1;
    if (index >= 0) this.#alarms.splice(index, 1);
  }
}
