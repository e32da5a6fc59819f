import type { Logger } from "pino";
import type { Subscription } from "rxjs";
import { failsOnResume, type Task } from "../../core/chart/chart.ts";
import type { TaskRecord } from "../../core/checkpoint/checkpoint.ts";
import { type MachinePath, qualify, type RecordedRun } from "../../core/checkpoint/machine-tree.ts";
import type { TaskOutcome, TaskReport } from "../../core/step/task-reports.ts";
import { findRetryAfter } from "../../kube/errors.ts";
import { after, backoff } from "../../kube/time.ts";
import { Interrupted, messageOf, Superseded, TerminalError } from "../../resource/errors.ts";
import type { Kube } from "../../resource/kube.ts";
import { type KubeObject, keyOf, type ObjectName, sameKind } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { TaskArgs, Work } from "../../resource/task.ts";
import type { ControllerContext } from "../controller-context.ts";
import type { Priority } from "../priority-work-queue.ts";
import type { ActorTracing, AttemptSpan } from "../tracing/tracing.ts";
import { ConcurrencySlot } from "./concurrency-slot.ts";
import { withGetters } from "./task-args.ts";
import { type AttemptOutcome, TaskAttempt } from "./task-attempt.ts";

export type TaskRunContext = Pick<
  ControllerContext,
  "controller" | "environment" | "taskQueue" | "metrics" | "replaceWork"
>;

/** What a run needs of its actor. */
export interface TaskRunHost {
  readonly secrets: Redactor;
  readonly tracing: ActorTracing | undefined;
  /** Resolves to whether an attempt may begin now. If not, the actor calls `proceed` again when one may. */
  mayStart(run: TaskRun): Promise<boolean>;
  /** Keeps later tasks from starting until an aborted attempt has settled. Resolves then, or when the wait is given up. */
  awaitAborted(settled: Promise<unknown>, task: Task): Promise<void>;
  /** Returns false if too many reports are waiting already. */
  report(report: TaskReport): boolean;
  wake(): void;
  /** Returns the latest resource for the author's code, and notes whether that has an edit which the machine has not taken. */
  readResource(): KubeObject;
  object(): KubeObject;
  hasHeldChange(run: TaskRun): boolean;
  /** Throws what the author's `input` throws. */
  resolveInput(run: TaskRun): unknown;
  createKube(run: TaskRun, signal: AbortSignal, slot: ConcurrencySlot, traceparent?: string): Kube;
  /** Code that an attempt left running has thrown after that attempt was over. */
  reportUncaught(error: unknown, task: Task): void;
  logger(bindings: object): Logger;
}

/** What has changed. The change may have removed the cause of a failure, so a failed task is retried sooner. */
export type ChangeSource = "resource" | "dependent";

const DEFAULT_TIMEOUT = 600_000;
/** How long a callback or observable must run to count as recovered, as a multiple of the first retry delay. */
const RECOVERED_AFTER = 20;
/**
 * The longest that a failed task waits once a dependent has changed, as a multiple of the first retry delay.
 * With no wait at all, a dependent that keeps changing would defeat the backoff.
 */
const WAIT_AFTER_DEPENDENT_CHANGE = 10;

const ENDS_ATTEMPT: ReadonlySet<AttemptOutcome["type"]> = new Set(["done", "failed", "again", "waiting"]);

type RunPhase =
  /** It may start as soon as its actor allows. */
  | { is: "ready" }
  | { is: "queued"; priority: Priority }
  | { is: "running"; attempt: TaskAttempt; since: number; timer: Subscription | undefined; slot: ConcurrencySlot }
  /** The machine has yet to take its outcome, and may then end the run. With neither `delay` nor `child`, it has failed. */
  | { is: "reported"; delay?: number; child?: ObjectName }
  /** It has applied a child that is not ready. It holds no timer and no slot, and runs again when that child changes. */
  | { is: "waiting"; child: ObjectName }
  | { is: "polling"; timer: Subscription }
  /** After a terminal failure it has no timer. */
  | { is: "failed"; timer?: Subscription }
  | { is: "over" };

