import { type Environment, sleep } from "./time.ts";

const FAILURES_BEFORE_SLOWING = 10;
const SLOW_INTERVAL = 100;
const LONGEST_RETRY_AFTER = 60_000;

/**
 * Keeps the process as a whole from storming a server in trouble, which each caller's own backoff cannot do when
 * there are thousands of callers. It costs nothing while the server is well.
 */
export class Throttle {
  readonly #environment: Environment;
  #failures: number = 0;
  #notBefore: number = 0;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** Resolves when a request may be sent. */
  async pass(signal: AbortSignal | undefined): Promise<void> {
    const { clock, random } = this.#environment;
    while (clock.now() < this.#notBefore) {
      await sleep(clock, this.#notBefore - clock.now() + random() * SLOW_INTERVAL, signal);
    }
    if (this.#failures >= FAILURES_BEFORE_SLOWING) this.#notBefore = clock.now() + SLOW_INTERVAL;
  }

  /** Takes note of an answer, or with no `status` of there being none. */
  record(status?: number, retryAfter?: string | string[]): void {
    const failed = status === undefined || status === 429 || status >= 500;
    this.#failures = failed ? this.#failures + 1 : 0;
    const asked = failed ? Number(retryAfter ?? (status === 429 ? 1 : 0)) * 1000 : 0;
    if (asked > 0) {
      this.#notBefore = Math.max(this.#notBefore, this.#environment.clock.now() + Math.min(asked, LONGEST_RETRY_AFTER));
    }
  }
}
