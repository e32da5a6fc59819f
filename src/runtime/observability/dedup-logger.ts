import type { Logger } from "pino";
import type { SchedulerLike } from "rxjs";

const REMINDER_INTERVAL = 300_000;

/** The topic of a server that does not answer, whoever notices it. */
export const UNREACHABLE = "unreachable";

/** Logs a lasting trouble once, with a reminder now and then, however many objects or watches run into it. */
export class DedupLogger {
  readonly #log: Logger;
  readonly #clock: SchedulerLike;
  readonly #saidAt: Map<string, number> = new Map();

  constructor(log: Logger, clock: SchedulerLike) {
    this.#log = log;
    this.#clock = clock;
  }

  /** `log` is that of the object that ran into it, if one did. */
  error(topic: string, message: string, log: Logger = this.#log): void {
    const now = this.#clock.now();
    if (now - (this.#saidAt.get(topic) ?? -Infinity) < REMINDER_INTERVAL) return;
    this.#saidAt.set(topic, now);
    log.error(message);
  }

  /** Warns of a likely mistake in a controller, once. */
  warnOnce(message: string): void {
    if (this.#saidAt.has(message)) return;
    this.#saidAt.set(message, this.#clock.now());
    this.#log.warn(message);
  }

  /** Says `message` only if the trouble was reported. */
  resolved(topic: string, message: string): void {
    if (this.#saidAt.delete(topic)) this.#log.info(message);
  }
}
