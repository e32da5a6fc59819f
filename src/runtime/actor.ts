import type { Logger } from "pino";
import { isFinished } from "../core/advance.ts";
import { observe, statusOf, type View } from "../core/observe.ts";
import { open, type Progress } from "../core/progress.ts";
import type { Report } from "../core/report.ts";
import type { Stall } from "../core/stall.ts";
import { type Step, step, transitionsIn } from "../core/step.ts";
import { controllerOf } from "../kube/ownership.ts";
import type { Writer } from "../kube/store.ts";
import type { KubeObject } from "../resource/object.ts";
import { Bulletin } from "./bulletin.ts";
import { runEffect } from "./effects.ts";
import { isGuarded, setFinalizer } from "./finalizer.ts";
import { Inbox, type News } from "./inbox.ts";
import { type Entry, Ledger } from "./ledger.ts";
import type { Whereabouts } from "./metrics.ts";
import { Pacer } from "./pacer.ts";
import { Runs, type RunsOwner } from "./runs.ts";
import type { Stage } from "./services.ts";
import type { Lane } from "./slots.ts";

/** A step with what it was made from, so that committing it uses up exactly that. */
interface Plan {
  step: Step;
  view: View;
  reports: readonly Report[];
  dependentChanges: number;
  outrun: Runs["outrun"];
}

/**
 * One object's machine at work. Whatever wakes it, it makes the same pass: look at the object, take a step, store it,
 * commit it. Nothing changes in memory before the commit, so a pass that fails is simply made again.
 */
