import { parseDuration } from "kubactor";
import { z } from "zod";

/** Parses a duration in Go's syntax, which has no unit for days, into milliseconds. */
export function parseGoDuration(text: string): number | undefined {
  return text.includes("d") ? undefined : parseDuration(text);
}

export function describeBadDuration(text: string): string {
  return `${JSON.stringify(text.slice(0, 40))} is not a duration such as 30s, 5m or 1h30m`;
}

export const duration: z.ZodType<number, string> = z.string().transform((text, context) => {
  const milliseconds = parseGoDuration(text);
  if (milliseconds === undefined) context.addIssue(describeBadDuration(text));
  return milliseconds ?? z.NEVER;
});
