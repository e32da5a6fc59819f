import type { Check } from "../plan/check.ts";
import type { Cancel } from "../probes/probe.ts";
import type { Outcome } from "../probes/send.ts";
import type { Lane, Lanes } from "./lane.ts";
import { count, type History, type Verdict } from "./tally.ts";
import type { Wheel } from "./wheel.ts";

export interface Assignment {
  check: Check;
  period: number;
  /** Chooses its place in the period. */
  seed: number;
  known: Verdict | undefined;
  history: History;
  lanes: Lanes;
  wheel: Wheel;
  /** Sends one probe. Unless it is cancelled, `hear` is called once, and never from inside this call. */
  send(hear: (outcome: Outcome) => void): Cancel;
  /** Hears each verdict that is news. */
  report(verdict: Verdict): void;
}

/** The probes that do not wait for their place in the period are spread over this many milliseconds. */
const START = 250;
const PAUSE_IN_PASS = 100;
const MOST_OVERLAPPING = 10;
/** How often a host that stays out may have its reason rewritten. */
const REWORDING = 60_000;

/** Probes one target until it is stopped, or with no period, until it has a verdict. */
export class Monitor {
  readonly #given: Assignment;
  /** Oldest first. They overlap if the timeout is long, so that a silent host is out after one timeout, not several. */
  readonly #underWay: { lane: Lane; cancel: Cancel }[] = [];
  #waitingIn: Lane | undefined;
  #cancelTimer: Cancel;
  #known: Verdict | undefined;
  #rewordedAt: number = -Infinity;

  constructor(given: Assignment) {
    const { period, seed, known, history, wheel } = given;
    this.#given = given;
    this.#known = known;
    if (period === 0) Object.assign(history, { successes: 0, failures: 0 });
    // A host that is not serving is tried at once: an edit may have been the cure.
    this.#cancelTimer =
      known?.healthy && period > 0
        ? wheel.every(period, seed, this.#tick)
        : wheel.after(seed % START, () => {
            if (period > 0) this.#cancelTimer = wheel.every(period, seed, this.#tick);
            this.#tick();
          });
  }

  stop(): void {
    this.#cancelTimer();
    this.#waitingIn?.leave(this.#begin);
    this.#end(this.#underWay.length);
  }

  readonly #tick = (): void => {
    const { check, history, lanes } = this.#given;
    const lane = history.isSilent || this.#underWay.length > 0 ? lanes.silent : lanes.prompt;
    if (this.#waitingIn === lane || this.#underWay.length >= Math.min(check.failureThreshold + 1, MOST_OVERLAPPING)) {
      return;
    }
    // A host that has answered meanwhile leaves the line of the silent ones.
    this.#waitingIn?.leave(this.#begin);
    this.#waitingIn = lane;
    lane.join(this.#begin);
  };

  readonly #begin = (): void => {
    const probe = {
      lane: this.#waitingIn as Lane,
      cancel: this.#given.send((outcome) => {
        // Older ones end with it: their timeout would say nothing against a host that has answered since.
        this.#end(this.#underWay.indexOf(probe) + 1);
        this.#hear(outcome);
      }),
    };
    this.#waitingIn = undefined;
    this.#underWay.push(probe);
  };

  #end(oldest: number): void {
    for (const { lane, cancel } of this.#underWay.splice(0, oldest)) {
      cancel();
      lane.release();
    }
  }

  #hear(outcome: Outcome): void {
    const { check, period, history, wheel } = this.#given;
    const verdict = count(history, outcome, period > 0 && this.#known !== undefined, check);
    if (!verdict && period === 0) this.#cancelTimer = wheel.after(PAUSE_IN_PASS, this.#tick);
    if (!verdict) return;
    if (verdict.healthy === this.#known?.healthy) {
      if (verdict.healthy || verdict.failure === this.#known.failure) return;
      if (wheel.now() - this.#rewordedAt < REWORDING) return;
      this.#rewordedAt = wheel.now();
    }
    this.#known = { ...this.#known, ...verdict };
    this.#given.report(this.#known);
  }
}
