import { withPort } from "./plan/address.ts";
import type { EndpointsPlan, ProbeTarget } from "./plan/plan.ts";
import type { TargetHealth } from "./probing/thresholds.ts";

/** The health of each target, by the target's id. A target with no entry is still pending. */
export type HealthByTarget = Record<string, TargetHealth>;

/** The machine's context, which is stored in the checkpoint. */
export interface EndpointsContext {
  health: HealthByTarget;
  /** The value that the plan's `denied` had when the probes were started. */
  denied?: string | undefined;
  serviceError?: string | undefined;
  endpointsError?: string | undefined;
  /** The time since which `serviceError` or `endpointsError` has been set. */
  failingSince?: number | undefined;
}

const SHORTEST_RETRY = 500;
const LONGEST_RETRY = 30_000;
const MOST_LISTED = 10;

/**
 * Drops the health of targets that are no longer in the plan. A target with no probe is recorded as healthy, so that it
 * keeps serving if a probe is added later.
 */
export function alignHealthWithPlan({ targets }: EndpointsPlan, health: HealthByTarget): HealthByTarget {
  return Object.fromEntries(
    targets.flatMap(({ id, check }) => {
      const known = check && !check.probe ? { healthy: true } : health[id];
      return known ? [[id, known]] : [];
    }),
  );
}

/** Returns the targets that belong in the Endpoints. */
export function listServingTargets({ targets }: EndpointsPlan, health: HealthByTarget): ProbeTarget[] {
  return targets.filter(({ id, publishable }) => publishable && health[id]?.healthy);
}

export function hasPendingTargets({ targets }: EndpointsPlan, health: HealthByTarget): boolean {
  return targets.some(({ id }) => !health[id]);
}

/** Returns a message for each fault in the spec and for each unhealthy target. */
export function listProblems({ targets, faults }: EndpointsPlan, health: HealthByTarget): string[] {
  const failures = targets.flatMap(({ id, host, port }) =>
    health[id]?.healthy === false ? `${withPort(host, port.targetPort)}: ${health[id].failure}` : [],
  );
  return [...faults, ...failures];
}

/** Returns a single message as it is, and several as a sorted list in brackets. */
export function joinMessages(lines: readonly string[]): string {
  const sorted = [...new Set(lines)].sort();
  const rest = sorted.length > MOST_LISTED ? [`and ${sorted.length - MOST_LISTED} more`] : [];
  return sorted.length > 1 ? `[${[...sorted.slice(0, MOST_LISTED), ...rest].join(", ")}]` : sorted.join();
}

export function hasSyncError({ serviceError, endpointsError }: EndpointsContext): boolean {
  return serviceError !== undefined || endpointsError !== undefined;
}

/**
 * Returns the delay before a failed sync is retried. It equals the time for which the sync has been failing, so it
 * doubles with each attempt and no counter has to be stored.
 */
export function retryDelay({ failingSince, now }: EndpointsContext & { now: number }): number {
  return Math.min(Math.max(now - (failingSince ?? now), SHORTEST_RETRY), LONGEST_RETRY);
}
