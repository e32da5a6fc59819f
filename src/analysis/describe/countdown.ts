/** A timer that has yet to fire. */
export interface Countdown {
  /** For a timer of a child machine, it begins with that machine's id, as in `backup>Cooling/60000`. */
  id: string;
  /** The stored deadline. If the timer is `quiet`, this may be long past. */
  at: number;
  /** The milliseconds that the timer was set for, if the checkpoint records them. */
  delay: number | undefined;
  /** The delay again, if the timer repeats. */
  period: number | undefined;
  /** Whether the delay comes from a function, and so may differ each time. */
  isComputed?: boolean;
  /** Set if the deadline is the next occurrence of a schedule, such as `0 3 * * * in Europe/Berlin`. */
  cron?: string | undefined;
  /** Whether the timer repeats through `idempotent` states, in which case its new deadlines are not stored. */
  quiet: boolean;
}

/** When a timer is next due. A `quiet` timer may have fired many times since its deadline was stored. */
export function nextDeadline({ at, period, quiet }: Countdown, now: number): number {
  return quiet && period && at < now ? at + Math.ceil((now - at) / period) * period : at;
}
