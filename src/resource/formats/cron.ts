import { createRequire } from "node:module";
import type { Cron } from "croner";
import { z } from "zod";
import { shorten } from "../errors.ts";
import { parseDuration } from "./duration.ts";
import { LocalTimes } from "./time-zone.ts";

/** When something is due. `cron` has Kubernetes' five fields. The default `timeZone` is UTC. */
export interface CronSchedule {
  cron: string;
  timeZone?: string | undefined;
}

/** A span of time that opens at each occurrence of `cron`, and stays open for `duration`, such as `2h`. */
export interface TimeWindow extends CronSchedule {
  duration: string;
}

type FindNext = (after: number) => number;

/** Five fields, or a macro such as `@daily`. The library's own additions, such as seconds and `L`, are left out. */
const FIELD = "(?:[-\\d*?,/]|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT)+";
const SYNTAX = new RegExp(
  `^(?:@(?:yearly|annually|monthly|weekly|daily|midnight|hourly)|${FIELD}(?:\\s+${FIELD}){4})$`,
  "i",
);
const EVERY_HOUR = /^\s*(?:@hourly|\S+\s+[*?](?:\/1)?\s)/i;
const LONGEST_CRON = 256;
const MOST_PARSED = 1000;

/** Parsing costs more than finding an occurrence, and many objects have the same schedule. */
const PARSED: Map<string, FindNext> = new Map();

/** Schemas for a spec, which refuse a value that a schedule or a window could not use. */
export const CronText: z.ZodString = /* @__PURE__ */ createSchema((cron) => parseSchedule({ cron }));
export const TimeZone: z.ZodString = /* @__PURE__ */ createSchema(parseTimeZone);
export const Duration: z.ZodString = /* @__PURE__ */ createSchema(parseWindowDuration);

/**
 * Returns the first occurrence after a time. A local time that daylight saving repeats occurs only the first time, and
 * one that it skips occurs when the clocks change. A schedule with `*` as its hour keeps its pace through both changes.
 * Throws, naming the value, if the schedule is not valid.
 */
export function findNextOccurrence(schedule: CronSchedule, after: number): number {
  refuseMisspeltKeys(schedule, ["cron", "timeZone"]);
  return parseSchedule(schedule)(after);
}

/** Tells whether a window is open at a time, and until when that holds at least. Throws if the window is not valid. */
export function checkWindow(window: TimeWindow, now: number): { isOpen: boolean; until: number } {
  refuseMisspeltKeys(window, ["cron", "duration", "timeZone"]);
  const duration = parseWindowDuration(window.duration);
  const opening = parseSchedule(window)(now - duration);
  return opening <= now ? { isOpen: true, until: opening + duration } : { isOpen: false, until: opening };
}

/** A schedule in one line, such as `0 3 * * * in Europe/Berlin`. */
export function formatSchedule({ cron, timeZone }: CronSchedule): string {
  return timeZone ? `${cron} in ${timeZone}` : cron;
}

/** A key such as `timezone` would silently give UTC. Keys that are unlike the known ones are the author's own. */
function refuseMisspeltKeys(given: object, known: readonly string[]): void {
  for (const key of Object.keys(given)) {
    const meant = known.find((name) => name !== key && name.toLowerCase() === key.toLowerCase().replace(/[-_]/g, ""));
    if (meant) throw new Error(`it has the key ${quote(key)}: write "${meant}"`);
  }
}

function parseSchedule(schedule: CronSchedule): FindNext {
  const key = formatSchedule(schedule);
  const known = PARSED.get(key);
  if (known) return known;
  const timezone = schedule.timeZone || "UTC";
  const times = parseTimeZone(timezone);
  // Given a zone, the library drops or doubles the times of a changed hour that has several, as in `0,30 2 * * *`.
  const parsed = EVERY_HOUR.test(schedule.cron)
    ? parseCron(schedule.cron, timezone)
    : inLocalTime(parseCron(schedule.cron, "UTC"), times);
  if (PARSED.size >= MOST_PARSED) PARSED.clear();
  PARSED.set(key, parsed);
  return parsed;
}

function inLocalTime(findNext: FindNext, times: LocalTimes): FindNext {
  return (after) => {
    for (let local = findNext(times.toLocal(after)); local !== Infinity; local = findNext(local)) {
      const instant = times.toInstant(local);
      if (instant > after) return instant;
    }
    return Infinity;
  };
}

function parseCron(text: unknown, timezone: string): FindNext {
  const invalid = (why: string): Error => new Error(`${quote(text)} is not a cron schedule: ${why}`);
  const usage = 'write minute, hour, day of the month, month and day of the week, such as "0 3 * * *"';
  if (typeof text !== "string" || text.length > LONGEST_CRON || !SYNTAX.test(text.trim())) throw invalid(usage);
  // The library is loaded here, so that a process with no schedule and no window does not pay for it.
  const library = createRequire(import.meta.url)("croner") as { Cron: typeof Cron };
  let parsed: Cron;
  try {
    parsed = new library.Cron(text.trim(), { timezone, sloppyRanges: true });
  } catch {
    throw invalid(`a field is out of range or malformed. To correct it, ${usage}`);
  }
  if (!parsed.nextRun(new Date("2001-01-01T00:00:00Z"))) throw invalid("it names a day that never comes");
  return (after) => parsed.nextRun(new Date(after))?.getTime() ?? Infinity;
}

function parseTimeZone(timeZone: string): LocalTimes {
  try {
    return new LocalTimes(timeZone);
  } catch {
    throw new Error(`${quote(timeZone)} is not a time zone: write a name such as "Europe/Berlin"`);
  }
}

function parseWindowDuration(text: unknown): number {
  const duration = typeof text === "string" ? parseDuration(text) : undefined;
  if (duration !== undefined && duration > 0) return duration;
  throw new Error(`${quote(text)} is not a duration: write a length of time above zero, such as "90m" or "2h"`);
}

function quote(value: unknown): string {
  return `"${shorten(String(value), 80)}"`;
}

function createSchema(check: (text: string) => unknown): z.ZodString {
  return z
    .string()
    .max(LONGEST_CRON)
    .superRefine((text, context) => {
      try {
        check(text);
      } catch (error) {
        context.addIssue({ code: "custom", message: (error as Error).message });
      }
    });
}
