import type { Logger } from "pino";
import { resolveTaskInput } from "../../core/step/advance.ts";
import type { Task } from "../../core/chart/chart.ts";
import type { Checkpoint, TaskRecord } from "../../core/checkpoint/checkpoint.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import type { TaskReport } from "../../core/step/task-reports.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { after } from "../../kube/time.ts";
import type { Kube } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Observed } from "../../resource/resource.ts";
import type { SelfWriteFilter } from "../dependents/self-write-filter.ts";
import { type Nudge, TaskRun, type RunHost } from "./task-run.ts";
import type { ControllerContext } from "../context.ts";
import type { Priority } from "../priority-work-queue.ts";
import { createKube } from "./task-kube.ts";
import { TaskWatches, type WatchCall } from "./task-watches.ts";
import type { UncaughtFailure } from "../actor/uncaught-errors.ts";
import type { WriteConflicts } from "../actor/write-conflicts.ts";

/** What the runs need of their actor. */
export interface RunsOwner {
  readonly inbox: SelfWriteFilter;
  readonly secrets: Redactor;
  readonly conflicts: WriteConflicts;
  readonly uncaught: UncaughtFailure;
  readonly lane: Priority;
  readonly isNew: boolean;
  /** Its checkpoint may be out of date, because a write is in doubt. */
  readonly isUnsure: boolean;
  /** The latest version of the object. */
  object(): KubeObject;
  /** What that means to the controller, with the last valid spec in place of an invalid one. */
  view(): ResourceView;
  /** Resolves once the actor has dealt with all that had happened when this was called. */
  caughtUp(): Promise<void>;
  wake(lane: Priority): void;
  /** Raises `dependents.changed`, since a change may have gone unseen. */
  suspectDependents(): void;
  logger(bindings: object): Logger;
}

/** The most events of callbacks and observables that may wait for one machine. */
const REPORT_LIMIT = 10_000;

/** Keeps an actor's running work the same as its checkpoint says, and holds what that work reports. */
export class TaskRunner implements RunHost {
  readonly stage: ControllerContext;
  /** In the order of their arrival. They stay until a step that took them is committed. */
  reports: TaskReport[] = [];
  /** Set anew whenever a task reads the resource with another fingerprint than the one `taken`, until a step uses it up. */
  outrun: { taken: string | undefined } | undefined;
  readonly #owner: RunsOwner;
  #runs: TaskRun[] = [];
  #last: { checkpoint: Checkpoint; suspended: boolean } | undefined;
  /** Resolves when every aborted attempt so far has settled. */
  #draining: Promise<unknown> | undefined;
  #watches: TaskWatches | undefined;

  constructor(stage: ControllerContext, owner: RunsOwner) {
    this.stage = stage;
    this.#owner = owner;
  }

  get secrets(): Redactor {
    return this.#owner.secrets;
  }

  get isWorking(): boolean {
    return this.#runs.some((run) => run.isWorking);
  }

  get isDraining(): boolean {
    return this.#draining !== undefined;
  }

  /** The part of the context that is never stored. */
  observed(resource: KubeObject): Observed<KubeObject> {
    const { secrets } = this;
    if (isSecret(resource)) secrets.addSecret(resource);
    const asked = (): Iterable<CacheReader> => this.#watches?.caches ?? [];
    const dependents = this.stage.dependents.createView(resource.metadata, asked, secrets);
    return { resource, dependents, now: this.stage.environment.wallTime() };
  }

