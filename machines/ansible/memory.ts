import type { UnknownObject } from "kubactor";
import type { Footprint } from "./dependents.ts";
import { completionAt, type Verdict } from "./run/verdict.ts";
import { type Result, resultIn } from "./status/legacy.ts";

/** The machine's stored context. */
export interface Memory {
  /** Of the last run. */
  result: Result;
  /** The result before it, until status is known to have moved on. */
  previous?: Result | undefined;
  /** Whether the last run got far enough to have counts. */
  counted: boolean;
  /** For the conditions, which cannot see the state: the generation of the latest run, and whether that goes on. */
  run?: { generation?: number | undefined; active: boolean };
  endedAt?: number;
  failuresInARow: number;
  requeueAfter?: number | undefined;
  /** The period that the timer was set for, or why the annotation could not be read. */
  period?: number | string;
  footprint?: Footprint | undefined;
}

/** What a run's task returns. */
export interface Outcome extends Verdict {
  footprint?: Footprint | undefined;
}

type Context = Memory & { resource: UnknownObject; now: number };

const FIRST_BACKOFF = 2000;
const LONGEST_BACKOFF = 1_000_000;

/** A status that is there already was left by upstream, or by a process that kept its checkpoints in memory. */
export function memoryOf(resource: UnknownObject): Memory {
  return { result: resultIn(resource.status), counted: true, failuresInARow: 0 };
}

export function begun({ resource, result, previous }: Context): Partial<Memory> {
  return {
    run: { generation: resource.metadata.generation, active: true },
    previous: resource.status?.completion === result.completion ? undefined : previous,
  };
}

export function ended(context: Context, { counts, failure, requeueAfter, footprint }: Outcome): Partial<Memory> {
  const { now } = context;
  const none = { ok: 0, changed: 0, skipped: 0, failures: 0, completion: completionAt(new Date(now).toISOString()) };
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

/** The period counts from the end of the last run, also if it is changed later. */
export function untilNextRun({ requeueAfter, period, endedAt, now }: Context): number {
  const wait = requeueAfter ?? (typeof period === "number" && period > 0 ? period : Infinity);
  return (endedAt ?? now) + wait - now;
}

export function untilRetry({ requeueAfter, failuresInARow }: Context): number {
  return requeueAfter ?? Math.min(FIRST_BACKOFF * 2 ** (failuresInARow - 1), LONGEST_BACKOFF);
}
