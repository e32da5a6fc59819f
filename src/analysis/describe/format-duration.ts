const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

/** Formats a duration in its largest unit, as kubectl shows ages. */
export function formatAge(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** Formats a timer's period in two units at most. A period that was computed from a deadline is seldom round. */
export function formatPeriod(milliseconds: number): string {
  const [, step = 1] = UNITS[UNITS.findIndex(([, length]) => length <= milliseconds) + 1] ?? [];
  return formatExactDuration(milliseconds < 1 ? 0 : Math.round(milliseconds / step) * step);
}

/** Formats a duration with nothing rounded off, such as `1h 30m`. */
export function formatExactDuration(milliseconds: number): string {
  let left = Math.max(0, Math.round(milliseconds));
  const parts = UNITS.flatMap(([unit, length]) => {
    const count = Math.floor(left / length);
    left %= length;
    return count > 0 ? `${count}${unit}` : [];
  });
  return parts.join(" ") || "0s";
}

/** Formats a point in time as Kubernetes does, in UTC and to the second. */
export function formatTime(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}
