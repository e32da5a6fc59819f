import { isDeepStrictEqual } from "node:util";
import { WRITE_CONFLICT } from "../../../core/status/status.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { type Condition, isRecord, type KubeObject } from "../../../resource/object.ts";
import { type Difference, withoutBookkeeping } from "../../explore/end-state.ts";
import { toStateKey } from "../children.ts";
import type { CheckFailure } from "../failure.ts";
import type { Life } from "../life.ts";
import { reportDifferences, reportStuck, withoutVolatile } from "./objections.ts";

/** How long the objects get to become ready. The days are for a maintenance window. */
export const SETTLING = { within: 40 * 86_400_000, timers: 60 } as const;
/** How long the controllers are watched for writes: at first, and then if they have rewritten anything. */
const GLIMPSE = { within: 600_000, timers: 6 } as const;
const WATCH = { within: 600_000, timers: 40 } as const;
/** This many rewrites of one object in that time are too many. A schedule cannot cause them: it is due once a minute at most. */
const TOO_MANY_REWRITES = 12;
/** Events and Leases are there to be written again and again. */
const RESTLESS_KINDS = ["Event", "Lease"];
/** What V8 and the runtime say about a mistake in the code, as opposed to trouble in the world. */
const MISTAKE =
  /^(Cannot (read|set) properties of|Cannot destructure|The input of \S+ failed)|is not (a function|defined|iterable)\b/;

/** Waits until the objects are ready, and then a little longer. Resolves to the fields that keep being written meanwhile. */
export async function comeToRest(life: Life): Promise<Difference[]> {
  await life.wait(SETTLING, () => life.listResources().every((object) => life.findActor(object)?.isReady));
  const glimpsed = await findRewrites(life, 1, () => life.wait(GLIMPSE));
  return glimpsed.length > 0 ? findRewrites(life, TOO_MANY_REWRITES, () => life.wait(WATCH)) : [];
}

/** Checks that the controllers come to rest: no object is rewritten all the time, and no task keeps failing by a mistake. */
export async function checkQuiet(life: Life): Promise<CheckFailure[]> {
  const first = await comeToRest(life);
  const start = life.now();
  const hasConflict = life.listResources().some(showsConflict);
  // What is only slow to converge has stopped by the second watch.
  const second =
    first.length > 0 || hasConflict ? await findRewrites(life, TOO_MANY_REWRITES, () => life.wait(WATCH)) : [];
  const stuck = life.listResources().flatMap((object) => {
    if (life.findActor(object)?.tasks.some(({ error = "" }) => MISTAKE.test(error))) {
      return reportStuck(
        life,
        "quiet",
        object,
        "has a task that keeps throwing",
        "The error looks like a mistake in its code.",
      );
    }
    return showsConflict(object) && life.now() - start >= WATCH.within
      ? reportStuck(life, "quiet", object, "never stops undoing another's writes", "Leave each field to one writer.")
      : [];
  });
  return [...reportDifferences(life, "quiet", "The controllers are never quiet. They keep writing", second), ...stuck];
}

/** Checks that a restart, at which every object looks at its children again, rewrites none of them. */
export async function checkQuietRestart(life: Life): Promise<CheckFailure[]> {
  if (!life.listResources().every((object) => life.findActor(object)?.isReady)) return [];
  // The first restart may have something to put right.
  const first = await findRewrites(life, 1, () => life.restart());
  const second = first.length > 0 ? await findRewrites(life, 1, () => life.restart()) : [];
  const repeated = second.filter(({ key }) => first.some((earlier) => earlier.key === key));
  return reportDifferences(life, "quiet", "The controllers are not quiet. Each restart writes", repeated);
}

function showsConflict(object: KubeObject): boolean {
  return ((statusOf(object).conditions ?? []) as Condition[]).some(({ reason }) => reason === WRITE_CONFLICT);
}

/** Finds the fields outside status that change at least `times` times during `action`. */
async function findRewrites(life: Life, times: number, action: () => Promise<unknown>): Promise<Difference[]> {
  const last = new Map(life.server.objects().map((object) => [object.metadata.uid, object]));
  const counts = new Map<string, Difference & { count: number }>();
  const subscription = life.server.changes.subscribe(({ object }) => {
    const before = last.get(object.metadata.uid);
    last.set(object.metadata.uid, object);
    if (!before || RESTLESS_KINDS.includes(object.kind)) return;
    const key = toStateKey(object);
    for (const path of listChangedPaths(withoutBookkeeping(before), withoutBookkeeping(object))) {
      const text = `${key}: ${path}`;
      counts.set(text, { key, field: `${object.kind}.${path}`, text, count: (counts.get(text)?.count ?? 0) + 1 });
    }
  });
  await action().finally(() => subscription.unsubscribe());
  return withoutVolatile(
    life,
    [...counts.values()].filter(({ count }) => count >= times),
  );
}

/** Unlike the comparison of end states, this counts a time that differs. */
function listChangedPaths(before: unknown, after: unknown, path: string[] = []): string[] {
  if (before === after || ["status", "metadata.generation"].includes(path.join("."))) return [];
  if (!isRecord(before) || !isRecord(after)) return isDeepStrictEqual(before, after) ? [] : [path.join(".")];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => listChangedPaths(before[key], after[key], [...path, key]));
}
