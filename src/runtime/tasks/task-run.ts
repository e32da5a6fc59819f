import type { Logger } from "pino";
import type { Subscription } from "rxjs";
import { failsOnResume, type Task } from "../../core/chart/chart.ts";
import type { TaskRecord } from "../../core/checkpoint/checkpoint.ts";
import type { TaskOutcome, TaskReport } from "../../core/step/task-reports.ts";
import { findRetryAfter } from "../../kube/errors.ts";
import { after, backoff } from "../../kube/time.ts";
import { Interrupted, messageOf, Superseded, TerminalError } from "../../resource/errors.ts";
import type { Kube } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { TaskArgs } from "../../resource/task.ts";
import { TaskAttempt, type AttemptOutcome } from "./task-attempt.ts";
import type { ControllerContext } from "../context.ts";
import type { Priority } from "../priority-work-queue.ts";

/** What a run needs of its actor. */
export interface RunHost {
  readonly stage: ControllerContext;
  readonly secrets: Redactor;
  /** Resolves to whether an attempt may begin now. If not, the actor will call `proceed` again when it may. */
  mayStart(): Promise<boolean>;
  /** Keeps successors waiting until an aborted attempt has settled. Resolves then, or at the limit. */
  outlast(settled: Promise<unknown>, task: Task): Promise<void>;
  /** Returns false if too many reports are waiting already. */
  report(report: TaskReport): boolean;
  wake(): void;
  /** For the author's code to read. */
  resource(): KubeObject;
  object(): KubeObject;
  hasHeldChange(): boolean;
  /** Throws what the author's `input` throws. */
  inputOf(task: Task): unknown;
  kube(task: Task, signal: AbortSignal): Kube;
  /** Code that an attempt left behind has thrown after that attempt was over. */
  uncaught(error: unknown, task: Task): void;
  logger(bindings: object): Logger;
}

/** What has changed since a run last heard, and so may have been the cause of its failure. */
export type Nudge = "resource" | "dependent";

const DEFAULT_TIMEOUT = 600_000;
// These two are multiples of the first delay between retries.
/** How long a callback or observable must last to count as recovered. */
const PROBATION = 20;
/** The longest that a failed task waits once a dependent has changed. With no wait, a busy dependent would undo all backoff. */
const NUDGED_WAIT = 10;

type Phase =
  /** May start as soon as its actor allows. */
  | { is: "ready" }
  | { is: "queued"; lane: Priority }
  | { is: "running"; attempt: TaskAttempt; since: number; timer: Subscription | undefined; release: () => void }
  /** Waiting for the machine to take its outcome, since an `onError` may end the run. Without `delay`, it failed. */
  | { is: "reported"; delay?: number }
  | { is: "polling"; timer: Subscription }
  /** After a terminal failure it has no timer. */
  | { is: "failed"; timer?: Subscription }
  | { is: "over" };

/** One task in one visit of its state, with all its attempts. */
export class TaskRun {
  readonly task: Task;
  readonly runId: string;
  readonly #host: RunHost;
  readonly #resumed: boolean;
  #phase: Phase;
  #failures: number;
  #failedAt: number = -Infinity;
  /** The milliseconds that the API server asked for with the last failure. */
  #retryAfter: number = 0;
  /** Since the last attempt began. */
  #nudge: Nudge | undefined;

  constructor(host: RunHost, task: Task, record: TaskRecord, resumed: boolean) {
    this.#host = host;
    this.task = task;
    this.runId = record.runId;
    this.#resumed = resumed;
    this.#phase = { is: record.terminal ? "failed" : "ready" };
    this.#failures = record.error === undefined ? 0 : 1;
  }

  /** Whether shutdown should wait for it. */
  get isWorking(): boolean {
    return this.#phase.is === "running" && this.task.work.type === "promise";
  }

  get isOver(): boolean {
    return this.#phase.is === "over";
  }

  /** Whether the resource or a dependent has changed since its last attempt began, so that another might end otherwise. */
  get isOutdated(): boolean {
    return this.#nudge !== undefined;
  }

