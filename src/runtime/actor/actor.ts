import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import type { OutlineTree } from "../../core/outline/tree.ts";
import { buildUsableContext } from "../../core/status/projection.ts";
import { isFinished } from "../../core/step/advance.ts";
import { type ResourceView, statusOf } from "../../core/step/observe.ts";
import { listNewTransitions, type Step } from "../../core/step/step.ts";
import { findCheckpointWriter, type ManagedFields } from "../../kube/apply/managed-fields.ts";
import { findControllerRef } from "../../kube/apply/ownership.ts";
import { readMailbox } from "../../resource/mailbox.ts";
import type { KubeObject } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import type { ControllerContext } from "../controller-context.ts";
import { type DependentChange, SelfWriteFilter } from "../dependents/self-write-filter.ts";
import { ActorTelemetry } from "../observability/actor-telemetry.ts";
import type { ActiveState } from "../observability/metrics.ts";
import { redactLines } from "../observability/redacting-logger.ts";
import type { Priority } from "../priority-work-queue.ts";
import { ActorCheckpoint } from "../status/actor-checkpoint.ts";
import { type TaskOwner, TaskRunner } from "../tasks/task-runner.ts";
import type { ActorTracing } from "../tracing/tracing.ts";
import { ActorWriter } from "./actor-writer.ts";
import { runEffect } from "./effects.ts";
import { hasOurFinalizer } from "./finalizer.ts";
import { LastValidSpec } from "./last-valid-spec.ts";
import { type PendingStep, takeStep } from "./pending-step.ts";
import { needsRecheck } from "./recheck.ts";
import { findNextDeadline, ReconcileScheduler } from "./reconcile-scheduler.ts";
import { describeNotServed, findSuccessor, isNarrowed } from "./selection.ts";
import { UncaughtFailure, withUncaughtHandler } from "./uncaught-errors.ts";
import { WriteConflicts } from "./write-conflicts.ts";

/**
 * Runs one object's machine. Whatever wakes it, it makes the same reconcile:
 *
 * 1. Read the object, and adopt its checkpoint if someone else wrote that.
 * 2. Add or remove the finalizer.
 * 3. Take a step, which is a pure function of the checkpoint, the object and what the tasks have reported.
 * 4. Write status.
 * 5. Commit the step: run its effects, start and abort tasks, and set the next deadline.
 *
 * A step has no effect until it is committed, so a reconcile whose write fails can simply be made again.
 */
export class Actor implements TaskOwner {
  readonly selfWrites: SelfWriteFilter;
  readonly secrets: Redactor = new Redactor();
  readonly conflicts: WriteConflicts;
  readonly uncaught: UncaughtFailure = new UncaughtFailure(this);
  readonly checkpoint: ActorCheckpoint<PendingStep>;
  readonly tasks: TaskRunner;
  readonly telemetry: ActorTelemetry;
  readonly tracing: ActorTracing | undefined;
  /** The priority of whatever last woke the actor. Its tasks queue with the same. */
  priority: Priority = "recheck";
  /** The object has just been created, and so has no children yet. */
  isNew: boolean = false;
  /** The cached object may be stale, as after a failed write, so the next reconcile reads it from the API server. */
  needsFreshRead: boolean = false;

  readonly #context: ControllerContext;
  readonly #writer: ActorWriter;
  readonly #scheduler: ReconcileScheduler;
  readonly #lastValidSpec: LastValidSpec = new LastValidSpec();
  #object: KubeObject;
  /** Set while the object does not match the controller. `status` is the status in which the actor said so. */
  #unserved: { status?: Record<string, unknown> } | undefined;
  /** The fingerprint of the resource at the last commit. */
  #lastFingerprint: string | undefined;
  /** How many changes of dependents no committed step has seen. */
  #dependentChanges: number = 0;
  #isReconciling: boolean = false;
  #isStopped: boolean = false;

  /** `predecessor` resolves when the tasks of the previous object of this name have settled. */
  constructor(context: ControllerContext, object: KubeObject, predecessor: Promise<void> | undefined) {
    this.#context = context;
    this.#object = object;
    this.selfWrites = new SelfWriteFilter(this, context.stopped);
    this.#scheduler = new ReconcileScheduler(context, this);
    this.telemetry = new ActorTelemetry(context);
    this.tracing = context.tracing?.traceActor(context.controller, this, context.environment.wallTime);
    this.conflicts = new WriteConflicts(context, this);
    this.checkpoint = new ActorCheckpoint(context, this.selfWrites);
    this.#writer = new ActorWriter(context, this);
    this.tasks = new TaskRunner(context, this);
    if (predecessor) this.tasks.blockUntil(predecessor);
  }