/** One task during one visit of its state, with all its attempts. This is where a failed task is retried. */
export class TaskRun {
  readonly task: Task;
  /** The machine whose task it is. */
  readonly path: MachinePath;
  readonly runId: string;
  readonly #context: TaskRunContext;
  readonly #host: TaskRunHost;
  readonly #resumed: boolean;
  #phase: RunPhase;
  /** The span of the latest attempt, if tracing is on. */
  #span: AttemptSpan | undefined;
  #failures: number;
  #failedAt: number = -Infinity;
  /** The milliseconds that the API server asked us to wait with the last failure. */
  #retryAfter: number = 0;
  /** What has changed since the last attempt began. */
  #changed: ChangeSource | undefined;
  /** For `Resource.child`: the keys of the objects of its kind that have changed since then. */
  #changedChildren: Set<string> | undefined;

  constructor(context: TaskRunContext, host: TaskRunHost, { path, task, record }: RecordedRun, resumed: boolean) {
    this.#context = context;
    this.#host = host;
    this.task = task;
    this.path = path;
    this.runId = record.runId;
    this.#resumed = resumed;
    this.#phase = { is: record.terminal ? "failed" : "ready" };
    this.#failures = record.error === undefined ? 0 : 1;
  }

  /** Whether shutdown should wait for it. Callbacks and observables never end by themselves, so they do not count. */
  get isWorking(): boolean {
    return this.#phase.is === "running" && this.task.work.type === "promise";
  }

  get isOver(): boolean {
    return this.#phase.is === "over";
  }

  /** Whether the resource or a dependent has changed since the last attempt began, so that another might end differently. */
  get isOutdated(): boolean {
    return this.#changed !== undefined;
  }

