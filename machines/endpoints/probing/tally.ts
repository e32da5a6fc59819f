import type { Check } from "../plan/check.ts";
import type { Outcome } from "../probes/send.ts";

/** What is known of a target. A target with none is pending. */
export interface Verdict {
  healthy: boolean;
  /** Why it is out, or why it last was. */
  failure?: string;
}

/** A target's probes so far. It outlasts an edit of the resource, but not the process. */
export interface History {
  /** These two count towards the thresholds. */
  successes: number;
  failures: number;
  isSilent: boolean;
  /** These two are totals. */
  succeeded: number;
  failed: number;
}

export function newHistory(): History {
  return { successes: 0, failures: 0, isSilent: false, succeeded: 0, failed: 0 };
}

/**
 * Counts one probe, and returns the verdict that the thresholds now give, if any. A lone success forgives earlier
 * failures only if the target `isDecided`: otherwise one that alternates would never get a verdict.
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
