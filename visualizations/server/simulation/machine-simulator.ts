import { isFinished } from "../../../src/core/step/advance.ts";
import { failsOnResume } from "../../../src/core/chart/chart.ts";
import { toStored } from "../../../src/core/checkpoint/checkpoint.ts";
import { findPermitGate } from "../../../src/core/step/permits.ts";
import { flattenRecords, listRuns, qualify, type RecordedRun } from "../../../src/core/checkpoint/machine-tree.ts";
import { type CompiledController, PAUSED_ANNOTATION } from "../../../src/core/controller.ts";
import { observe, statusOf } from "../../../src/core/step/observe.ts";
import { restoreCheckpoint, type Progress } from "../../../src/core/checkpoint/progress.ts";
import { projectStatus } from "../../../src/core/status/projection.ts";
import type { TaskOutcome, TaskReport } from "../../../src/core/step/task-reports.ts";
import { applyPatch } from "../../../src/core/status/status.ts";
import { step, listNewTransitions } from "../../../src/core/step/step.ts";
import { Interrupted, Superseded, TerminalError } from "../../../src/resource/errors.ts";
import type { Dependents } from "../../../src/resource/kube.ts";
import { isRecord, type KubeObject, type UnknownObject } from "../../../src/resource/object.ts";
import { parseObject } from "../../../src/resource/resource.ts";
import { matchesSelector } from "../../../src/resource/selector.ts";
import type { EventRow } from "../../protocol/views.ts";
import type { SimulationMove } from "../../protocol/simulation.ts";
import type { TimelineEntry } from "../../protocol/object-details.ts";

const ERRORS = { TerminalError, Interrupted, Superseded };
/** The most steps that one move may cause. Simulating a day of a one-second timer would otherwise take minutes. */
const MOST_STEPS = 500;

/** Runs one object's machine in the real core, driven by a person's moves. It never runs a task or a custom action. */
export class MachineSimulator {
  object: UnknownObject;
  now: number;
  progress: Progress = {};
  dependents: KubeObject[] = [];
  readonly timeline: TimelineEntry[] = [];
  readonly events: EventRow[] = [];
  readonly #controller: CompiledController;
  #kept: readonly TaskReport[] = [];
  #ids: number = 0;
  #steps: number = 0;

  constructor(controller: CompiledController, object: UnknownObject, now: number) {
    this.#controller = controller;
    this.object = object;
    this.now = now;
    this.#reconcile();
  }

  get gone(): boolean {
    const { chart } = this.#controller;
    const { checkpoint } = this.progress;
    if (!this.object.metadata.deletionTimestamp) return false;
    return !chart.handlesDeletion || !checkpoint || isFinished(chart, checkpoint);
  }

  /** The tasks that the runtime would be running, in any machine. `id` is the name by which a move refers to one. */
  get running(): (RecordedRun & { id: string })[] {
    const runs = this.gone ? [] : listRuns(this.#controller.chart, this.progress.checkpoint);
    const { checkpoint } = this.progress;
    const isBehindPermit = checkpoint && findPermitGate(this.#controller.chart, checkpoint);
    return runs.flatMap((run) =>
      run.record.done || isBehindPermit?.(run) ? [] : { ...run, id: qualify(run.path, run.task.id) },
    );
  }

  /** Applies one move. Throws if the move is not possible in the machine's current state. */
  applyMove(move: SimulationMove): void {
    if (this.gone) throw new Error("The resource is gone");
    this.#steps = 0;
    const { metadata } = this.object;
    switch (move.do) {
      case "finish":
      case "fail":
      case "emit":
        return this.#reconcile([this.#toTaskReport(move)]);
      case "wait":
        return this.#wait(this.now + move.milliseconds);
      case "restart":
        return this.#restart();
      case "put":
      case "remove":
        this.#replaceDependent(move);
        return this.#reconcile([], true);
      case "poke":
        return this.#reconcile([], true);
      case "command":
        this.object.status = {
          ...this.object.status,
          command: { id: this.#newId(), type: move.type, data: move.data },
        };
        break;
      case "edit":
        this.object = {
          ...this.object,
          spec: move.spec,
          metadata: { ...metadata, generation: (metadata.generation ?? 0) + 1 },
        };
        break;
      case "delete":
        metadata.deletionTimestamp = new Date(this.now).toISOString();
        metadata.finalizers = [this.#controller.finalizer];
        break;
      default:
        metadata.annotations = { ...metadata.annotations, [PAUSED_ANNOTATION]: String(move.do === "pause") };
    }
    this.#reconcile();
  }

  #newId(): string {
    return String(++this.#ids);
  }

  #report({ task, path, record }: RecordedRun, outcome: TaskOutcome): TaskReport {
    return { ...outcome, task, path, runId: record.runId };
  }

  #toTaskReport(move: Extract<SimulationMove, { task: string }>): TaskReport {
    const run = this.running.find(({ id }) => id === move.task);
    if (!run) throw new Error(`The task ${move.task} is not running`);
    const { work } = run.task;
    if (run.record.permit && move.do !== "finish") throw new Error(`The permit of ${move.task} can only be granted`);
    if (move.do === "fail") {
      return this.#report(run, { type: "failed", error: new (move.as ? ERRORS[move.as] : Error)(move.message) });
    }
    if (move.do === "finish") {
      const example = work.type === "promise" && move.example !== undefined && work.options.examples?.[move.example];
      return this.#report(run, {
        type: "done",
        output: move.example === undefined ? move.output : structuredClone(example),
      });
    }
    const { value } = move;
    if (work.type === "observable" && work.emits === "snapshots") {
      return this.#report(run, { type: "snapshot", value });
    }
    if (!isRecord(value) || typeof value.type !== "string") throw new Error("An event is an object with a type");
    return this.#report(run, { type: "event", event: { ...value, type: value.type } });
  }

