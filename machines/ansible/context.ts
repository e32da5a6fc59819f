import type { UnknownObject } from "kubactor";
import type { DependentsFootprint } from "./dependents.ts";
import { formatCompletionTime, type PlaybookResult } from "./run/result.ts";
import { type LegacyResult, readLegacyResult } from "./status/legacy.ts";

/** The machine's context, which is stored in the checkpoint. */
export interface AnsibleContext {
  /** The result of the last run. */
  result: LegacyResult;
  /** The result of the run before that. It is kept until status is known to show the newer one. */
  previous?: LegacyResult | undefined;
  /** Whether the last run got far enough to have counts. */
  counted: boolean;
  /**
   * The generation that the latest run started with, and whether that run is still active. The conditions need this,
   * because they cannot see the machine's state.
   */
  run?: { generation?: number | undefined; active: boolean };
  endedAt?: number;
  failuresInARow: number;
  requeueAfter?: number | undefined;
  /** The period that the timer was set for, or why the annotation could not be read. */
  period?: number | string;
  footprint?: DependentsFootprint | undefined;
}

/** The output of a task that runs a playbook. */
export interface PlaybookTaskOutput extends PlaybookResult {
  footprint?: DependentsFootprint | undefined;
}

type AnsibleStepContext = AnsibleContext & { resource: UnknownObject; now: number };

const FIRST_BACKOFF = 2000;
const LONGEST_BACKOFF = 1_000_000;

/**
 * Creates a new machine's context, and takes the last result from any existing status. Such a status was written by
 * operator-sdk, or by a process that kept its checkpoints in memory.
 */
export function createInitialContext(resource: UnknownObject): AnsibleContext {
  return { result: readLegacyResult(resource.status), counted: true, failuresInARow: 0 };
}

export function recordRunStart({ resource, result, previous }: AnsibleStepContext): Partial<AnsibleContext> {
  return {
    run: { generation: resource.metadata.generation, active: true },
    previous: resource.status?.completion === result.completion ? undefined : previous,
  };
}

export function recordRunEnd(
  context: AnsibleStepContext,
  { counts, failure, requeueAfter, footprint }: PlaybookTaskOutput,
): Partial<AnsibleContext> {
  const { now } = context;
  const none = {
    ok: 0,
    changed: 0,
    skipped: 0,
    failures: 0,
    completion: formatCompletionTime(new Date(now).toISOString()),
  };
  return {
    result: { ...(counts ?? none), phase: failure === undefined ? "Running" : "Failed", reason: failure },
    previous: context.result,
    counted: counts !== undefined,
    run: { ...context.run, active: false },
    endedAt: now,
    failuresInARow: failure === undefined ? 0 : context.failuresInARow + 1,
    requeueAfter,
    footprint,
  };
}

/** Returns the delay until the next run. It counts from the end of the last run, even if the period changes later. */
export function computeNextRunDelay({ requeueAfter, period, endedAt, now }: AnsibleStepContext): number {
  const wait = requeueAfter ?? (typeof period === "number" && period > 0 ? period : Infinity);
  return (endedAt ?? now) + wait - now;
}

export function computeRetryDelay({ requeueAfter, failuresInARow }: AnsibleStepContext): number {
  return requeueAfter ?? Math.min(FIRST_BACKOFF * 2 ** (failuresInARow - 1), LONGEST_BACKOFF);
}
