import { asyncScheduler, type SchedulerLike } from "rxjs";

/**
 * The clock for the intervals and timeouts of probes. RxJS's own scheduler reads the wall clock, where a step would
 * delay probes or bunch them together. This one never steps. It starts from the wall time at which the process began,
 * so that a target keeps its offset in the period across a restart.
 */
export const MONOTONIC_CLOCK: SchedulerLike = {
  now: () => performance.timeOrigin + performance.now(),
  schedule: asyncScheduler.schedule.bind(asyncScheduler),
};
