import { parseDuration } from "kubactor";
import { z } from "zod";

export function millisecondsIn(period: string): number {
  return parseDuration(period) ?? 0;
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
