import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { isFinished } from "../../core/step/advance.ts";
import { failsOnResume, type Task } from "../../core/chart/chart.ts";
import { statusOf, type ResourceView } from "../../core/step/observe.ts";
import type { OutlineTree } from "../../core/outline/tree.ts";
import { restoreCheckpoint, type Progress } from "../../core/checkpoint/progress.ts";
import type { TaskReport } from "../../core/step/task-reports.ts";
import type { Stall } from "../../core/step/stall.ts";
import { type Step, step, listNewTransitions } from "../../core/step/step.ts";
import { explainError, hasStatus, isRefusal } from "../../kube/errors.ts";
import { findCheckpointWriter, type ManagedFields } from "../../kube/apply/managed-fields.ts";
import { findControllerRef } from "../../kube/apply/ownership.ts";
import type { Writer } from "../../kube/cache/caching-client.ts";
import type { KubeObject } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { ActorTelemetry } from "../observability/actor-telemetry.ts";
import { runEffect } from "./effects.ts";
import { hasOurFinalizer, setFinalizer } from "./finalizer.ts";
import { SelfWriteFilter, type DependentChange } from "../dependents/self-write-filter.ts";
import { type Entry, StatusWriter } from "../status/status-writer.ts";
import type { ActiveState } from "../observability/metrics.ts";
import { ReconcileScheduler } from "./reconcile-scheduler.ts";
import { redactLines } from "../observability/redacting-logger.ts";
import { isCheckpointPruned } from "../status/crd-preflight.ts";
import { TaskRunner, type RunsOwner } from "../tasks/task-runner.ts";
import { describeNotServed, findSuccessor, isNarrowed } from "./selection.ts";
import type { ControllerContext } from "../context.ts";
import type { Priority } from "../priority-work-queue.ts";
import { UncaughtFailure, withUncaughtHandler } from "./uncaught-errors.ts";
import { LastValidSpec } from "./last-valid-spec.ts";
import { WriteConflicts } from "./write-conflicts.ts";

/** After so many conflicts in a row, a write no longer depends on the spec and the metadata being as they were read. */
const STALE_WRITES = 2;

/** A step with what it was made from, so that committing it uses up exactly that. */
interface Plan {
  step: Step;
  view: ResourceView;
  reports: readonly TaskReport[];
  dependentChanges: number;
  outrun: TaskRunner["outrun"];
}

/**
 * One object's machine at work. Whatever wakes it, it makes the same pass: look at the object, take a step, store it,
 * commit it. Nothing changes in memory before the commit, so a pass that fails is simply made again.
 */
