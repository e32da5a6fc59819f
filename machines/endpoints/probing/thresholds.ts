import type { HealthCheck } from "../plan/check.ts";
import type { ProbeResult } from "../probes/send.ts";

/** The health of a target whose probes have reached a threshold. */
export interface TargetHealth {
  healthy: boolean;
  /** Why the target is unhealthy, or why it last was. */
  failure?: string;
}

/** Counts a target's probes. The counts survive an edit of the resource, but not a restart. */
export interface ProbeCounts {
  /** `successes` and `failures` count towards the thresholds. */
  successes: number;
  failures: number;
  /** Whether the last probe timed out. */
  isSilent: boolean;
  /** The totals are for the metrics. */
  totalSuccesses: number;
  totalFailures: number;
}

export function createProbeCounts(): ProbeCounts {
  return { successes: 0, failures: 0, isSilent: false, totalSuccesses: 0, totalFailures: 0 };
}

/**
 * Counts one probe, and returns the target's health if a threshold has been reached.
 *
 * A success below the threshold resets the failures only if the target `isDecided`, that is, has a health already.
 * Otherwise a new target that alternates between success and failure would stay pending for ever.
 */
export function countProbe(
  counts: ProbeCounts,
  result: ProbeResult,
  isDecided: boolean,
  check: HealthCheck,
): TargetHealth | undefined {
  if (result.is === "unsent") return undefined;
  counts.isSilent = result.is === "silent";
  if (result.is !== "success") {
    counts.totalFailures++;
    counts.successes = 0;
    return ++counts.failures >= check.failureThreshold ? { healthy: false, failure: result.failure } : undefined;
  }
  counts.totalSuccesses++;
  const passes = ++counts.successes >= check.successThreshold;
  if (isDecided || passes) counts.failures = 0;
  return passes ? { healthy: true } : undefined;
}
