import type { Logger } from "pino";
import { filter, Subscription, switchMap, take, takeUntil } from "rxjs";
import { inputOf } from "../core/advance.ts";
import type { Task } from "../core/chart.ts";
import type { Checkpoint, TaskRecord } from "../core/checkpoint.ts";
import { observe, type View } from "../core/observe.ts";
import type { Report } from "../core/report.ts";
import type { Cached, CacheSpec } from "../kube/cache.ts";
import { syncedOrFailed } from "../kube/store.ts";
import { after } from "../kube/time.ts";
import type { Change, Kube } from "../resource/kube.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Observed } from "../resource/resource.ts";
import { selectorText } from "../resource/selector.ts";
import { follow } from "./dependents.ts";
import type { Inbox } from "./inbox.ts";
import { type Nudge, Run, type RunHost } from "./run.ts";
import type { Stage } from "./services.ts";
import type { Lane } from "./slots.ts";
import { createKube } from "./task-kube.ts";

/** What the runs need of their actor. */
export interface RunsOwner {
  readonly inbox: Inbox;
  readonly lane: Lane;
  readonly isNew: boolean;
  /** Its checkpoint may be out of date, because a write is in doubt. */
  readonly isUnsure: boolean;
  /** The latest version of the object. */
  object(): KubeObject;
  /** Resolves once the actor has dealt with all that had happened when this was called. */
  caughtUp(): Promise<void>;
  wake(lane: Lane): void;
  /** Raises `dependents.changed`, since a change may have gone unseen. */
  suspectDependents(): void;
  logger(bindings: object): Logger;
}

/** The most events of callbacks and observables that may wait for one machine. */
const REPORT_LIMIT = 10_000;

/** Keeps an actor's running work the same as its checkpoint says, and holds what that work reports. */
export class Runs implements RunHost {
  readonly stage: Stage;
  /** In the order of their arrival. They stay until a step that took them is committed. */
  reports: Report[] = [];
  /** Set anew whenever a task reads the resource with another fingerprint than the one `taken`, until a step uses it up. */
  outrun: { taken: string | undefined } | undefined;
  readonly #owner: RunsOwner;
  #runs: Run[] = [];
  #last: { checkpoint: Checkpoint; view: View; suspended: boolean } | undefined;
  /** Resolves when every aborted attempt so far has settled. */
  #draining: Promise<unknown> | undefined;
  #asked: { caches: Map<string, Cached>; lifetime: Subscription } | undefined;

  constructor(stage: Stage, owner: RunsOwner) {
    this.stage = stage;
    this.#owner = owner;
  }

  get isWorking(): boolean {
    return this.#runs.some((run) => run.isWorking);
  }

  get isDraining(): boolean {
    return this.#draining !== undefined;
  }

