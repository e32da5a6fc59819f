/** A timer that has yet to fire. */
export interface Countdown {
  id: string;
  /** For a timer that repeats quietly this is the last deadline that was stored, and may be long past. */
  at: number;
  /** The milliseconds that it was set for, if they are on record. */
  delay: number | undefined;
  /** Its delay, if it repeats. */
  period: number | undefined;
  /** Its delay comes from a function, and so may differ each time. */
  isComputed?: boolean;
  /** It repeats in laps, which store no new deadline. */
  quiet: boolean;
}

/** When a timer is next due. One that repeats quietly has gone round unseen since it was stored. */
export function nextDeadline({ at, period, quiet }: Countdown, now: number): number {
  return quiet && period && at < now ? at + Math.ceil((now - at) / period) * period : at;
}
