import type { Logger } from "pino";
import type { SchedulerLike } from "rxjs";

const REMINDER_INTERVAL = 300_000;

/** The topic of a server that does not answer, whoever notices it. */
export const UNREACHABLE = "unreachable";

/** Logs a lasting problem once, with a reminder every five minutes, however many objects or watches run into it. */
export class DedupLogger {
  readonly #log: Logger;
  readonly #clock: SchedulerLike;
  readonly #loggedAt: Map<string, number> = new Map();

  constructor(log: Logger, clock: SchedulerLike) {
    this.#log = log;
    this.#clock = clock;
  }

  /** Errors with the same `topic` count as one problem. `log` is the logger of the object that ran into it, if one did. */
  error(topic: string, message: string, log: Logger = this.#log): void {
    const now = this.#clock.now();
    if (now - (this.#loggedAt.get(topic) ?? -Infinity) < REMINDER_INTERVAL) return;
    this.#loggedAt.set(topic, now);
    log.error(message);
  }

  /** Warns of a likely mistake in a controller, once. */
  warnOnce(message: string): void {
    if (this.#loggedAt.has(message)) return;
    this.#loggedAt.set(message, this.#clock.now());
    this.#log.warn(message);
  }

  /** Logs `message` only if a problem with this topic was logged before. */
  resolved(topic: string, message: string): void {
    if (this.#loggedAt.delete(topic)) this.#log.info(message);
  }
}
