import { checkWindow, formatSchedule, type TimeWindow } from "../../resource/formats/cron.ts";

/** Remembers whether each window that has been asked about is open, until it next opens or shuts. */
export class WindowStates {
  readonly #wallTime: () => number;
  readonly #states: Map<string, { isOpen: boolean; until: number }> = new Map();
  #nextChange: number = Infinity;

  constructor(wallTime: () => number) {
    this.#wallTime = wallTime;
  }

  /** When the first of the windows opens or shuts. */
  get nextChange(): number {
    return this.#nextChange;
  }

  /** Returns when a window opens, or undefined if it is open now or there is none. */
  findOpening(window: TimeWindow | undefined): number | undefined {
    if (!window) return undefined;
    const key = `${formatSchedule(window)} for ${window.duration}`;
    let state = this.#states.get(key);
    try {
      state ??= checkWindow(window, this.#wallTime());
    } catch {
      // Someone has edited a checkpoint. That must not stop the pool for the others.
      return Infinity;
    }
    this.#states.set(key, state);
    this.#nextChange = Math.min(this.#nextChange, state.until);
    return state.isOpen ? undefined : state.until;
  }

  /** Forgets the windows that have opened or shut since they were asked about. Returns whether there were any. */
  forgetChanged(): boolean {
    const now = this.#wallTime();
    if (now < this.#nextChange) return false;
    this.#nextChange = Infinity;
    for (const [key, { until }] of this.#states) {
      if (until <= now) this.#states.delete(key);
      else this.#nextChange = Math.min(this.#nextChange, until);
    }
    return true;
  }
}
