import type { Logger } from "pino";
import type { Subscription } from "rxjs";
import { ApiError, explainError, findRetryAfter, hasStatus, NoAnswer } from "../../kube/errors.ts";
import { after, atTime, backoff } from "../../kube/time.ts";
import { UNREACHABLE } from "../observability/dedup-logger.ts";
import { isCheckpointPruned } from "../status/crd-preflight.ts";
import type { ControllerContext } from "../context.ts";
import { type Priority, isMoreUrgent } from "../priority-work-queue.ts";

interface Paced {
  pass(): Promise<void>;
  logger(): Logger;
}

/** How often in a row a pass is repeated at once, when a fresh look at the object or its CRD is all that it needs. */
const FREE_RETRIES = 3;

/**
 * Decides when an actor makes its next pass: one at a time, one more if it was woken meanwhile, at its next deadline,
 * and with backoff after a failure.
 */
export class ReconcileScheduler {
  readonly #stage: ControllerContext;
  readonly #actor: Paced;
  #queued: Priority | undefined;
  #busy: boolean = false;
  #failures: number = 0;
  #backingOff: boolean = false;
  #timer: Subscription | undefined;
  #listeners: (() => void)[] | undefined;
  #stopped: boolean = false;

  constructor(stage: ControllerContext, actor: Paced) {
    this.#stage = stage;
    this.#actor = actor;
  }

  /** Whether a pass is under way or will follow without anything else happening. */
  get isActive(): boolean {
    return this.#busy || this.#backingOff || this.#queued !== undefined;
  }

  request(lane: Priority): void {
    if (this.#stopped || (this.#queued && !isMoreUrgent(lane, this.#queued))) return;
    this.#queued = lane;
    // The turn of a request that has been overtaken finds nothing left to do.
    if (!this.#busy && !this.#backingOff) this.#stage.reconcileQueue.push(lane, () => this.#turn());
  }

  /** Replaces the deadline, on the wall clock, at which a pass is requested. */
  requestAt(deadline: number | undefined): void {
    const { clock, wallTime } = this.#stage.environment;
    this.#timer?.unsubscribe();
    this.#timer =
      deadline === undefined || this.#stopped
        ? undefined
        : atTime(clock, wallTime, deadline, () => this.request("change"));
  }

  /** Resolves once all that has woken the actor so far has been through a pass. Later wakes are not waited for, so it cannot starve. */
  async caughtUp(): Promise<void> {
    if (this.#busy) await this.#passEnded();
    if (this.#stopped || this.#backingOff || !(this.#queued ?? this.#busy)) return;
    if (this.#queued) this.request("change");
    await this.#passEnded();
  }

  stop(): void {
    this.#stopped = true;
    this.#queued = undefined;
    this.#backingOff = false;
    this.requestAt(undefined);
    this.#notify();
  }

  async #turn(): Promise<void> {
    if (!this.#queued || this.#busy || this.#backingOff) return;
    const lane = this.#queued;
    this.#queued = undefined;
    this.#busy = true;
    const { metrics, controller, environment } = this.#stage;
    const began = environment.clock.now();
    try {
      await this.#actor.pass();
      this.#failures = 0;
    } catch (error) {
      if (!this.#stopped) this.#retry(error, lane);
    }
    metrics?.reconcileEnded(controller.name, (environment.clock.now() - began) / 1000, this.#backingOff);
    this.#busy = false;
    this.#notify();
    if (!this.#backingOff) this.#requeue();
  }

  #retry(error: unknown, lane: Priority): void {
    const { controller, environment, dedupLog: notices } = this.#stage;
    this.#queued ??= lane;
    const outdated = hasStatus(error, 404, 409) || isCheckpointPruned(error);
    if (++this.#failures <= FREE_RETRIES && outdated) return;
    if (!hasStatus(error, 409)) {
      notices.error(
        topicOf(controller.name, error),
        `Cannot update a ${controller.resource.kind}: ${explainError(error)}`,
        this.#actor.logger(),
      );
    }
    this.#backingOff = true;
    this.#timer?.unsubscribe();
    // A conflict says that the object is busy, not that the server is unwell, so its delay stays short.
    const failures = hasStatus(error, 409) ? Math.min(this.#failures, FREE_RETRIES) : this.#failures;
    const delay = findRetryAfter(error) + backoff(failures, environment.timing.retry, environment.random);
    this.#timer = after(environment.clock, delay, () => {
      this.#backingOff = false;
      this.#requeue();
    });
  }

  #passEnded(): Promise<void> {
    return new Promise((resolve) => (this.#listeners ??= []).push(resolve));
  }

  #requeue(): void {
    if (this.#queued) this.#stage.reconcileQueue.push(this.#queued, () => this.#turn());
  }

  #notify(): void {
    for (const listener of this.#listeners ?? []) listener();
    this.#listeners = undefined;
  }
}

function topicOf(controller: string, error: unknown): string {
  return error instanceof NoAnswer ? UNREACHABLE : `${controller} ${error instanceof ApiError ? error.status : "pass"}`;
}