  /** Moves on after a step that left the run in the checkpoint. While `suspended`, nothing starts and only tasks go on. */
  proceed(
    record: TaskRecord,
    step: { suspended: boolean; heard: boolean; nudge: Nudge | undefined; lane: Priority },
  ): void {
    const phase = this.#phase;
    const nudge = failsOnResume(this.task) ? undefined : step.nudge;
    if (nudge && this.#nudge !== "resource") this.#nudge = nudge;

    if (phase.is === "reported" && step.heard) {
      this.#become(
        phase.delay === undefined ? this.#failed(record) : { is: "polling", timer: this.#readyIn(phase.delay) },
      );
    }
    if (phase.is === "failed" && nudge) this.#become(this.#failed(record));
    if (phase.is === "running" && step.suspended && !this.isWorking) {
      this.#become({ is: "ready" }, "The resource is paused or stalled.");
    }
    // A re-check that a real change has overtaken queues again, in the faster lane.
    const overtaken = phase.is === "queued" && phase.lane !== step.lane;
    if (!step.suspended && (overtaken || this.#phase.is === "ready")) this.#queue(step.lane);
  }

  end(reason: string): void {
    this.#become({ is: "over" }, reason);
  }

  #become(next: Phase, reason?: unknown): void {
    const last = this.#phase;
    this.#phase = next;
    if ("timer" in last) last.timer?.unsubscribe();
    if (last.is !== "running") return;
    // An aborted attempt keeps its slot for as long as it keeps running.
    if (last.attempt.stop(reason)) void this.#host.outlast(last.attempt.settled, this.task).then(last.release);
    else last.release();
  }

  #failed({ terminal }: TaskRecord): Phase {
    const { clock, timing, random } = this.#host.stage.environment;
    if (terminal && !this.#nudge) return { is: "failed" };
    const longest = { resource: 0, dependent: timing.taskRetry[0] * NUDGED_WAIT, none: Infinity }[
      this.#nudge ?? "none"
    ];
    const delay = Math.max(this.#retryAfter, Math.min(longest, backoff(this.#failures, timing.taskRetry, random)));
    const left = this.#failedAt + delay - clock.now();
    return left > 0 ? { is: "failed", timer: this.#readyIn(left) } : { is: "ready" };
  }

  #readyIn(delay: number): Subscription {
    return after(this.#host.stage.environment.clock, delay, () => {
      this.#phase = { is: "ready" };
      this.#host.wake();
    });
  }

  #queue(lane: Priority): void {
    const queued: Phase = { is: "queued", lane };
    this.#phase = queued;
    const job = async (): Promise<void> => {
      const allowed = this.#phase === queued && (await this.#host.mayStart());
      if (this.#phase !== queued) return;
      if (allowed) await new Promise<void>((release) => this.#start(release));
      else this.#phase = { is: "ready" };
    };
    if (this.task.work.type === "promise") this.#host.stage.taskQueue.push(lane, job);
    else void job();
  }

  #start(release: () => void): void {
    this.#nudge = undefined;
    const prepared = this.#prepare();
    if ("type" in prepared) {
      this.#hear(prepared);
      return release();
    }
    const { controller, replaceWork: workOf } = this.#host.stage;
    const attempt: TaskAttempt = new TaskAttempt(
      workOf?.(controller, this.task, this.#host.object()) ?? this.task.work,
      (signal) => this.#argsFor(signal),
      prepared.input,
      (outcome) => this.#hear(outcome),
      (error) => {
        if (this.#phase.is === "running" && this.#phase.attempt === attempt) this.#hear({ type: "failed", error });
        else this.#host.uncaught(error, this.task);
      },
    );
    this.#phase = {
      is: "running",
      attempt,
      since: this.#host.stage.environment.clock.now(),
      timer: this.#supervise(),
      release,
    };
  }

  /** The input of an attempt, or the failure that takes its place. */
  #prepare(): { input: unknown } | TaskOutcome {
    const { name, work } = this.task;
    if (failsOnResume(this.task) && this.#resumed) {
      return {
        type: "failed",
        error: new Interrupted(`The task ${name} was interrupted, and may have done part of its work.`),
      };
    }
    if (work.type === "promise" && work.options.spec === "taken" && this.#host.hasHeldChange()) {
      return { type: "failed", error: new Superseded(`The resource changed before the task ${name} could start.`) };
    }
    try {
      return { input: this.#host.inputOf(this.task) };
    } catch (error) {
      return {
        type: "failed",
        inChart: true,
        error: new TerminalError(`The input of ${name} failed: ${messageOf(error)}`),
      };
    }
  }

  /** The timer that ends a task that takes too long, or clears a callback or observable that has held up. */
  #supervise(): Subscription | undefined {
    const { name, work } = this.task;
    const { clock, timing } = this.#host.stage.environment;
    if (work.type !== "promise") {
      return this.#failures > 0
        ? after(clock, timing.taskRetry[0] * PROBATION, () => this.#hear({ type: "alive" }))
        : undefined;
    }
    const { timeout = DEFAULT_TIMEOUT } = work.options;
    const message = `The task ${name} did not finish within ${timeout / 1000} s.`;
    const timedOut = (): void => this.#hear({ type: "failed", error: new DOMException(message, "TimeoutError") });
    return timeout === Infinity ? undefined : after(clock, timeout, timedOut);
  }

  #hear(given: AttemptOutcome): void {
    const outcome = given.type === "failed" ? { ...given, error: this.#host.secrets.redact(given.error) } : given;
    const { task, runId } = this;
    const { environment, metrics, controller } = this.#host.stage;
    const now = environment.clock.now();
    if (this.#phase.is === "running" && this.isWorking) {
      const labels = { controller: controller.name, task: task.id, outcome: outcome.type };
      metrics?.taskSeconds.observe(labels, (now - this.#phase.since) / 1000);
    }
    if (outcome.type === "failed") {
      this.#failures++;
      this.#failedAt = now;
      this.#retryAfter = findRetryAfter(outcome.error);
      metrics?.taskFailures.inc({ controller: controller.name, task: task.id });
      const log = this.#host.logger({ task: task.name, runId });
      log.warn(`The task ${task.name} failed: ${messageOf(outcome.error)}`);
      if (outcome.error instanceof Error) log.debug(outcome.error.stack);
      this.#become({ is: "reported" }, outcome.error ?? "The task failed.");
    }
    if (outcome.type === "done") this.#become({ is: "over" }, "The task has finished.");
    if (outcome.type === "again") this.#become({ is: "reported", delay: outcome.delay }, "The task has finished.");
    if (outcome.type === "again" || outcome.type === "alive") this.#failures = 0;

    if (!this.#host.report({ ...(outcome.type === "again" ? { type: "alive" } : outcome), task, runId })) {
      this.#hear({ type: "failed", error: new Error("It sends events faster than the machine can take them.") });
    }
  }

  #argsFor(signal: AbortSignal): TaskArgs<KubeObject> {
    const host = this.#host;
    const { task, runId } = this;
    let log: Logger | undefined;
    return {
      get resource(): KubeObject {
        return host.resource();
      },
      get log(): Logger {
        log ??= host.logger({ task: task.name, runId });
        return log;
      },
      kube: host.kube(task, signal),
      signal,
      secrets: host.secrets,
      runId,
      resumed: this.#resumed,
    };
  }
}
