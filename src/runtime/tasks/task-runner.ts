import type { Logger } from "pino";
import type { Task } from "../../core/chart/chart.ts";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import {
  findMachine,
  flattenRecords,
  listRuns,
  qualify,
  type RecordedRun,
} from "../../core/checkpoint/machine-tree.ts";
import { isChangeHeld } from "../../core/step/region-takers.ts";
import { RUN_ANNOTATION } from "../../resource/child-resource.ts";
import { findPermitOptions } from "../../core/step/permits.ts";
import { ActorPermits } from "../permits/actor-permits.ts";
import type { ConcurrencySlot } from "./concurrency-slot.ts";
import { resolveTaskInput } from "../../core/step/advance.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import type { TaskReport } from "../../core/step/task-reports.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { after } from "../../kube/time.ts";
import type { Kube } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Observed } from "../../resource/resource.ts";
import type { UncaughtFailure } from "../actor/uncaught-errors.ts";
import type { WriteConflicts } from "../actor/write-conflicts.ts";
import type { ControllerContext } from "../controller-context.ts";
import type { SelfWriteFilter } from "../dependents/self-write-filter.ts";
import type { Priority } from "../priority-work-queue.ts";
import type { ActorTracing } from "../tracing/tracing.ts";
import { createKube, type KubeCaller, type TaskKubeContext } from "./task-kube.ts";
import { type ChangeSource, TaskRun, type TaskRunContext, type TaskRunHost } from "./task-run.ts";
import { TaskWatches, type WatchCall } from "./task-watches.ts";

type TaskRunnerContext = TaskRunContext &
  TaskKubeContext &
  Pick<ControllerContext, "dependents" | "crossNamespace" | "lease" | "stopping" | "permits">;

/** What the tasks need of their actor. */
export interface TaskOwner {
  readonly checkpoint: { readonly current: Checkpoint | undefined };
  readonly selfWrites: SelfWriteFilter;
  readonly secrets: Redactor;
  readonly conflicts: WriteConflicts;
  readonly uncaught: UncaughtFailure;
  readonly tracing: ActorTracing | undefined;
  readonly priority: Priority;
  readonly isNew: boolean;
  /** While this is set the checkpoint may be out of date, so no task starts. */
  readonly needsFreshRead: boolean;
  /** The latest version of the object. */
  object(): KubeObject;
  /** What that version means to the controller, with the last valid spec in place of an invalid one. */
  view(): ResourceView;
  /** Resolves once the actor has dealt with all that had happened when this was called. */
  caughtUp(): Promise<void>;
  wake(priority: Priority): void;
  /** Raises `dependents.changed`, because a change may have gone unseen. */
  recheckDependents(): void;
  logger(bindings: object): Logger;
}

/**
 * A task has read an edit that the machine has not taken. `taken` is the fingerprint that the machine had last taken then.
 * If the edit is undone, the fingerprint returns to that value. The next step keeps `resource.changed` held all the same,
 * because the task may have acted on the edit.
 */
export interface UntakenRead {
  taken: string | undefined;
}

/** The most events of callbacks and observables that may wait for one machine. */
const REPORT_LIMIT = 10_000;

/** Starts and aborts one actor's tasks until they match its checkpoint, and keeps their reports for the next step. */
export class TaskRunner implements TaskRunHost {
  /** In the order of their arrival. A report stays until a step that has taken it is committed. */
  reports: TaskReport[] = [];
  /** Like a report, this stays until a step that has seen it is committed. */
  untakenRead: UntakenRead | undefined;
  readonly #context: TaskRunnerContext;
  readonly #owner: TaskOwner;
  #runs: TaskRun[] = [];
  /** The runs that were found in a stored checkpoint, and that another process may therefore have begun. */
  #resumedRunIds: readonly string[] = [];
  /** The object is paused or stalled, or the process is stopping. */
  #isSuspended: boolean = true;
  /** Resolves when all that was given to `blockUntil` has resolved. */
  #blocked: Promise<unknown> | undefined;
  #watches: TaskWatches | undefined;
  /** Absent if the controller has no permits. */
  readonly permits: ActorPermits | undefined;

  constructor(context: TaskRunnerContext, owner: TaskOwner) {
    this.#context = context;
    this.#owner = owner;
    const { permits, controller } = context;
    this.permits =
      permits && controller.permits.length > 0 ? new ActorPermits(permits, controller, () => this.wake()) : undefined;
  }

  get secrets(): Redactor {
    return this.#owner.secrets;
  }

  get tracing(): ActorTracing | undefined {
    return this.#owner.tracing;
  }

  get isWorking(): boolean {
    return this.#runs.some((run) => run.isWorking);
  }

  /** Whether no task may start, as while an aborted attempt is still running. */
  get isBlocked(): boolean {
    return this.#blocked !== undefined;
  }

