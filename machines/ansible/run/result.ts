import { describeBadDuration, parseGoDuration } from "../config/duration.ts";
import { isRecord } from "../objects.ts";
import { callsModule, readFailureMessage, type JobEvent } from "./job-event.ts";

export interface PlaybookCounts {
  ok: number;
  changed: number;
  skipped: number;
  failures: number;
  /** When the run ended, in UTC and with no zone. */
  completion: string;
}

export interface PlaybookResult {
  /** The counts are absent if the playbook did not reach its end. */
  counts?: PlaybookCounts;
  failure?: string;
  /** The milliseconds that `requeue_after` asked for. */
  requeueAfter?: number;
}

const KEPT_FAILURES = 100;
const KEPT_LINES = 20;

/** Collects a run's events, and works out its result from the final stats and the exit code. */
export class ResultCollector {
  /** Is set once the playbook has called `requeue_after`, which ends the run early. */
  earlyResult: PlaybookResult | undefined;
  #stats: JobEvent | undefined;
  readonly #counts = { ok: 0, changed: 0, skipped: 0, failures: 0 };
  #failures: { host: string; count: "failures" | "dark"; message: string }[] = [];
  /** Ansible's output outside any task: the lines from its first error on, or the last lines if it had no error. */
  #lines: string[] = [];
  #hasError: boolean = false;

  addEvent(event: JobEvent): void {
    const { host = "", res, ignore_errors: ignored } = event.event_data;
    switch (event.event) {
      case "playbook_on_stats":
        this.#stats = event;
        return;
      case "runner_on_ok":
        this.#counts.ok++;
        if (res?.changed) this.#counts.changed++;
        if (callsModule(event, "operator_sdk.util", "requeue_after")) this.#requeue(event);
        return;
      case "runner_on_skipped":
        this.#counts.skipped++;
        return;
      case "runner_on_failed":
      case "runner_on_unreachable": {
        const count = event.event === "runner_on_failed" ? "failures" : "dark";
        if (!ignored) {
          this.#failures = [...this.#failures, { host, count, message: readFailureMessage(event) } as const].slice(
            -KEPT_FAILURES,
          );
        }
        return;
      }
      case "verbose":
      case "error":
        this.#recordOutput(event.stdout);
    }
  }

  buildResult(exit: number | string): PlaybookResult {
    const output = this.#lines.join("\n");
    const ending = `ansible-runner ended with ${typeof exit === "number" ? `exit code ${exit}` : exit}`;
    if (!this.#stats) return { failure: `${ending} before the playbook had finished.\n${output}`.trim() };

    const { event_data: stats } = this.#stats;
    const readStat = (name: string, host: string): number => Number(isRecord(stats[name]) && stats[name][host]) || 0;
    const [ok = 0, changed = 0, skipped = 0, failures = 0] = Object.keys(this.#counts).map((name) =>
      readStat(name, "localhost"),
    );
    const counts = { ok, changed, skipped, failures, completion: readCompletionTime(this.#stats) };
    // The stats do not count a rescued failure, so the failures that they do count are each host's last ones.
    const messages = this.#failures
      .filter(({ host, count }, index, all) => {
        const later = all.slice(index + 1).filter((other) => other.host === host && other.count === count);
        return later.length < readStat(count, host);
      })
      .map(({ message }) => message);
    const hasFailed = [stats.failures, stats.dark].some(
      (hosts) => isRecord(hosts) && Object.values(hosts).some(Boolean),
    );
    if (!hasFailed && exit === 0) return { counts };
    return { counts, failure: messages.join("\n") || (this.#hasError ? output : `${ending}.`) };
  }

  #requeue(event: JobEvent): void {
    const { period } = event.event_data.res ?? {};
    if (typeof period !== "string") return;
    const delay = parseGoDuration(period);
    this.earlyResult ??= {
      counts: { ...this.#counts, completion: readCompletionTime(event) },
      ...(delay === undefined
        ? { failure: `requeue_after: ${describeBadDuration(period)}` }
        : { requeueAfter: Math.max(0, delay) }),
    };
  }

  #recordOutput(text: string): void {
    for (const line of text.split("\n").filter((one) => one.trim() !== "")) {
      if (!this.#hasError && /^\[?ERROR\b/.test(line)) [this.#lines, this.#hasError] = [[], true];
      this.#lines = [...this.#lines, line].slice(...(this.#hasError ? [0, KEPT_LINES] : [-3]));
    }
  }
}

function readCompletionTime({ created }: JobEvent): string {
  return formatCompletionTime(created ?? new Date().toISOString());
}

/** Formats a UTC time as operator-sdk does: with no zone, and no trailing zeros in the fraction. */
export function formatCompletionTime(time: string): string {
  return time.replace(/(Z|\+00:00)$/, "").replace(/\.0*$|(\.\d*[1-9])0*$/, "$1");
}
