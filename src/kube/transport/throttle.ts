import { type Environment, sleep } from "../time.ts";

const FAILURES_BEFORE_SLOWING = 10;
const SLOW_INTERVAL = 100;
/** The key of the requests that got no answer at all, which says nothing about any one kind. */
const WHOLE_SERVER = "";

/**
 * Slows the whole process down while the API server is failing. Each caller's own backoff is not enough when there are
 * thousands of callers. If only one kind fails, as behind a broken webhook, only the requests for that kind are slowed.
 */
export class Throttle {
  readonly #environment: Environment;
  /** The failures in a row, by kind. It is empty while the server is healthy. */
  readonly #failing: Map<string, { failures: number; notBefore: number }> = new Map();

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** Resolves when a request for this path may be sent. */
  async wait(path: string, signal: AbortSignal | undefined): Promise<void> {
    const { clock, random } = this.#environment;
    while (this.#failing.size > 0) {
      const slowed = [WHOLE_SERVER, findResource(path)]
        .map((key) => this.#failing.get(key))
        .find((state) => state && state.failures >= FAILURES_BEFORE_SLOWING);
      if (!slowed) return;
      if (clock.now() >= slowed.notBefore) {
        slowed.notBefore = clock.now() + SLOW_INTERVAL;
        return;
      }
      await sleep(clock, slowed.notBefore - clock.now() + random() * SLOW_INTERVAL, signal);
    }
  }

  /** Records the status of a response. No `status` means that no response came. */
  record(path: string, status?: number): void {
    const hasFailed = status === undefined || status === 429 || status >= 500;
    if (!hasFailed && this.#failing.size === 0) return;
    const key = status === undefined ? WHOLE_SERVER : findResource(path);
    if (status !== undefined) this.#failing.delete(WHOLE_SERVER);
    if (!hasFailed) return void this.#failing.delete(key);
    const { failures = 0, notBefore = 0 } = this.#failing.get(key) ?? {};
    this.#failing.set(key, { failures: failures + 1, notBefore });
  }
}

/** The group, version and plural in a path. */
function findResource(path: string): string {
  const parts = path.split("/");
  const root = parts[1] === "api" ? 3 : 4;
  const plural = parts[root] === "namespaces" ? (parts[root + 2] ?? parts[root]) : parts[root];
  return [...parts.slice(0, root), plural].join("/");
}
