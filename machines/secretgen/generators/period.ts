import { z } from "zod";

const UNITS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000 };

export function millisecondsIn(period: string): number {
  return [...period.matchAll(/(\d+)([dhm])/g)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0),
    0,
  );
}

/** A length of time such as `30d`, `12h` or `1h30m`. */
export const period = z
  .string()
  .max(24)
  .regex(/^([0-9]+[dhm])+$/)
  .refine(
    (text) => millisecondsIn(text) > 0 && millisecondsIn(text) <= millisecondsIn("36500d"),
    "must be from 1m to 36500d",
  );