  /** Stops the runs that the checkpoint no longer has, and starts its new ones. `inherited` holds those found in status. */
  sync(
    checkpoint: Checkpoint,
    step: { suspended: boolean; nudge: Nudge | undefined; inherited: readonly string[] },
  ): void {
    const awaited = Object.entries(checkpoint.tasks).filter(([, { done }]) => !done);
    const isHeard = (runId: string): boolean => !this.reports.some((report) => report.runId === runId);
    // A lap that changes nothing keeps an observable's runId, also when it has ended and its state was entered again.
    const previous = this.#runs.filter((run) => !(run.isOver && isHeard(run.runId)));
    this.#runs = awaited.map(([id, record]) => {
      const task = this.stage.controller.chart.tasks.get(id) as Task;
      const run = previous.find((other) => other.task === task && other.runId === record.runId);
      return run ?? new TaskRun(this, task, record, step.inherited.includes(record.runId));
    });
    for (const run of previous) if (!this.#runs.includes(run)) run.end("The machine has left the task's state.");
    this.reports = this.reports.filter(({ runId }) => this.#runs.some((run) => run.runId === runId));

    // A resting actor keeps none of this.
    this.#last = awaited.length > 0 ? { checkpoint, suspended: step.suspended } : undefined;
    if (awaited.length === 0 && !this.isDraining) this.secrets.forgetOldest();
    for (const run of this.#runs) {
      run.proceed(checkpoint.tasks[run.task.id] as TaskRecord, {
        ...step,
        heard: isHeard(run.runId),
        lane: this.#owner.lane,
      });
    }
  }

  /** Drops the reports that a committed step has taken: those it was offered, but for those it kept. */
  useUp(offered: readonly TaskReport[], kept: readonly TaskReport[]): void {
    const taken = new Set(offered);
    for (const report of kept) taken.delete(report);
    this.reports = this.reports.filter((report) => !taken.has(report));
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

  /** Aborts every run and forgets what they reported. */
  endAll(reason: string): void {
    for (const run of this.#runs.splice(0)) run.end(reason);
    this.reports = [];
  }

  async close(reason: string): Promise<void> {
    this.endAll(reason);
    this.#watches?.closeAll();
    await this.#drained();
  }

  async mayStart(): Promise<boolean> {
    // Whatever happened during the write, or the wait for a slot, is offered to the state before its task starts.
    await this.#owner.caughtUp();
    const { lease, stopping } = this.stage;
    if (lease?.isOver() || stopping.aborted || this.#owner.conflicts.waitingFor) return false;
    return this.#last?.suspended === false && !this.#owner.isUnsure && !this.isDraining;
  }

  outlast(settled: Promise<unknown>, task: Task): Promise<void> {
    const { clock, timing } = this.stage.environment;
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
    this.waitFor(over);
    return over;
  }

  /** Keeps every task from starting until `over` resolves, and then wakes the actor. */
  waitFor(over: Promise<void>): void {
    const draining: Promise<unknown> = Promise.all([this.#draining, over]).then(() => {
      if (this.#draining !== draining) return;
      this.#draining = undefined;
      this.wake();
    });
    this.#draining = draining;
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

  resource(): KubeObject {
    const { controller } = this.stage;
    const { resource, fingerprint } = this.#owner.view();
    const taken = this.#last?.checkpoint.observed;
    // A generation never returns to an earlier one.
    if (controller.options.fingerprint && fingerprint !== taken) this.outrun = { taken };
    if (isSecret(resource)) this.secrets.addSecret(resource);
    return resource;
  }

  object(): KubeObject {
    return this.#owner.object();
  }

  hasHeldChange(): boolean {
    return this.#last?.checkpoint.observed !== this.#owner.view().fingerprint;
  }

  inputOf(task: Task): unknown {
    const observed = typeof task.input === "function" && this.observed(this.resource());
    return observed && this.#last ? resolveTaskInput(task, this.#last.checkpoint, observed) : task.input;
  }

  kube(task: Task, signal: AbortSignal): Kube {
    const { controller, dependents, crossNamespace } = this.stage;
    const resource = this.#owner.object();
    return createKube(this.stage, {
      ...this.#owner.inbox.writer(signal),
      controller: controller.name,
      kind: controller.resource,
      resource,
      metadata: resource.metadata,
      secrets: this.secrets,
      isNew: this.#owner.isNew,
      cacheOf: (kind) => dependents.findOwnedCache(kind),
      rewrites: this.#owner.conflicts,
      ensureCascadeMarker: () => crossNamespace.ensureMarker(this.#owner.object().metadata, signal),
      watch: (call) => this.#watch({ ...call, task: task.name, attempt: signal }),
    });
  }

  logger(bindings: object): Logger {
    return this.#owner.logger(bindings);
  }

  uncaught(error: unknown, task: Task): void {
    this.#owner.uncaught.report(error, task);
  }

  #watch(call: WatchCall): Promise<void> {
    this.#watches ??= new TaskWatches(this.stage.client, {
      changed: (change) => this.#owner.inbox.receive({ change, raises: true }),
      recovered: () => this.#owner.suspectDependents(),
    });
    return this.#watches.add(call);
  }

  async #drained(): Promise<void> {
    while (this.#draining) await this.#draining;
  }
}
