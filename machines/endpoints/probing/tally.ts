import type { Check } from "../plan/check.ts";
import type { Outcome } from "../probes/send.ts";

/** The health of a target whose probes have reached a threshold. */
export interface Verdict {
  healthy: boolean;
  /** Why the target is unhealthy, or why it last was. */
  failure?: string;
}

/** Counts a target's probes. The counts survive an edit of the resource, but not a restart. */
export interface History {
  /** `successes` and `failures` count towards the thresholds. */
  successes: number;
  failures: number;
  /** Whether the last probe timed out. */
  isSilent: boolean;
  /** The totals are for the metrics. */
  succeeded: number;
  failed: number;
}

export function newHistory(): History {
  return { successes: 0, failures: 0, isSilent: false, succeeded: 0, failed: 0 };
}

/**
 * Counts one probe, and returns the target's health if a threshold has been reached.
 *
 * A success below the threshold resets the failures only if the target `isDecided`, that is, has a health already.
 * Otherwise a new target that alternates between success and failure would stay pending for ever.
 */
export function count(history: History, outcome: Outcome, isDecided: boolean, check: Check): Verdict | undefined {
  if (outcome.is === "void") return undefined;
  history.isSilent = outcome.is === "silent";
  if (outcome.is !== "success") {
    history.failed++;
    history.successes = 0;
    return ++history.failures >= check.failureThreshold ? { healthy: false, failure: outcome.failure } : undefined;
  }
  history.succeeded++;
  const passes = ++history.successes >= check.successThreshold;
  if (isDecided || passes) history.failures = 0;
  return passes ? { healthy: true } : undefined;
}