  /** The part of the context that is never stored. */
  observed(resource: KubeObject): Observed<KubeObject> {
    const dependents = this.stage.dependents.viewFor(resource.metadata, () => this.#asked?.caches.values() ?? []);
    return { resource, dependents, now: this.stage.environment.clock.now() };
  }

  /** Stops the runs that the checkpoint no longer has, and starts its new ones. `inherited` holds those found in status. */
  sync(
    checkpoint: Checkpoint,
    view: View,
    step: { suspended: boolean; nudge: Nudge | undefined; inherited: readonly string[] },
  ): void {
    const awaited = Object.entries(checkpoint.tasks).filter(([, { done }]) => !done);
    const isHeard = (runId: string): boolean => !this.reports.some((report) => report.runId === runId);
    // A lap that changes nothing keeps an observable's runId, also when it has ended and its state was entered again.
    const previous = this.#runs.filter((run) => !(run.isOver && isHeard(run.runId)));
    this.#runs = awaited.map(([id, record]) => {
      const task = this.stage.controller.chart.tasks.get(id) as Task;
      const run = previous.find((other) => other.task === task && other.runId === record.runId);
      return run ?? new Run(this, task, record, step.inherited.includes(record.runId));
    });
    for (const run of previous) if (!this.#runs.includes(run)) run.end("The machine has left the task's state.");
    this.reports = this.reports.filter(({ runId }) => this.#runs.some((run) => run.runId === runId));

    // A resting actor keeps none of this.
    this.#last = awaited.length > 0 ? { checkpoint, view: this.#usable(view), suspended: step.suspended } : undefined;
    for (const run of this.#runs) {
      run.proceed(checkpoint.tasks[run.task.id] as TaskRecord, {
        ...step,
        heard: isHeard(run.runId),
        lane: this.#owner.lane,
      });
    }
  }

  /** Drops the reports that a committed step has taken: those it was offered, but for those it kept. */
  useUp(offered: readonly Report[], kept: readonly Report[]): void {
    const taken = new Set(offered);
    for (const report of kept) taken.delete(report);
    this.reports = this.reports.filter((report) => !taken.has(report));
  }

  /** Aborts every run and forgets what they reported. */
  endAll(reason: string): void {
    for (const run of this.#runs.splice(0)) run.end(reason);
    this.reports = [];
  }

  async close(reason: string): Promise<void> {
    this.endAll(reason);
    this.#asked?.lifetime.unsubscribe();
    await this.#drained();
  }

  async mayStart(): Promise<boolean> {
    // Whatever happened during the write, or the wait for a slot, is offered to the state before its task starts.
    await this.#owner.caughtUp();
    const { lease, stopping } = this.stage;
    if (lease?.isOver() || stopping.aborted) return false;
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

  report(report: Report): boolean {
    if ((report.type === "event" || report.type === "snapshot") && this.reports.length >= REPORT_LIMIT) return false;
    this.reports.push(report);
    this.wake();
    return true;
  }

  wake(): void {
    this.#owner.wake("result");
  }

  resource(): KubeObject {
    const { controller } = this.stage;
    const { resource, fingerprint } = this.#usable(observe(controller, this.#owner.object()));
    const taken = this.#last?.checkpoint.observed;
    // A generation never returns to an earlier one.
    if (controller.options.fingerprint && fingerprint !== taken) this.outrun = { taken };
    return resource;
  }

  object(): KubeObject {
    return this.#owner.object();
  }

  hasHeldChange(): boolean {
    return this.#last?.checkpoint.observed !== observe(this.stage.controller, this.#owner.object()).fingerprint;
  }

  inputOf(task: Task): unknown {
    const observed = typeof task.input === "function" && this.observed(this.resource());
    return observed && this.#last ? inputOf(task, this.#last.checkpoint, observed) : task.input;
  }

  kube(signal: AbortSignal): Kube {
    const { controller, dependents } = this.stage;
    const resource = this.#owner.object();
    return createKube(this.stage, {
      ...this.#owner.inbox.writer(signal),
      controller: controller.name,
      kind: controller.resource,
      resource,
      metadata: resource.metadata,
      isNew: this.#owner.isNew,
      cacheOf: (kind) => dependents.cacheOf(kind),
      watch: (spec, wakes) => syncedOrFailed(this.#watch(spec, wakes)),
    });
  }

  logger(bindings: object): Logger {
    return this.#owner.logger(bindings);
  }

  /** A task keeps the last resource that fitted the schema. */
  #usable(view: View): View {
    return view.invalid && !view.deleting ? (this.#last?.view ?? view) : view;
  }

  #watch(spec: CacheSpec, wakes: (change: Change<KubeObject>) => boolean): Cached {
    const { kind, namespace, name, selector, metadataOnly } = spec;
    const key = JSON.stringify([kind.apiVersion, kind.kind, namespace, name, selectorText(selector), metadataOnly]);
    this.#asked ??= { caches: new Map(), lifetime: new Subscription() };
    const { caches, lifetime } = this.#asked;
    const known = caches.get(key);
    if (known) return known;
    const cache = follow(this.stage, spec, lifetime, (change) => {
      if (wakes(change)) this.#owner.inbox.receive({ change, raises: true });
    });
    caches.set(key, cache);
    // The task may carry on after a failure, and what comes and goes before the first list is never reported.
    const synced = cache.synced.pipe(filter(Boolean), take(1));
    const recovered = cache.failures.pipe(
      takeUntil(synced),
      take(1),
      switchMap(() => synced),
    );
    lifetime.add(recovered.subscribe(() => this.#owner.suspectDependents()));
    return cache;
  }

  async #drained(): Promise<void> {
    while (this.#draining) await this.#draining;
  }
}