export class Actor implements RunsOwner {
  readonly inbox: Inbox = new Inbox((news) => this.#dependentChanged(news));
  lane: Lane = "recheck";
  isNew: boolean = false;
  /** The cache may be behind what the last request did, or what the garbage collector knows, so the next pass asks the server. */
  isUnsure: boolean = false;

  readonly #stage: Stage;
  readonly #writer: Writer;
  readonly #pacer: Pacer;
  readonly #ledger: Ledger<Plan>;
  readonly #runs: Runs;
  readonly #bulletin: Bulletin;
  #object: KubeObject;
  #passing: boolean = false;
  /** Absent until a checkpoint, or the lack of one, has been adopted. */
  #progress: Progress | undefined;
  #unreadable: Stall | undefined;
  #inherited: readonly string[] = [];
  #fingerprint: string | undefined;
  #dependentChanges: number = 0;
  #stopped: boolean = false;

  /** `predecessor` resolves when the tasks of the last actor under this name have settled. */
  constructor(stage: Stage, object: KubeObject, predecessor: Promise<void> | undefined) {
    this.#stage = stage;
    this.#object = object;
    this.#writer = this.inbox.writer(stage.stopped);
    this.#pacer = new Pacer(stage, { pass: () => this.#pass(), logger: () => this.logger() });
    this.#bulletin = new Bulletin(stage);
    this.#ledger = new Ledger(stage, this.#writer);
    this.#runs = new Runs(stage, this);
    if (predecessor) this.#runs.waitFor(predecessor);
  }

  /** Whether shutdown should wait: a task is running, or its result is on its way to status. */
  get isWorking(): boolean {
    return this.#passing || this.#runs.isWorking || (this.#runs.reports.length > 0 && this.#pacer.isActive);
  }

  object(): KubeObject {
    return this.#object;
  }

  /** The cache has another version of the object, which may be the echo of this actor's own write. */
  update(object: KubeObject, lane: Lane): void {
    this.#object = object;
    if (this.#passing) return;
    this.lane = lane;
    this.#pacer.request(lane);
  }

  wake(lane: Lane = "change"): void {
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
    return this.#runs.close(reason);
  }

  logger(bindings: object = {}): Logger {
    return this.#bulletin.logger(this.#object, [this.#progress?.checkpoint], bindings);
  }

  whereabouts(): Whereabouts[] {
    return this.#bulletin.whereabouts(this.#progress);
  }

  #dependentChanged({ change, raises }: News): void {
    // The garbage collector may have taken the child because the object is gone, of which its own watch has yet to
    // tell. Putting the child back would then go on as fast as the collector removes it.
    if (!change.current && controllerOf(change.object)?.uid === this.#object.metadata.uid) this.isUnsure = true;
    if (raises) this.#dependentChanges++;
    this.lane = "change";
    this.wake();
  }

  async #pass(): Promise<void> {
    if (this.#stage.stopping.aborted && this.#runs.reports.length === 0) return;
    const before = this.#object;
    this.#passing = true;
    try {
      const object = await this.#read();
      const left = object && (await this.#advance(object));
      // Only now can a version that arrived meanwhile be told from the echo of this pass's own write.
      if (this.#object !== before && this.#object.metadata.resourceVersion !== left?.metadata.resourceVersion) {
        this.lane = "change";
        this.wake();
      }
    } catch (error) {
      this.isUnsure = true;
      throw error;
    } finally {
      this.#passing = false;
    }
  }

  /** The object to work on, with its checkpoint recognised or adopted. Undefined if it is no longer ours. */
  async #read(): Promise<KubeObject | undefined> {
    const { controller, store, primaries, stopped } = this.#stage;
    let object: KubeObject | undefined = this.#object;
    // Only the server's word can make the actor give up its own checkpoint: the cache's copy might be an old one.
    if (this.isUnsure || (this.#progress && !this.#recognise(object))) {
      const { metadata } = object;
      const whole = await store.refresh(controller.resource, metadata, stopped);
      object = whole?.metadata.uid === metadata.uid ? primaries.keep(whole) : undefined;
      if (!object || this.#stopped) return undefined;
      this.isUnsure = false;
    }
    if (!this.#progress || !this.#recognise(object)) this.#adopt(object);
    return object;
  }

  /** Commits a step whose write turns out to have been stored. Returns whether the checkpoint is this actor's own. */
  #recognise(object: KubeObject): boolean {
    const whose = this.#ledger.recognise(object);
    if (typeof whose === "object") this.#commit(whose.stored);
    return whose !== "foreign";
  }

  #adopt(object: KubeObject): void {
    const { controller, environment } = this.#stage;
    const stored = this.#ledger.adopt(object);
    if (this.#progress) {
      this.logger().info(
        stored ? "Adopting a checkpoint that someone else wrote." : "The checkpoint is gone: starting afresh.",
      );
    }
    this.isNew = !this.#progress && this.lane === "change" && !statusOf(object).conditions && !stored;
    this.#runs.endAll("Someone else has replaced the checkpoint.");
    this.#unreadable = undefined;
    try {
      const { deleting } = observe(controller, object);
      this.#progress = open(controller, stored, { uid: object.metadata.uid, deleting }, environment.newId);
    } catch (error) {
      this.#progress = {};
      this.#unreadable = error as Stall;
    }
    const { checkpoint } = this.#progress;
    this.#inherited = Object.values(checkpoint?.tasks ?? {}).flatMap(({ runId, unstarted }) =>
      unstarted ? [] : runId,
    );
    this.#fingerprint = checkpoint?.observed;
    // Anything may have happened to the dependents since that checkpoint was made.
    if (checkpoint && controller.options.recheck !== false) this.#dependentChanges++;
  }

  /** Returns the object as this pass leaves it. */
  async #advance(found: KubeObject): Promise<KubeObject> {
    const stage = this.#stage;
    const { chart } = stage.controller;
    const view = observe(stage.controller, found);
    if (this.#unreadable) return this.#record(found, view, { checkpoint: undefined, stall: this.#unreadable });

    // With no finalizer of ours there is no clean-up to do, and a task would only put back what is being deleted.
    if (view.deleting && !(chart.handlesDeletion && isGuarded(stage.controller, found))) {
      this.#runs.endAll("The resource is being deleted.");
      return this.#release(found, view);
    }
    if (!stage.room.admits(this, found)) return found;
    const mayGuard = !view.deleting && !view.paused && !view.invalid;
    const guarded = mayGuard ? await setFinalizer(stage, found, chart.handlesDeletion, this.#writer) : found;

    const plan = this.#plan(view);
    const { progress, result, stall, clearsCommand } = plan.step;
    const entry = { checkpoint: progress.checkpoint, stall, changed: result === "changed", clearsCommand };
    const object = result === "lap" ? guarded : await this.#record(guarded, view, entry, plan);
    this.#commit(plan);
    const finished = view.deleting && progress.checkpoint && isFinished(chart, progress.checkpoint);
    return finished ? this.#release(object, view) : object;
  }

  #plan(view: View): Plan {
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
      dependentsChanged: dependentChanges > 0,
      outrun: outrun?.taken,
      suspended: view.paused ? ("paused" as const) : stopping.aborted ? ("stopping" as const) : undefined,
    };
    return { step: step(controller, this.#progress ?? {}, seen, reports), view, reports, dependentChanges, outrun };
  }

  async #record(
    object: KubeObject,
    view: View,
    what: Pick<Entry, "checkpoint"> & { stall: Stall | undefined } & Partial<Entry>,
    plan?: Plan,
  ): Promise<KubeObject> {
    const observed = this.#runs.observed(view.resource);
    const entry = { changed: false, clearsCommand: false, ...what, view, observed };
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
    onStep?.({ controller, object: this.#object, step, transitions: transitionsIn(step, this.#progress) });
    const before = this.#progress;
    this.#bulletin.moved(step, before);
    this.#progress = progress;
    this.#ledger.forgetUnanswered();
    this.#dependentChanges -= dependentChanges;
    this.#runs.useUp(reports, kept);
    if (this.#runs.outrun === outrun) this.#runs.outrun = undefined;
    const logger = (): Logger => this.#bulletin.logger(this.#object, [progress.checkpoint, before?.checkpoint]);
    for (const effect of effects) runEffect(this.#stage, effect, this.#object, logger, result !== "changed");

    const suspended = stall !== undefined || view.paused || this.#stage.stopping.aborted;
    const nudge = view.fingerprint !== this.#fingerprint ? "resource" : dependentChanges > 0 ? "dependent" : undefined;
    this.#fingerprint = view.fingerprint;
    if (progress.checkpoint) {
      this.#runs.sync(progress.checkpoint, view, { suspended, nudge, inherited: this.#inherited });
    }
    const deadlines = Object.values(progress.checkpoint?.timers ?? {}).flatMap(({ at, fired }) =>
      fired ? [] : Date.parse(at),
    );
    this.#pacer.requestAt(suspended || deadlines.length === 0 ? undefined : Math.min(...deadlines));
    if (more) this.wake();
  }

  /** The actor is woken again when its aborted tasks have settled. */
  async #release(object: KubeObject, view: View): Promise<KubeObject> {
    return view.paused || this.#runs.isDraining ? object : setFinalizer(this.#stage, object, false, this.#writer);
  }
}
