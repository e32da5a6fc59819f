import { explainError, findRetryAfter } from "../kube/errors.ts";
import { backoff, sleep } from "../kube/time.ts";
import type { RuntimeContext } from "./context.ts";

/**
 * Repeats `action` with backoff until it succeeds or the signal is aborted. It never rejects.
 * Failures are logged once for each `topic`, in a message that begins with `failure`.
 * This is for a controller's background work. Reconciles are retried by `ReconcileScheduler`, and tasks by `TaskRun`.
 */
export async function retryWithBackoff(
  { environment: { clock, timing, random }, dedupLog }: Pick<RuntimeContext, "environment" | "dedupLog">,
  signal: AbortSignal,
  topic: string,
  failure: string,
  action: (attempt: number) => Promise<void>,
): Promise<void> {
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      return await action(attempt);
    } catch (error) {
      if (signal.aborted) return;
      dedupLog.error(topic, `${failure}: ${explainError(error)}`);
      await sleep(clock, findRetryAfter(error) + backoff(attempt, timing.retry, random), signal).catch(() => {});
    }
  }
}