export class Actor implements RunsOwner {
  readonly inbox: SelfWriteFilter = new SelfWriteFilter((news) => this.#dependentChanged(news));
  readonly secrets: Redactor = new Redactor();
  readonly conflicts: WriteConflicts;
  readonly uncaught: UncaughtFailure = new UncaughtFailure(this);
  lane: Priority = "recheck";
  isNew: boolean = false;
  /** The cache may be behind what the last request did, or what the garbage collector knows, so the next pass asks the server. */
  isUnsure: boolean = false;

  readonly #stage: ControllerContext;
  readonly #writer: Writer;
  readonly #pacer: ReconcileScheduler;
  readonly #ledger: StatusWriter<Plan>;
  readonly #runs: TaskRunner;
  readonly #bulletin: ActorTelemetry;
  readonly #lastValid: LastValidSpec;
  #object: KubeObject;
  /** Set while the object does not match the controller, with the status that said so. */
  #unserved: { status?: Record<string, unknown> } | undefined;
  #staleWrites: number = 0;
  #mustWrite: boolean = false;
  #passing: boolean = false;
  /** Absent until a checkpoint, or the lack of one, has been adopted. */
  #progress: Progress | undefined;
  #unreadable: Stall | undefined;
  #inherited: readonly string[] = [];
  #fingerprint: string | undefined;
  #dependentChanges: number = 0;
  #stopped: boolean = false;

  /** `predecessor` resolves when the tasks of the last actor under this name have settled. */
  constructor(stage: ControllerContext, object: KubeObject, predecessor: Promise<void> | undefined) {
    this.#stage = stage;
    this.#object = object;
    this.#writer = this.inbox.writer(stage.stopped);
    this.#pacer = new ReconcileScheduler(stage, { pass: () => this.#pass(), logger: () => this.logger() });
    this.#bulletin = new ActorTelemetry(stage);
    this.#lastValid = new LastValidSpec(stage.controller);
    this.conflicts = new WriteConflicts(stage, this);
    this.#ledger = new StatusWriter(stage, this.#writer, this.conflicts);
    this.#runs = new TaskRunner(stage, this);
    if (predecessor) this.#runs.waitFor(predecessor);
  }

  /** Whether shutdown should wait: a task is running, or its result is on its way to status. */
  get isWorking(): boolean {
    return this.#passing || this.#runs.isWorking || (this.#runs.reports.length > 0 && this.#pacer.isActive);
  }

  object(): KubeObject {
    return this.#object;
  }

  view(object: KubeObject = this.#object): ResourceView {
    return this.#lastValid.view(object);
  }

  /** The cache has another version of the object, which may be the echo of this actor's own write. */
  update(object: KubeObject, lane: Priority): void {
    this.#object = object;
    this.#lastValid.refresh(object);
    if (this.#passing) return;
    this.lane = lane;
    this.#pacer.request(lane);
  }

  wake(lane: Priority = "change"): void {
    this.#pacer.request(lane);
  }

  suspectDependents(): void {
    this.#dependentChanges++;
    this.wake();
  }

  /** Keeps its tasks from starting until `over` resolves. */
  waitFor(over: Promise<void>): void {
    this.#runs.waitFor(over);
  }

  caughtUp(): Promise<void> {
    return this.#pacer.caughtUp();
  }

  /** Resolves once its tasks have settled. */
  stop(reason: string): Promise<void> {
    this.#stopped = true;
    this.#pacer.stop();
    this.conflicts.stop();
    return this.#runs.close(reason);
  }

  logger(bindings: object = {}): Logger {
    return redactLines(this.#bulletin.logger(this.#object, [this.#progress?.checkpoint], bindings), this.secrets);
  }

  whereabouts(tree: OutlineTree): ActiveState[] {
    return this.#bulletin.whereabouts(this.#object, this.#progress, tree);
  }

  #dependentChanged({ change, raises }: DependentChange): void {
    // The garbage collector may have taken the child because the object is gone, of which its own watch has yet to
    // tell. Putting the child back would then go on as fast as the collector removes it.
    if (!change.current && findControllerRef(change.object)?.uid === this.#object.metadata.uid) this.isUnsure = true;
    if (raises) this.#dependentChanges++;
    this.lane = "change";
    this.wake();
  }

  async #pass(): Promise<void> {
    if (this.#stage.stopping.aborted && this.#runs.reports.length === 0) return;
    // The end of that wait wakes the actor.
    if (this.conflicts.waitingFor && this.conflicts.waitingFor !== "child") return;
    const relisted = this.#stage.client.whenRelisted();
    if (relisted) await relisted;
    const before = this.#object;
    this.#passing = true;
    try {
      const object = await this.#read();
      const left = object && (await this.#advance(object));
      // Only now can a version that arrived meanwhile be told from the echo of this pass's own write.
      const isOvertaken =
        this.#object !== before && this.#object.metadata.resourceVersion !== left?.metadata.resourceVersion;
      if (isOvertaken || this.#writesDespiteEdits) {
        this.lane = "change";
        this.wake();
      }
      this.#staleWrites = 0;
    } catch (error) {
      this.isUnsure = true;
      if (hasStatus(error, 409)) this.#staleWrites++;
      else this.#announceFailure(error);
      throw error;
    } finally {
      this.#passing = false;
    }
  }

  /** An object that is edited faster than a request takes would otherwise never have its status written. */
  get #writesDespiteEdits(): boolean {
    return this.#staleWrites >= STALE_WRITES;
  }

  #announceFailure(error: unknown): void {
    const isWebhookDown = hasStatus(error, 500) && error.message.includes("webhook");
    if (!(isRefusal(error) || hasStatus(error, 403) || isWebhookDown) || isCheckpointPruned(error)) return;
    this.#bulletin.announceRefusedUpdate(this.#object, this.secrets.redact(explainError(error)));
  }

  /** The object to work on, with its checkpoint recognised or adopted. Undefined if it is no longer ours. */
  async #read(): Promise<KubeObject | undefined> {
    let object: KubeObject | undefined = this.#object;
    let whole: KubeObject | undefined;
    // Only the server's word can make the actor give up its own checkpoint: the cache's copy might be an old one.
    if (this.isUnsure || (this.#progress && !this.#recognise(object))) {
      whole = await this.#refresh();
      object = whole && this.#stage.primaries.keep(whole);
      if (!object || this.#stopped) return undefined;
      this.isUnsure = false;
    }
    if (!this.#progress || !this.#recognise(object)) this.#adopt(object, whole?.metadata.managedFields);
    return object;
  }

  /** The object as the server has it now, with all its managed fields. */
  async #refresh(): Promise<KubeObject | undefined> {
    const { controller, client: store, stopped } = this.#stage;
    const { metadata } = this.#object;
    const whole = await store.refresh(controller.resource, metadata, stopped);
    return whole?.metadata.uid === metadata.uid ? whole : undefined;
  }

  /** Commits a step whose write turns out to have been stored. Returns whether the checkpoint is this actor's own. */
  #recognise(object: KubeObject): boolean {
    const whose = this.#ledger.recognise(object);
    if (typeof whose === "object") this.#commit(whose.stored);
    return whose !== "foreign";
  }

  #adopt(object: KubeObject, managedFields: ManagedFields | undefined): void {
    const { controller, environment } = this.#stage;
    const stored = this.#ledger.adopt(object);
    const { deleting, matches } = this.view(object);
    const isReplaced = this.#progress !== undefined && matches;
    if (isReplaced) {
      this.logger().info(
        stored ? "Adopting a checkpoint that someone else wrote." : "The checkpoint is gone: starting afresh.",
      );
    }
    const isContested = isReplaced && this.conflicts.checkpointReplaced(findCheckpointWriter(managedFields));
    this.isNew = !this.#progress && this.lane === "change" && !statusOf(object).conditions && !stored;
    this.#runs.endAll("Someone else has replaced the checkpoint.");
    this.#bulletin.forgetStates();
    this.#unreadable = undefined;
    try {
      this.#progress = restoreCheckpoint(controller, stored, { uid: object.metadata.uid, deleting }, environment.newId);
    } catch (error) {
      this.#progress = {};
      this.#unreadable = error as Stall;
    }
    this.#fingerprint = this.#progress.checkpoint?.observed;
    // A re-check by each of two processes is what would keep them replacing each other's checkpoint.
    this.#resume(!isContested);
  }

  /** Takes up a checkpoint whose tasks may have begun, and whose dependents may have changed, with no actor looking. */
  #resume(mayRecheck: boolean): void {
    const checkpoint = this.#progress?.checkpoint;
    this.#inherited = Object.values(checkpoint?.tasks ?? {}).flatMap(({ runId, unstarted }) =>
      unstarted ? [] : runId,
    );
    if (checkpoint && mayRecheck && this.#stage.controller.options.recheck !== false) this.#dependentChanges++;
  }