  /**
   * Is called after each committed step that leaves the run in the checkpoint.
   * While `suspended`, nothing starts, callbacks and observables are stopped, and promises may finish.
   */
  proceed(
    record: TaskRecord,
    step: { suspended: boolean; reportsTaken: boolean; changed: ChangeSource | undefined; priority: Priority },
  ): void {
    const phase = this.#phase;
    const hasChildChanged = this.#changedChildren !== undefined;
    const changed = failsOnResume(this.task)
      ? undefined
      : (step.changed ?? (hasChildChanged ? "dependent" : undefined));
    if (changed && this.#changed !== "resource") this.#changed = changed;

    if (phase.is === "reported" && step.reportsTaken) {
      const { delay, child } = phase;
      if (child) this.#enter({ is: "waiting", child });
      else if (delay === undefined) this.#enter(this.#planRetry(record));
      else this.#enter({ is: "polling", timer: this.#becomeReadyIn(delay) });
    }
    if (this.#phase.is === "waiting") {
      const isOutdated = this.#changed === "resource" || this.#changedChildren?.has(keyOf(this.#phase.child));
      if (isOutdated) this.#enter({ is: "ready" });
    }
    if (phase.is === "failed" && changed) this.#enter(this.#planRetry(record));
    if (phase.is === "running" && step.suspended && !this.isWorking) {
      this.#enter({ is: "ready" }, "The resource is paused or stalled.");
    }
    // A task that was queued for a re-check is queued again, with a higher priority, when a real change arrives.
    const hasNewPriority = phase.is === "queued" && phase.priority !== step.priority;
    if (!step.suspended && (hasNewPriority || this.#phase.is === "ready")) this.#enqueue(step.priority);
  }

  /** Unlike `dependents.changed`, this is told of every change, whatever the `when` of `owns` says. */
  dependentChanged(object: KubeObject): void {
    const { work } = this.task;
    if (work.type !== "promise" || !work.child || !sameKind(work.child.kind, object)) return;
    (this.#changedChildren ??= new Set()).add(keyOf(object.metadata));
  }

  end(reason: string): void {
    this.#enter({ is: "over" }, reason);
  }

  #enter(next: RunPhase, abortReason?: unknown): void {
    const last = this.#phase;
    this.#phase = next;
    if ("timer" in last) last.timer?.unsubscribe();
    if (last.is !== "running") return;
    this.#span?.end({ type: "aborted" });
    // An aborted attempt counts against the controller's concurrency for as long as it keeps running.
    const isStillRunning = last.attempt.abort(abortReason);
    if (isStillRunning) void this.#host.awaitAborted(last.attempt.settled, this.task).then(() => last.slot.release());
    else last.slot.release();
  }

  /** Returns the phase that follows a failure. A change of the resource ends the backoff, and one of a dependent shortens it. */
  #planRetry({ terminal }: TaskRecord): RunPhase {
    const { clock, timing, random } = this.#context.environment;
    if (terminal && !this.#changed) return { is: "failed" };
    const limits = { resource: 0, dependent: timing.taskRetry[0] * WAIT_AFTER_DEPENDENT_CHANGE };
    const longest = this.#changed ? limits[this.#changed] : Infinity;
    const delay = Math.max(this.#retryAfter, Math.min(longest, backoff(this.#failures, timing.taskRetry, random)));
    const left = this.#failedAt + delay - clock.now();
    return left > 0 ? { is: "failed", timer: this.#becomeReadyIn(left) } : { is: "ready" };
  }

  #becomeReadyIn(delay: number): Subscription {
    return after(this.#context.environment.clock, delay, () => {
      this.#phase = { is: "ready" };
      this.#host.wake();
    });
  }

  #enqueue(priority: Priority): void {
    const queued: RunPhase = { is: "queued", priority };
    this.#phase = queued;
    const job = async (): Promise<void> => {
      const mayStart = this.#phase === queued && (await this.#host.mayStart(this));
      if (this.#phase !== queued) return;
      const { taskQueue } = this.#context;
      const queue = this.task.work.type === "promise" ? taskQueue : undefined;
      if (mayStart) await new Promise<void>((free) => this.#start(new ConcurrencySlot(queue, free)));
      else this.#phase = { is: "ready" };
    };
    // Callbacks and observables run for as long as their state lasts, so they do not count against `concurrency`.
    if (this.task.work.type === "promise") this.#context.taskQueue.push(priority, job);
    else void job();
  }

  #start(slot: ConcurrencySlot): void {
    this.#changed = undefined;
    this.#changedChildren = undefined;
    const span = (this.#span = this.#host.tracing?.startAttempt(this, this.#resumed));
    const prepared = this.#prepareInput();
    if ("type" in prepared) {
      this.#handleOutcome(prepared);
      return slot.release();
    }
    const { controller, replaceWork, environment } = this.#context;
    const work = replaceWork?.(controller, this.task, this.#host.object()) ?? this.task.work;
    const begin = (): TaskAttempt =>
      new TaskAttempt(
        work,
        (signal) => this.#createArgs(signal, slot, span),
        prepared.input,
        (outcome) => this.#handleOutcome(outcome),
        (error) => {
          const isCurrent = this.#phase.is === "running" && this.#phase.attempt === attempt;
          if (isCurrent) this.#handleOutcome({ type: "failed", error });
          else this.#host.reportUncaught(error, this.task);
        },
      );
    const attempt = span ? span.run(begin) : begin();
    this.#phase = { is: "running", attempt, since: environment.clock.now(), timer: this.#startTimer(work, slot), slot };
  }

  /** Returns the input of an attempt, or the failure that takes the place of the attempt. */
  #prepareInput(): { input: unknown } | TaskOutcome {
    const { name, work } = this.task;
    if (failsOnResume(this.task) && this.#resumed) {
      const error = new Interrupted(`The task ${name} was interrupted, and may have done part of its work.`);
      return { type: "failed", error };
    }
    if (work.type === "promise" && work.options.spec === "taken" && this.#host.hasHeldChange(this)) {
      return { type: "failed", error: new Superseded(`The resource changed before the task ${name} could start.`) };
    }
    try {
      return { input: this.#host.resolveInput(this) };
    } catch (cause) {
      const error = new TerminalError(`The input of ${name} failed: ${messageOf(cause)}`);
      return { type: "failed", inChart: true, error };
    }
  }

  /** Starts a promise's timeout, or the timer after which a callback or observable that had failed counts as recovered. */
  #startTimer(work: Work, slot: ConcurrencySlot): Subscription | undefined {
    const { name } = this.task;
    const { clock, timing } = this.#context.environment;
    if (work.type !== "promise") {
      const recovered = (): void => this.#handleOutcome({ type: "alive" });
      return this.#failures > 0 ? after(clock, timing.taskRetry[0] * RECOVERED_AFTER, recovered) : undefined;
    }
    const { timeout = DEFAULT_TIMEOUT } = work.options;
    const timedOut = (): void => {
      const cause = slot.waitingFor ? ` It was waiting for ${slot.waitingFor}.` : "";
      const message = `The task ${name} did not finish within ${timeout / 1000} s.${cause}`;
      this.#handleOutcome({ type: "failed", error: new DOMException(message, "TimeoutError") });
    };
    return timeout === Infinity ? undefined : after(clock, timeout, timedOut);
  }

  #handleOutcome(given: AttemptOutcome): void {
    const outcome = given.type === "failed" ? { ...given, error: this.#host.secrets.redact(given.error) } : given;
    const { task, runId, path } = this;
    const { environment, metrics, controller } = this.#context;
    const now = environment.clock.now();
    if (this.#phase.is === "running" && this.isWorking) {
      const labels = { controller: controller.name, task: task.id, outcome: outcome.type };
      metrics?.taskSeconds.observe(labels, (now - this.#phase.since) / 1000);
    }
    if (ENDS_ATTEMPT.has(outcome.type)) this.#span?.end(outcome);
    if (outcome.type === "failed") {
      this.#failures++;
      this.#failedAt = now;
      this.#retryAfter = findRetryAfter(outcome.error);
      metrics?.taskFailures.inc({ controller: controller.name, task: task.id });
      const name = qualify(path, task.name);
      const log = this.#host.logger({ task: name, runId, ...this.#span?.logFields });
      log.warn(`The task ${name} failed: ${messageOf(outcome.error)}`);
      if (outcome.error instanceof Error) log.debug(outcome.error.stack);
      this.#enter({ is: "reported" }, outcome.error ?? "The task failed.");
    }
    if (outcome.type === "done") this.#enter({ is: "over" }, "The task has finished.");
    if (outcome.type === "again") this.#enter({ is: "reported", delay: outcome.delay }, "The task has finished.");
    if (outcome.type === "waiting") this.#enter({ is: "reported", child: outcome.child }, "The task has finished.");
    const reported = toTaskOutcome(outcome);
    if (reported.type === "alive") this.#failures = 0;

    if (!this.#host.report({ ...reported, task, runId, path })) {
      const error = new Error("It sends events faster than the machine can take them.");
      this.#handleOutcome({ type: "failed", error });
    }
  }

  #createArgs(signal: AbortSignal, slot: ConcurrencySlot, span: AttemptSpan | undefined): TaskArgs<KubeObject> {
    const host = this.#host;
    const { task, runId, path } = this;
    let log: Logger | undefined;
    return withGetters(
      {
        kube: host.createKube(this, signal, slot, span?.traceparent),
        signal,
        secrets: host.secrets,
        runId,
        resumed: this.#resumed,
      },
      () => host.readResource(),
      () => (log ??= host.logger({ task: qualify(path, task.name), runId, ...span?.logFields })),
    );
  }
}

/** To the machine, a task that polls or waits for a child is simply still running. */
function toTaskOutcome(outcome: AttemptOutcome): TaskOutcome {
  if (outcome.type === "waiting") return { type: "alive", waiting: outcome.message };
  return outcome.type === "again" ? { type: "alive" } : outcome;
}