  /** Builds the part of the machine's context that is never stored: `resource`, `dependents` and `now`. */
  observe(resource: KubeObject): Observed<KubeObject> {
    const { secrets } = this;
    if (isSecret(resource)) secrets.addSecret(resource);
    const watchedByTasks = (): Iterable<CacheReader> => this.#watches?.caches ?? [];
    const dependents = this.#context.dependents.createView(resource.metadata, watchedByTasks, secrets);
    return { resource, dependents, now: this.#context.environment.wallTime() };
  }

  markResumed(checkpoint: Checkpoint | undefined): void {
    const records = Object.values(flattenRecords(checkpoint, "tasks"));
    this.#resumedRunIds = records.flatMap(({ runId, unstarted }) => (unstarted ? [] : runId));
  }

  /** After a commit, this aborts the runs that the checkpoint no longer has, and starts its new ones. */
  sync(step: { suspended: boolean; changed: ChangeSource | undefined }): void {
    const checkpoint = this.#owner.checkpoint.current;
    if (!checkpoint) return;
    const recordedRuns = listRuns(this.#context.controller.chart, checkpoint);
    const awaited = recordedRuns.filter(({ task, record }) => !record.done && !findPermitOptions(task));
    const reporting = new Set(this.reports.map(({ runId }) => runId));
    // A deferred write that changes nothing keeps an observable's runId, even if it has ended and its state was entered again.
    const previous = new Map(
      this.#runs.filter((run) => !run.isOver || reporting.has(run.runId)).map((run) => [run.runId, run]),
    );
    const current = awaited.map((recorded) => {
      const { task, record } = recorded;
      const found = previous.get(record.runId);
      if (found?.task === task && previous.delete(record.runId)) return { run: found, record };
      return { run: new TaskRun(this.#context, this, recorded, this.#resumedRunIds.includes(record.runId)), record };
    });
    this.#runs = current.map(({ run }) => run);
    for (const run of previous.values()) run.end("The machine has left the task's state.");
    if (this.reports.length > 0) {
      const running = new Set(this.#runs.map(({ runId }) => runId));
      this.reports = this.reports.filter(({ runId }) => running.has(runId));
    }

    if (this.permits) this.#syncPermits(recordedRuns.filter(({ task }) => findPermitOptions(task)));
    this.#isSuspended = step.suspended;
    if (awaited.length === 0 && !this.isBlocked) this.secrets.forgetOldest();
    for (const { run, record } of current) {
      run.proceed(record, { ...step, reportsTaken: !reporting.has(run.runId), priority: this.#owner.priority });
    }
  }

  dependentChanged(object: KubeObject): void {
    for (const run of this.#runs) run.dependentChanged(object);
  }

  /** Deletes each child with `onExit: "delete"` whose run the checkpoint no longer has. */
  async deleteExitedChildren(signal: AbortSignal): Promise<void> {
    const { metadata } = this.#owner.object();
    const records = Object.values(flattenRecords(this.#owner.checkpoint.current, "tasks"));
    const runIds = new Set(records.map(({ runId }) => runId));
    const exited = this.#context.dependents.listChildren(metadata).filter((child) => {
      const runId = child.metadata.annotations?.[RUN_ANNOTATION];
      return runId !== undefined && !runIds.has(runId) && !child.metadata.deletionTimestamp;
    });
    if (exited.length === 0) return;
    const kube = createKube(this.#context, this.#describeCaller(signal));
    for (const child of exited) await kube.delete(child, child.metadata.name, child.metadata.namespace);
  }

  /** Drops what a committed step has used: the reports that it was offered and did not keep, and the read that it saw. */
  useUp(offered: readonly TaskReport[], kept: readonly TaskReport[], untakenRead: UntakenRead | undefined): void {
    const taken = new Set(offered);
    for (const report of kept) taken.delete(report);
    this.reports = this.reports.filter((report) => !taken.has(report));
    if (this.untakenRead === untakenRead) this.untakenRead = undefined;
  }

  /**
   * Drops the results that stall the machine, if the resource or a dependent has changed since their tasks began.
   * Those tasks then run again, as they would after a restart. Returns whether there were any.
   */
  dropOutdated(stalling: readonly TaskReport[]): boolean {
    const outdated = stalling.filter(({ runId }) => this.#runs.some((run) => run.runId === runId && run.isOutdated));
    const isOutdated = ({ runId }: { runId: string }): boolean => outdated.some((report) => report.runId === runId);
    if (outdated.length === 0) return false;
    for (const run of this.#runs.filter(isOutdated)) run.end("The resource or a dependent has changed.");
    this.reports = this.reports.filter((report) => !isOutdated(report));
    return true;
  }

  /** Aborts every run, and forgets what they reported. */
  endAll(reason: string): void {
    for (const run of this.#runs.splice(0)) run.end(reason);
    this.reports = [];
    this.#syncPermits([]);
  }

  /** Aborts every run and closes the tasks' watches. Resolves once the aborted attempts have settled. */
  async close(reason: string): Promise<void> {
    this.endAll(reason);
    this.#watches?.closeAll();
    while (this.#blocked) await this.#blocked;
  }

  /** Keeps every task from starting until `over` resolves, and then wakes the actor. */
  blockUntil(over: Promise<void>): void {
    const blocked: Promise<unknown> = Promise.all([this.#blocked, over]).then(() => {
      if (this.#blocked !== blocked) return;
      this.#blocked = undefined;
      this.wake();
    });
    this.#blocked = blocked;
  }

  async mayStart(run: TaskRun): Promise<boolean> {
    // Whatever happened during the write, or while the task was queued, is offered to the state before its task starts.
    await this.#owner.caughtUp();
    const { lease, stopping } = this.#context;
    if (lease?.isOver() || stopping.aborted || this.#owner.conflicts.backingOffFrom) return false;
    const checkpoint = this.#owner.checkpoint.current;
    if (checkpoint && this.permits?.allows(run, checkpoint) === false) return false;
    return !this.#isSuspended && !this.#owner.needsFreshRead && !this.isBlocked;
  }

  awaitAborted(settled: Promise<unknown>, task: Task): Promise<void> {
    const { clock, timing } = this.#context.environment;
    const over = new Promise<void>((resolve) => {
      const limit = after(clock, timing.settle, () => {
        this.logger({ task: task.name }).warn(
          `The task ${task.name} is still running ${timing.settle / 1000} s after it was aborted, and is no longer waited for. Make it honour its signal.`,
        );
        resolve();
      });
      void settled.finally(() => {
        limit.unsubscribe();
        resolve();
      });
    });
    this.blockUntil(over);
    return over;
  }

  report(report: TaskReport): boolean {
    if ((report.type === "event" || report.type === "snapshot") && this.reports.length >= REPORT_LIMIT) return false;
    if (report.type === "done") this.#owner.uncaught.taskSucceeded(report.task);
    this.reports.push(report);
    this.wake();
    return true;
  }

  wake(): void {
    this.#owner.wake("result");
  }

  readResource(): KubeObject {
    const { resource, fingerprint } = this.#owner.view();
    const taken = this.#owner.checkpoint.current?.observed;
    // Only a custom fingerprint can return to an earlier value. A generation never does.
    const mayBeUndone = this.#context.controller.options.fingerprint !== undefined;
    if (mayBeUndone && fingerprint !== taken && this.#runs.length > 0) this.untakenRead = { taken };
    if (isSecret(resource)) this.secrets.addSecret(resource);
    return resource;
  }

  object(): KubeObject {
    return this.#owner.object();
  }

  hasHeldChange({ path, task }: TaskRun): boolean {
    const checkpoint = this.#owner.checkpoint.current;
    const node = path.length === 0 ? task.node : undefined;
    return (
      !checkpoint || isChangeHeld(this.#context.controller.chart, checkpoint, this.#owner.view().fingerprint, node)
    );
  }

  resolveInput({ path, task }: TaskRun): unknown {
    const machine = findMachine(this.#owner.checkpoint.current, path);
    if (typeof task.input !== "function" || !machine) return task.input;
    return resolveTaskInput(task, machine, this.observe(this.readResource()));
  }

  createKube({ path, task, runId }: TaskRun, signal: AbortSignal, slot: ConcurrencySlot, traceparent?: string): Kube {
    const caller = this.#describeCaller(signal);
    caller.traceparent = traceparent;
    caller.run = {
      runId,
      task,
      slot,
      watch: (call) => this.#watch({ ...call, task: qualify(path, task.name), attempt: signal }),
    };
    return createKube(this.#context, caller);
  }

  logger(bindings: object): Logger {
    return this.#owner.logger(bindings);
  }

  reportUncaught(error: unknown, task: Task): void {
    this.#owner.uncaught.report(error, task);
  }

  /** A permit is given up only when the tasks that were aborted have settled, since they may still be at work. */
  #syncPermits(runs: readonly RecordedRun[]): void {
    const leave = this.permits?.sync(this.#owner.object(), runs);
    if (leave && this.#blocked) void this.#blocked.then(leave);
    else leave?.();
  }

  #describeCaller(signal: AbortSignal): KubeCaller {
    const { controller, dependents, crossNamespace } = this.#context;
    const resource = this.#owner.object();
    return {
      ...this.#owner.selfWrites.createWriter(signal),
      controller: controller.name,
      kind: controller.resource,
      resource,
      metadata: resource.metadata,
      secrets: this.secrets,
      isNew: this.#owner.isNew,
      findCache: (kind) => dependents.findOwnedCache(kind),
      rewrites: this.#owner.conflicts,
      ensureCascadeMarker: () => crossNamespace.ensureMarker(this.#owner.object().metadata, signal),
      run: undefined,
    };
  }

  #watch(call: WatchCall): Promise<void> {
    this.#watches ??= new TaskWatches(this.#context.client, {
      changed: (change) => this.#owner.selfWrites.receive({ change, raisesEvent: true }),
      recovered: () => this.#owner.recheckDependents(),
    });
    return this.#watches.add(call);
  }
}