  /** Returns the object as this pass leaves it. */
  async #advance(found: KubeObject): Promise<KubeObject> {
    const stage = this.#stage;
    const { chart, options } = stage.controller;
    const view = this.view(found);
    if (!view.matches && !options.cleanUpUnmatched) {
      const left = await this.#letGo(found, view);
      if (left) return left;
    }
    if (this.#unserved) this.#resume(true);
    this.#unserved = undefined;
    if (this.#unreadable) return this.#record(found, view, { checkpoint: undefined, stall: this.#unreadable });

    // With no finalizer of ours there is no clean-up to do, and a task would only put back what is being deleted.
    if (view.deleting && !(chart.handlesDeletion && hasOurFinalizer(stage.controller, found))) {
      this.#runs.endAll("The resource is being deleted.");
      return this.#release(found, view);
    }
    if (!stage.preflight.admits(this, found)) return found;
    const mayGuard = !view.deleting && !view.paused && !view.invalid;
    const guarded = mayGuard ? await this.#setFinalizer(found, chart.handlesDeletion) : found;
    // Another controller may have let the object go. It keeps its own finalizer until it sees a checkpoint of ours.
    this.#mustWrite ||= guarded !== found && this.#progress?.stored !== undefined && isNarrowed(stage.controller);
    // The view may be of an earlier spec than that answer has.
    if (guarded !== found && this.#writesDespiteEdits) return guarded;

    const plan = this.#plan(view);
    const object = plan.step.result === "lap" ? guarded : await this.#store(guarded, plan);
    this.#commit(plan);
    const { checkpoint } = plan.step.progress;
    return view.deleting && checkpoint && isFinished(chart, checkpoint) ? this.#release(object, view) : object;
  }

  /** Sees to an object that no longer matches. Returns undefined if it is being deleted, and its clean-up is still ours. */
  async #letGo(found: KubeObject, view: ResourceView): Promise<KubeObject | undefined> {
    const { controller } = this.#stage;
    const whole = await this.#refresh();
    // The newer version wakes the actor.
    if (whole?.metadata.resourceVersion !== found.metadata.resourceVersion) return found;
    const successor = findSuccessor(controller, whole, this.#unserved?.status?.machine);
    if (view.deleting && !successor) return undefined;

    this.#runs.endAll("The resource no longer matches the controller.");
    this.#pacer.requestAt(undefined);
    const { status: told } = (this.#unserved ??= {});
    if (successor) return successor.sharesFinalizer ? found : this.#release(found, view);
    // Whoever has changed the status since may be serving the object, and is not contradicted.
    if (told && !isDeepStrictEqual(told, statusOf(found))) return found;
    const left = await this.#record(found, view, { checkpoint: undefined, stall: describeNotServed(controller) });
    this.#unserved.status = statusOf(left);
    return left;
  }

  #plan(view: ResourceView): Plan {
    const { controller, environment, stopping } = this.#stage;
    const reports = [...this.#runs.reports];
    const dependentChanges = this.#dependentChanges;
    const { outrun } = this.#runs;
    const observed = this.#runs.observed(view.resource);
    const seen = {
      ...view,
      observed,
      now: observed.now,
      newId: environment.newId,
      secrets: this.secrets,
      dependentsChanged: dependentChanges > 0,
      outrun: outrun?.taken,
      suspended: view.paused ? ("paused" as const) : stopping.aborted ? ("stopping" as const) : undefined,
    };
    this.uncaught.resourceSeen(view.fingerprint);
    return { step: step(controller, this.#progress ?? {}, seen, reports), view, reports, dependentChanges, outrun };
  }

  async #store(object: KubeObject, plan: Plan): Promise<KubeObject> {
    const {
      step: { progress, result, stall, clearsCommand },
      view,
    } = plan;
    const entry = {
      checkpoint: progress.checkpoint,
      stall: view.refusedEdit ?? stall ?? this.uncaught.problem,
      changed: result === "changed" || (this.#mustWrite && progress.checkpoint !== undefined),
      clearsCommand,
    };
    try {
      const written = await this.#record(object, view, entry, plan);
      this.#mustWrite = false;
      return written;
    } catch (error) {
      // A status that the server will never take must not keep an object for ever, so its clean-up goes on in memory.
      // Only a task that must not be repeated blindly needs its checkpoint too much for that.
      const { tasks } = this.#stage.controller.chart;
      const needsCheckpoint = Object.keys(progress.checkpoint?.tasks ?? {}).some((id) =>
        failsOnResume(tasks.get(id) as Task),
      );
      if (!view.deleting || !isRefusal(error) || isCheckpointPruned(error) || needsCheckpoint) throw error;
      this.#announceFailure(error);
      return this.#object;
    }
  }

  async #record(
    object: KubeObject,
    view: ResourceView,
    what: Pick<Entry, "checkpoint" | "stall"> & Partial<Entry>,
    plan?: Plan,
  ): Promise<KubeObject> {
    const entry = {
      changed: false,
      clearsCommand: false,
      ...what,
      view,
      observed: this.#runs.observed(view.resource),
      warning: this.conflicts.problem,
      secrets: this.secrets,
      despiteEdits: this.#writesDespiteEdits,
    };
    const { shown, written } = await this.#ledger.record(object, entry, plan);
    this.isNew = false;
    const how = { stall: what.stall, written: written !== undefined, logger: (): Logger => this.logger() };
    this.#bulletin.announce(this.#object, shown.summary, how);
    return written ?? object;
  }

  #commit({ step, view, reports, dependentChanges, outrun }: Plan): void {
    if (this.#stopped) return;
    const { progress, effects, kept, stall, result, more } = step;
    const { controller, onStep } = this.#stage;
    onStep?.({ controller, object: this.#object, step, transitions: listNewTransitions(step, this.#progress) });
    const before = this.#progress;
    this.#bulletin.moved(step, before);
    this.#progress = progress;
    this.#ledger.forgetUnanswered();
    this.#dependentChanges -= dependentChanges;
    this.#runs.useUp(reports, kept);
    if (this.#runs.outrun === outrun) this.#runs.outrun = undefined;
    const logger = (): Logger => this.#bulletin.logger(this.#object, [progress.checkpoint, before?.checkpoint]);
    const source = { object: this.#object, logger, secrets: this.secrets };
    for (const effect of effects) {
      withUncaughtHandler(
        (error) => this.uncaught.report(error),
        () => runEffect(this.#stage, effect, source, result !== "changed"),
      );
    }

    const suspended = stall !== undefined || view.paused || this.#stage.stopping.aborted;
    const nudge = view.fingerprint !== this.#fingerprint ? "resource" : dependentChanges > 0 ? "dependent" : undefined;
    this.#fingerprint = view.fingerprint;
    if (nudge === "resource" || view.deleting) this.conflicts.resourceChanged();
    if (progress.checkpoint) this.#runs.sync(progress.checkpoint, { suspended, nudge, inherited: this.#inherited });
    const deadlines = Object.values(progress.checkpoint?.timers ?? {}).flatMap(({ at, fired }) =>
      fired ? [] : Date.parse(at),
    );
    this.#pacer.requestAt(suspended || deadlines.length === 0 ? undefined : Math.min(...deadlines));
    if (this.#runs.dropOutdated(kept) || more) this.wake();
  }

  /** The actor is woken again when its aborted tasks have settled. */
  async #release(object: KubeObject, view: ResourceView): Promise<KubeObject> {
    return view.paused || this.#runs.isDraining ? object : this.#setFinalizer(object, false);
  }

  #setFinalizer(object: KubeObject, wanted: boolean): Promise<KubeObject> {
    return setFinalizer(this.#stage, object, wanted, this.#writer, this.#writesDespiteEdits);
  }
}
