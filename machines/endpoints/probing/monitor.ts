import type { Check } from "../plan/check.ts";
import type { Cancel } from "../probes/probe.ts";
import type { Outcome } from "../probes/send.ts";
import type { Lane, Lanes } from "./lane.ts";
import { count, type History, type Verdict } from "./tally.ts";
import type { Wheel } from "./wheel.ts";

export interface Assignment {
  check: Check;
  period: number;
  /** Determines the offset in the period at which the target is probed. */
  seed: number;
  /** The target's stored health, if it has any. */
  known: Verdict | undefined;
  history: History;
  lanes: Lanes;
  wheel: Wheel;
  /** Sends one probe. Unless the probe is cancelled, `onResult` is called exactly once, and never synchronously. */
  send(hear: (outcome: Outcome) => void): Cancel;
  /** Is called when the target's health, or the reason for its failure, has changed. */
  report(verdict: Verdict): void;
}

/** First probes that do not wait for their offset in the period are spread over this many milliseconds. */
const START = 250;
/** The milliseconds between the probes of a target that has no period. */
const PAUSE_IN_PASS = 100;
const MOST_OVERLAPPING = 10;
/** The failure message of a host that stays unhealthy is updated at most once in this many milliseconds. */
const REWORDING = 60_000;

/** Probes one target until it is stopped. With no period, it probes only until a threshold is reached. */
export class Monitor {
  readonly #given: Assignment;
  /**
   * The probes in flight, oldest first. They overlap if the timeout is longer than the period, so that a silent host is
   * removed after one timeout and not after several.
   */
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
    // A host that is not serving is probed at once, because the edit that restarted probing may have fixed it.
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
    // A probe that still waits in the other queue is moved, as when a silent host has answered meanwhile.
    this.#waitingIn?.leave(this.#begin);
    this.#waitingIn = lane;
    lane.join(this.#begin);
  };

  readonly #begin = (): void => {
    const probe = {
      lane: this.#waitingIn as Lane,
      cancel: this.#given.send((outcome) => {
        // Older probes are cancelled too: their timeout would say nothing against a host that has answered since.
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
