import { withPort } from "./plan/address.ts";
import type { Plan, Target } from "./plan/plan.ts";
import type { Verdict } from "./probing/tally.ts";

/** Verdicts by the id of their target. */
export type Health = Record<string, Verdict>;

/** The stored context. */
export interface Facts {
  health: Health;
  /** The plan's `denied` when the probes were started. */
  denied?: string | undefined;
  serviceError?: string | undefined;
  endpointsError?: string | undefined;
  /** Since when there has been one of those errors. */
  failingSince?: number | undefined;
}

const SHORTEST_RETRY = 500;
const LONGEST_RETRY = 30_000;
const LISTED = 10;

/** Forgets the targets that are gone. One with no probe is healthy, and so goes on serving if it is given one. */
export function alignedWith({ targets }: Plan, health: Health): Health {
  return Object.fromEntries(
    targets.flatMap(({ id, check }) => {
      const verdict = check && !check.probe ? { healthy: true } : health[id];
      return verdict ? [[id, verdict]] : [];
    }),
  );
}

export function serving({ targets }: Plan, health: Health): Target[] {
  return targets.filter(({ id, publishable }) => publishable && health[id]?.healthy);
}

export function isUndecided({ targets }: Plan, health: Health): boolean {
  return targets.some(({ id }) => !health[id]);
}

/** What is wrong with the spec, and with each host that is out. */
export function troubles({ targets, faults }: Plan, health: Health): string[] {
  const failures = targets.flatMap(({ id, host, port }) =>
    health[id]?.healthy === false ? `${withPort(host, port.targetPort)}: ${health[id].failure}` : [],
  );
  return [...faults, ...failures];
}

/** One line as it is; several sorted, in brackets. */
export function together(lines: readonly string[]): string {
  const sorted = [...new Set(lines)].sort();
  const rest = sorted.length > LISTED ? [`and ${sorted.length - LISTED} more`] : [];
  return sorted.length > 1 ? `[${[...sorted.slice(0, LISTED), ...rest].join(", ")}]` : sorted.join();
}

export function hasSyncError({ serviceError, endpointsError }: Facts): boolean {
  return serviceError !== undefined || endpointsError !== undefined;
}

/** As long as it has been failing, which doubles the delay each time with no counter to store. */
export function retryDelay({ failingSince, now }: Facts & { now: number }): number {
  return Math.min(Math.max(now - (failingSince ?? now), SHORTEST_RETRY), LONGEST_RETRY);
}
