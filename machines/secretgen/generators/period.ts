import { parseDuration } from "kubactor";
import { z } from "zod";

export function parsePeriod(period: string): number {
  return parseDuration(period) ?? 0;
}

const PERIOD = "([0-9]+[dhm])+";

function periodMatching(pattern: string, word?: string): z.ZodString {
  const isInRange = (text: string): boolean => parsePeriod(text) > 0 && parsePeriod(text) <= parsePeriod("36500d");
  return z
    .string()
    .max(24)
    .regex(new RegExp(`^${pattern}$`))
    .refine((text) => text === word || isInRange(text), "must be from 1m to 36500d");
}

/** The schema of a duration such as `30d`, `12h` or `1h30m`. */
export const period: z.ZodString = periodMatching(PERIOD);

/** Creates a schema that accepts a duration or the given word. */
export function periodOr(word: string): z.ZodString {
  return periodMatching(`(${word}|${PERIOD})`, word);
}