  /** Whether shutdown should wait: a task is running, or its result is on its way to status. */
  get isWorking(): boolean {
    return this.#isReconciling || this.tasks.isWorking || (this.tasks.reports.length > 0 && this.#scheduler.isActive);
  }

  get hasWaitingSenders(): boolean {
    return readMailbox(this.#object).some(({ outcome }) => outcome === undefined);
  }

  object(): KubeObject {
    return this.#object;
  }

  view(object: KubeObject = this.#object): ResourceView {
    return this.#lastValidSpec.observe(this.checkpoint.store.controller, object);
  }

  /** The cache has another version of the object, which may come from this actor's own write. */
  update(object: KubeObject, priority: Priority): void {
    this.#object = object;
    this.#lastValidSpec.refresh(object);
    // The reconcile under way looks for a newer version when it ends.
    if (this.#isReconciling) return;
    this.priority = priority;
    this.#scheduler.request(priority);
  }

  wake(priority: Priority = "change"): void {
    this.#scheduler.request(priority);
  }

  dependentChanged({ change, raisesEvent }: DependentChange): void {
    // The garbage collector may have removed the child because its owner is gone, which the owner's watch has yet to
    // report. Putting the child back would then go on as fast as the collector removes it.
    const isOurChild = findControllerRef(change.object)?.uid === this.#object.metadata.uid;
    if (!change.current && isOurChild) this.needsFreshRead = true;
    if (raisesEvent) this.#dependentChanges++;
    this.tasks.dependentChanged(change.object);
    this.priority = "change";
    this.wake();
  }

  recheckDependents(): void {
    this.#dependentChanges++;
    this.wake();
  }

  caughtUp(): Promise<void> {
    return this.#scheduler.caughtUp();
  }

  /** Resolves once the actor's tasks have settled. */
  stop(reason: string): Promise<void> {
    this.#isStopped = true;
    this.#scheduler.stop();
    this.conflicts.stop();
    // Unless the process is stopping, the object is gone, and nobody will carry on from its checkpoint.
    this.tracing?.stop(this.#context.stopping.aborted ? this.checkpoint.store.read(this.#object) : undefined);
    return this.tasks.close(reason);
  }

  logger(bindings: object = {}): Logger {
    const fields = { ...this.tracing?.logFields, ...bindings };
    return redactLines(this.telemetry.createLogger(this.#object, [this.checkpoint.current], fields), this.secrets);
  }

  get isServed(): boolean {
    return this.#unserved === undefined;
  }

  /** The machine's context, with the cached object and its dependents. */
  readContext(): object | undefined {
    const view = this.view();
    const checkpoint = this.checkpoint.current;
    return buildUsableContext({ view, observed: this.tasks.observe(view.resource), checkpoint });
  }

  listActiveStates(outline: OutlineTree): ActiveState[] {
    return this.telemetry.listActiveStates(this.#object, this.checkpoint.progress, outline);
  }

  /** Only the scheduler calls this. If it throws, the scheduler calls it again. */
  reconcile(): Promise<void> {
    return this.tracing ? this.tracing.traceReconcile(() => this.#reconcile()) : this.#reconcile();
  }

  async #reconcile(): Promise<void> {
    if (this.#context.stopping.aborted && this.tasks.reports.length === 0) return;
    // The end of that backoff wakes the actor.
    if (this.conflicts.backingOffFrom && this.conflicts.backingOffFrom !== "child") return;
    const relisted = this.#context.client.whenRelisted();
    if (relisted) await relisted;
    const before = this.#object;
    this.#isReconciling = true;
    try {
      const object = await this.#read();
      const after = object && (await this.#advance(object));
      // Only now can a version that arrived meanwhile be told from the one that this reconcile wrote.
      const isOvertaken =
        this.#object !== before && this.#object.metadata.resourceVersion !== after?.metadata.resourceVersion;
      if (isOvertaken || this.#writer.writesDespiteEdits) {
        this.priority = "change";
        this.wake();
      }
      this.#writer.reconcileSucceeded();
      this.checkpoint.shareWith(this.#object);
    } catch (error) {
      this.needsFreshRead = true;
      this.#writer.reconcileFailed(error);
      throw error;
    } finally {
      this.#isReconciling = false;
    }
  }

  /** Returns the object to work on, once its checkpoint is the actor's own. Undefined if it is gone, or no longer ours. */
  async #read(): Promise<KubeObject | undefined> {
    let object: KubeObject | undefined = this.#object;
    let fresh: KubeObject | undefined;
    // The actor gives up its own checkpoint only on the server's word, since the cached object might be an old one.
    if (this.needsFreshRead || (this.checkpoint.progress && !this.#recognise(object))) {
      fresh = await this.#readFromServer();
      object = fresh && this.#context.primaries.keep(fresh);
      if (!object || this.#isStopped) return undefined;
      this.needsFreshRead = false;
    }
    if (!this.checkpoint.progress || !this.#recognise(object)) this.#adopt(object, fresh?.metadata.managedFields);
    return object;
  }

  /** Unlike the cached object, the result has all its managed fields. */
  async #readFromServer(): Promise<KubeObject | undefined> {
    const { controller, client, stopped } = this.#context;
    const { metadata } = this.#object;
    const fresh = await client.refresh(controller.resource, metadata, stopped);
    return fresh?.metadata.uid === metadata.uid ? fresh : undefined;
  }

  /** Returns whether this actor wrote the stored checkpoint. If it comes from an unanswered write, that step is committed. */
  #recognise(object: KubeObject): boolean {
    const author = this.checkpoint.identify(object);
    if (typeof author === "object") this.#commit(author.stored);
    return author !== "foreign";
  }

  /** Carries on from the stored checkpoint: at start-up, or after someone else has replaced or removed it. */
  #adopt(object: KubeObject, managedFields: ManagedFields | undefined): void {
    const { deleting, matches, resource } = this.view(object);
    const isFirst = this.checkpoint.progress === undefined;
    const log = !isFirst && matches ? this.logger() : undefined;
    const isContested = !isFirst && matches && this.conflicts.checkpointReplaced(findCheckpointWriter(managedFields));
    this.tasks.endAll("Someone else has replaced the checkpoint.");
    const isStored = this.checkpoint.adopt(object, deleting);
    this.tracing?.adopt(this.checkpoint.store.read(object));
    log?.info(isStored ? "Adopting a checkpoint that someone else wrote." : "The checkpoint is gone: starting afresh.");
    this.isNew = isFirst && this.priority === "change" && !statusOf(object).conditions && !isStored;
    this.#writer.forgetStatus();
    this.telemetry.forgetStates();
    this.#lastFingerprint = this.checkpoint.current?.observed;
    // If each of two processes checked the dependents after adopting, they would replace each other's checkpoint for ever.
    this.#resume(!isContested, resource, isFirst ? this.checkpoint.store.read(object) : undefined);
  }

  /** While no actor was looking, the checkpoint's tasks may have begun and its dependents may have changed. */
  #resume(mayRecheck: boolean, resource: KubeObject, foundAtStart?: unknown): void {
    const { current } = this.checkpoint;
    this.tasks.markResumed(current);
    if (current && mayRecheck && needsRecheck(this.#context, resource, current, foundAtStart)) this.#dependentChanges++;
  }

  /** Sets the finalizer, takes a step, writes it and commits it. Returns the object as that leaves it. */
  async #advance(found: KubeObject): Promise<KubeObject> {
    const { controller, preflight } = this.#context;
    const { chart, options } = controller;
    const view = this.view(found);
    if (!view.matches && !options.cleanUpUnmatched) {
      const unserved = await this.#stopServing(found, view);
      if (unserved) return unserved;
    }
    if (this.#unserved) this.#resume(true, view.resource);
    this.#unserved = undefined;
    const { unreadable } = this.checkpoint;
    if (unreadable) return this.#writer.writeStall(found, view, unreadable);

    // With no finalizer of ours there is no clean-up to do, and a task would only put back what is being deleted.
    if (view.deleting && !(chart.handlesDeletion && hasOurFinalizer(controller, found))) {
      this.tasks.endAll("The resource is being deleted.");
      return this.#removeFinalizer(found, view);
    }
    if (!preflight.admit(this, found)) return found;
    const maySetFinalizer = !view.deleting && !view.paused && !view.invalid;
    const object = maySetFinalizer ? await this.#writer.setFinalizer(found, chart.handlesDeletion) : found;
    if (object !== found) {
      // Another controller may have served the object before. It keeps its finalizer until it sees a checkpoint of ours.
      this.#writer.mustWriteStep ||= this.checkpoint.progress?.stored !== undefined && isNarrowed(controller);
      // The answer to that write may have a newer spec than `view` has.
      if (this.#writer.writesDespiteEdits) return object;
    }

    this.uncaught.resourceSeen(view.fingerprint);
    const pending = takeStep(this.#context, this, view, this.#dependentChanges);
    const written = pending.step.result === "deferred" ? object : await this.#writer.writeStep(object, pending);
    this.#commit(pending);
    const { checkpoint } = pending.step.progress;
    // No task starts before this reconcile has ended, so a state that is entered again finds its old child deleted.
    if (controller.deletesChildrenOnExit && checkpoint && pending.step.result !== "deferred" && !view.paused) {
      await this.tasks.deleteExitedChildren(this.#context.stopped);
    }
    const isCleanedUp = view.deleting && checkpoint && isFinished(chart, checkpoint);
    return isCleanedUp ? this.#removeFinalizer(written, view) : written;
  }

  /**
   * Stops the machine of an object that no longer matches the controller, with no clean-up, and says so in status.
   * Returns undefined instead if the object is being deleted and its clean-up is still this controller's job.
   */
  async #stopServing(found: KubeObject, view: ResourceView): Promise<KubeObject | undefined> {
    const { controller } = this.#context;
    const fresh = await this.#readFromServer();
    // The newer version wakes the actor.
    if (fresh?.metadata.resourceVersion !== found.metadata.resourceVersion) return found;
    const successor = findSuccessor(controller, fresh, this.#unserved?.status?.machine);
    if (view.deleting && !successor) return undefined;

    this.tasks.endAll("The resource no longer matches the controller.");
    this.#scheduler.requestAt(undefined);
    const { status: lastWritten } = (this.#unserved ??= {});
    if (successor) return successor.sharesFinalizer ? found : this.#removeFinalizer(found, view);
    // Whoever has changed the status since then may be serving the object, so the actor does not write over it.
    if (lastWritten && !isDeepStrictEqual(lastWritten, statusOf(found))) return found;
    const written = await this.#writer.writeStall(found, view, describeNotServed(controller));
    this.#unserved.status = statusOf(written);
    return written;
  }

  #commit({ step, view, reports, dependentChanges, untakenRead, trace }: PendingStep): void {
    if (this.#isStopped) return;
    const { checkpoint } = step.progress;
    const before = this.checkpoint.progress;
    const { controller } = this.checkpoint.store;
    this.#context.onStep?.({ controller, object: this.#object, step, transitions: listNewTransitions(step, before) });
    this.telemetry.measureStates(step, before);
    this.checkpoint.commit(step.progress);
    trace?.commit();
    this.#dependentChanges -= dependentChanges;
    this.tasks.useUp(reports, step.kept, untakenRead);
    this.#runEffects(step, before?.checkpoint);

    const suspended = step.stall !== undefined || view.paused || this.#context.stopping.aborted;
    const isEdited = view.fingerprint !== this.#lastFingerprint;
    const changed = isEdited ? "resource" : dependentChanges > 0 ? "dependent" : undefined;
    this.#lastFingerprint = view.fingerprint;
    if (isEdited || view.deleting) this.conflicts.resourceChanged();
    this.tasks.sync({ suspended, changed });
    this.#scheduler.requestAt(suspended ? undefined : findNextDeadline(checkpoint));
    if (this.tasks.dropOutdated(step.kept) || step.more) this.wake();
  }

  #runEffects({ effects, progress, result }: Step, before: Checkpoint | undefined): void {
    const logger = (): Logger =>
      this.telemetry.createLogger(this.#object, [progress.checkpoint, before], this.tracing?.logFields);
    const source = { object: this.#object, logger, secrets: this.secrets };
    for (const effect of effects) {
      withUncaughtHandler(
        (error) => this.uncaught.report(error),
        () => runEffect(this.#context, effect, source, result !== "changed"),
      );
    }
  }

  /** The finalizer stays while aborted tasks are still running. The actor is woken again when they have settled. */
  async #removeFinalizer(object: KubeObject, view: ResourceView): Promise<KubeObject> {
    return view.paused || this.tasks.isBlocked ? object : this.#writer.setFinalizer(object, false);
  }
}
