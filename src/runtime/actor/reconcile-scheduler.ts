import type { Logger } from "pino";
import type { Subscription } from "rxjs";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import { flattenRecords } from "../../core/checkpoint/machine-tree.ts";
import { ApiError, explainError, findRetryAfter, hasStatus, NoAnswer } from "../../kube/errors.ts";
import { after, atTime, backoff } from "../../kube/time.ts";
import type { ControllerContext } from "../controller-context.ts";
import { UNREACHABLE } from "../observability/dedup-logger.ts";
import { isMoreUrgent, type Priority } from "../priority-work-queue.ts";
import { isCheckpointPruned } from "../status/status-request.ts";

type SchedulerContext = Pick<
  ControllerContext,
  "controller" | "environment" | "reconcileQueue" | "metrics" | "dedupLog"
>;

interface Reconciler {
  /** Whether other resources are waiting for it to decide their messages. */
  readonly hasWaitingSenders?: boolean;
  reconcile(): Promise<void>;
  logger(): Logger;
}

/** How many times in a row a reconcile is repeated at once, if it failed only because its copy of the object was stale. */
const IMMEDIATE_RETRIES = 3;
/** The first and the longest wait after further conflicts, while senders wait. Their own writes are the likely cause. */
const BUSY_MAILBOX_DELAYS = [5, 500] as const;

/**
 * Decides when one actor reconciles: on request, at its next deadline, and again after a failure.
 * An actor's reconciles never overlap, and any number of requests during one lead to a single further one.
 *
 * This is where a failed status write is retried. The write makes its reconcile throw, and `#retry` repeats the whole
 * reconcile, which starts by reading the object from the API server.
 */
export class ReconcileScheduler {
  readonly #context: SchedulerContext;
  readonly #actor: Reconciler;
  /** The priority of the reconcile that has been requested and has not begun. */
  #requested: Priority | undefined;
  #isReconciling: boolean = false;
  #failures: number = 0;
  #isBackingOff: boolean = false;
  /** For the next deadline, or for the end of the backoff. */
  #timer: Subscription | undefined;
  #endListeners: (() => void)[] | undefined;
  #isStopped: boolean = false;

  constructor(context: SchedulerContext, actor: Reconciler) {
    this.#context = context;
    this.#actor = actor;
  }

  /** Whether a reconcile is under way, or will follow without anything else happening. */
  get isActive(): boolean {
    return this.#isReconciling || this.#isBackingOff || this.#requested !== undefined;
  }

  /** Asks for a reconcile. During a backoff, it waits for the end of that. */
  request(priority: Priority): void {
    if (this.#isStopped || (this.#requested && !isMoreUrgent(priority, this.#requested))) return;
    this.#requested = priority;
    // An earlier, less urgent request stays in the queue, and finds nothing left to do when its turn comes.
    if (!this.#isReconciling && !this.#isBackingOff) this.#enqueue();
  }

  /** Asks for a reconcile at a time on the wall clock. This replaces the previous deadline. */
  requestAt(deadline: number | undefined): void {
    const { clock, wallTime } = this.#context.environment;
    this.#timer?.unsubscribe();
    this.#timer =
      deadline === undefined || this.#isStopped
        ? undefined
        : atTime(clock, wallTime, deadline, () => this.request("change"));
  }

  /** Resolves once every request so far has had its reconcile. It does not wait for later requests, so it cannot starve. */
  async caughtUp(): Promise<void> {
    if (this.#isReconciling) await this.#reconcileEnded();
    if (this.#isStopped || this.#isBackingOff || !(this.#requested ?? this.#isReconciling)) return;
    if (this.#requested) this.request("change");
    await this.#reconcileEnded();
  }

  stop(): void {
    this.#isStopped = true;
    this.#requested = undefined;
    this.#isBackingOff = false;
    this.requestAt(undefined);
    this.#notifyEnd();
  }

  async #reconcile(): Promise<void> {
    if (!this.#requested || this.#isReconciling || this.#isBackingOff) return;
    const priority = this.#requested;
    this.#requested = undefined;
    this.#isReconciling = true;
    const { metrics, controller, environment } = this.#context;
    const began = environment.clock.now();
    try {
      await this.#actor.reconcile();
      this.#failures = 0;
    } catch (error) {
      if (!this.#isStopped) this.#retry(error, priority);
    }
    metrics?.reconcileEnded(controller.name, (environment.clock.now() - began) / 1000, this.#isBackingOff);
    this.#isReconciling = false;
    this.#notifyEnd();
    if (!this.#isBackingOff) this.#enqueue();
  }

  /** Requests the failed reconcile again, after a backoff. The first few retries need none if the object was only stale. */
  #retry(error: unknown, priority: Priority): void {
    const { controller, environment, dedupLog } = this.#context;
    this.#requested ??= priority;
    const isConflict = hasStatus(error, 409);
    const wasStale = isConflict || hasStatus(error, 404) || isCheckpointPruned(error);
    if (++this.#failures <= IMMEDIATE_RETRIES && wasStale) return;
    if (!isConflict) {
      const message = `Cannot update a ${controller.resource.kind}: ${explainError(error)}`;
      dedupLog.error(chooseLogTopic(controller.name, error), message, this.#actor.logger());
    }
    this.#isBackingOff = true;
    this.#timer?.unsubscribe();
    // A conflict means that the object is busy, not that the server is in trouble, so its delay stays short.
    const failures = isConflict ? Math.min(this.#failures, IMMEDIATE_RETRIES) : this.#failures;
    const delay =
      isConflict && this.#actor.hasWaitingSenders
        ? backoff(this.#failures - IMMEDIATE_RETRIES, BUSY_MAILBOX_DELAYS, environment.random)
        : findRetryAfter(error) + backoff(failures, environment.timing.retry, environment.random);
    this.#timer = after(environment.clock, delay, () => {
      this.#isBackingOff = false;
      this.#enqueue();
    });
  }

  #enqueue(): void {
    if (this.#requested) this.#context.reconcileQueue.push(this.#requested, () => this.#reconcile());
  }

  #reconcileEnded(): Promise<void> {
    return new Promise((resolve) => (this.#endListeners ??= []).push(resolve));
  }

  #notifyEnd(): void {
    for (const listener of this.#endListeners ?? []) listener();
    this.#endListeners = undefined;
  }
}

/** Returns the earliest deadline among a checkpoint's timers that have yet to fire. */
export function findNextDeadline(checkpoint: Checkpoint | undefined): number | undefined {
  const deadlines = Object.values(flattenRecords(checkpoint, "timers")).flatMap(({ at, fired }) =>
    fired ? [] : Date.parse(at),
  );
  return deadlines.length === 0 ? undefined : Math.min(...deadlines);
}

/** Failures with the same topic are logged once, however many objects run into them. */
function chooseLogTopic(controller: string, error: unknown): string {
  if (error instanceof NoAnswer) return UNREACHABLE;
  return `${controller} ${error instanceof ApiError ? error.status : "reconcile"}`;
}