  #replaceDependent(move: Extract<SimulationMove, { do: "put" | "remove" }>): void {
    const given = move.do === "put" && isRecord(move.object) ? move.object : {};
    const { kind, name } =
      move.do === "remove" ? move : ({ ...(given.metadata as object), kind: given.kind } as Record<string, unknown>);
    if (typeof kind !== "string" || typeof name !== "string") {
      throw new Error("A dependent needs a kind and a metadata.name");
    }
    this.dependents = this.dependents.filter((other) => other.kind !== kind || other.metadata.name !== name);
    const metadata = { namespace: this.object.metadata.namespace, ...(given.metadata as object) };
    if (move.do === "put") this.dependents.push({ ...given, metadata } as unknown as KubeObject);
  }

  /** Timers fire at their own deadlines, each in a step of its own. */
  #wait(until: number): void {
    for (let last = -Infinity; this.now < until || last === -Infinity; ) {
      const timers = Object.values(flattenRecords(this.progress.checkpoint, "timers"));
      last = this.now;
      const deadlines = timers.flatMap(({ at, fired }) => (!fired && Date.parse(at) > last ? Date.parse(at) : []));
      this.now = Math.min(until, ...deadlines);
      this.#reconcile();
    }
  }

  #restart(): void {
    const { uid, deletionTimestamp } = this.object.metadata;
    const stored = statusOf(this.object).machine;
    this.#kept = [];
    this.progress = restoreCheckpoint(
      this.#controller,
      stored,
      { uid, deleting: deletionTimestamp !== undefined },
      () => this.#newId(),
    );
    const interrupted = this.running
      .filter(({ task, record }) => failsOnResume(task) && !record.unstarted)
      .map((run) =>
        this.#report(run, { type: "failed", error: new Interrupted(`The task ${run.task.name} was interrupted.`) }),
      );
    this.#reconcile(interrupted, stored !== undefined && this.#controller.options.recheck !== false);
  }

  /** Does what an actor's reconcile does, but writes status to `object` instead of a cluster. */
  #reconcile(reports: readonly TaskReport[] = [], dependentsChanged: boolean = false): void {
    if (this.gone) return;
    if (++this.#steps > MOST_STEPS) {
      throw new Error(`It causes more than ${MOST_STEPS} steps of the machine. Let less time pass at once`);
    }
    const controller = this.#controller;
    const { now } = this;
    const view = observe(controller, this.object);
    const observed = { resource: view.resource, dependents: createDependents(this.dependents), now };
    const suspended = view.paused ? ("paused" as const) : undefined;
    const seen = { ...view, observed, suspended, dependentsChanged, now, newId: () => this.#newId() };
    const taken = step(controller, this.progress, seen, [...this.#kept, ...reports]);
    this.timeline.push(...listNewTransitions(taken, this.progress));
    this.progress = taken.progress;
    this.#kept = taken.kept;
    for (const effect of taken.effects) {
      if (effect.type !== "emit") continue;
      const { type: reason, message = reason, warning } = effect.event;
      this.events.unshift({
        type: warning ? "Warning" : "Normal",
        reason,
        message: String(message),
        count: 1,
        at: now,
      });
    }

    const { checkpoint } = taken.progress;
    if (taken.result !== "deferred") {
      const { patch } = projectStatus(controller, { view, observed, checkpoint, stall: taken.stall });
      const status = applyPatch(statusOf(this.object), patch, now);
      if (taken.clearsCommand) delete status.command;
      const stamp = { version: controller.chart.version, uid: this.object.metadata.uid, writeId: "simulated" };
      if (checkpoint && controller.durable && taken.result === "changed") status.machine = toStored(checkpoint, stamp);
      this.object = { ...this.object, status };
    }
    if (taken.more) this.#reconcile();
  }
}

function createDependents(objects: readonly KubeObject[]): Dependents {
  const list: Dependents["list"] = (kind, { selector } = {}) =>
    objects
      .filter((object) => object.kind === kind.kind && matchesSelector(selector, object.metadata.labels))
      .map((object) => parseObject(kind, object).object as never);
  return { list, get: (kind, name) => list(kind).find(({ metadata }) => metadata.name === name) };
}
