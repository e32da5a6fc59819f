import type { HealthCheck } from "../plan/check.ts";
import type { Cancel } from "../probes/probe.ts";
import type { ProbeResult } from "../probes/send.ts";
import type { ProbeQueue, ProbeQueues } from "./probe-queue.ts";
import { countProbe, type ProbeCounts, type TargetHealth } from "./thresholds.ts";
import type { BatchedTimers } from "./batched-timers.ts";

export interface TargetMonitorOptions {
  check: HealthCheck;
  period: number;
  /** Determines the offset in the period at which the target is probed. */
  seed: number;
  /** The target's stored health, if it has any. */
  known: TargetHealth | undefined;
  counts: ProbeCounts;
  queues: ProbeQueues;
  timers: BatchedTimers;
  /** Sends one probe. Unless the probe is cancelled, `onResult` is called exactly once, and never synchronously. */
  send(onResult: (result: ProbeResult) => void): Cancel;
  /** Is called when the target's health, or the reason for its failure, has changed. */
  report(health: TargetHealth): void;
}

/** First probes that do not wait for their offset in the period are spread over this many milliseconds. */
const FIRST_PROBE_SPREAD = 250;
/** The milliseconds between the probes of a target that has no period. */
const PAUSE_WITHOUT_PERIOD = 100;
const MOST_OVERLAPPING = 10;
/** The failure message of a host that stays unhealthy is updated at most once in this many milliseconds. */
const MESSAGE_UPDATE_INTERVAL = 60_000;

/** Probes one target until it is stopped. With no period, it probes only until a threshold is reached. */
export class TargetMonitor {
  readonly #options: TargetMonitorOptions;
  /**
   * The probes in flight, oldest first. They overlap if the timeout is longer than the period, so that a silent host is
   * removed after one timeout and not after several.
   */
  readonly #inFlight: { queue: ProbeQueue; cancel: Cancel }[] = [];
  #waitingIn: ProbeQueue | undefined;
  #cancelTimer: Cancel;
  #known: TargetHealth | undefined;
  #messageUpdatedAt: number = -Infinity;

  constructor(options: TargetMonitorOptions) {
    const { period, seed, known, counts, timers } = options;
    this.#options = options;
    this.#known = known;
    if (period === 0) Object.assign(counts, { successes: 0, failures: 0 });
    // A host that is not serving is probed at once, because the edit that restarted probing may have fixed it.
    this.#cancelTimer =
      known?.healthy && period > 0
        ? timers.every(period, seed, this.#tick)
        : timers.after(seed % FIRST_PROBE_SPREAD, () => {
            if (period > 0) this.#cancelTimer = timers.every(period, seed, this.#tick);
            this.#tick();
          });
  }

  stop(): void {
    this.#cancelTimer();
    this.#waitingIn?.remove(this.#startProbe);
    this.#endOldest(this.#inFlight.length);
  }

  readonly #tick = (): void => {
    const { check, counts, queues } = this.#options;
    const queue = counts.isSilent || this.#inFlight.length > 0 ? queues.silent : queues.responsive;
    if (this.#waitingIn === queue || this.#inFlight.length >= Math.min(check.failureThreshold + 1, MOST_OVERLAPPING)) {
      return;
    }
    // A probe that still waits in the other queue is moved, as when a silent host has answered meanwhile.
    this.#waitingIn?.remove(this.#startProbe);
    this.#waitingIn = queue;
    queue.enqueue(this.#startProbe);
  };

  readonly #startProbe = (): void => {
    const probe = {
      queue: this.#waitingIn as ProbeQueue,
      cancel: this.#options.send((result) => {
        // Older probes are cancelled too: their timeout would say nothing against a host that has answered since.
        this.#endOldest(this.#inFlight.indexOf(probe) + 1);
        this.#handleResult(result);
      }),
    };
    this.#waitingIn = undefined;
    this.#inFlight.push(probe);
  };

  #endOldest(oldest: number): void {
    for (const { queue, cancel } of this.#inFlight.splice(0, oldest)) {
      cancel();
      queue.release();
    }
  }

  #handleResult(result: ProbeResult): void {
    const { check, period, counts, timers } = this.#options;
    const health = countProbe(counts, result, period > 0 && this.#known !== undefined, check);
    if (!health && period === 0) this.#cancelTimer = timers.after(PAUSE_WITHOUT_PERIOD, this.#tick);
    if (!health) return;
    if (health.healthy === this.#known?.healthy) {
      if (health.healthy || health.failure === this.#known.failure) return;
      if (timers.now() - this.#messageUpdatedAt < MESSAGE_UPDATE_INTERVAL) return;
      this.#messageUpdatedAt = timers.now();
    }
    this.#known = { ...this.#known, ...health };
    this.#options.report(this.#known);
  }
}
