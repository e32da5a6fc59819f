import { type AnyStateMachine, assign, createMachine } from "xstate";
import { z } from "zod";
import type { Task } from "../../../src/core/chart/chart.ts";
import { type Checkpoint, toStored } from "../../../src/core/checkpoint/checkpoint.ts";
import { type CompiledController, getCompiled, defineController } from "../../../src/core/controller.ts";
import { formatStateValue } from "../../../src/core/chart/state-nodes.ts";
import { observe } from "../../../src/core/step/observe.ts";
import { restoreCheckpoint, type Progress } from "../../../src/core/checkpoint/progress.ts";
import { projectStatus } from "../../../src/core/status/projection.ts";
import type { TaskOutcome, TaskReport } from "../../../src/core/step/task-reports.ts";
import { applyPatch } from "../../../src/core/status/status.ts";
import type { Observation } from "../../../src/core/step/observation.ts";
import { type Step, step } from "../../../src/core/step/step.ts";
import { defineResource } from "../../../src/resource/define-resource.ts";

export const EPOCH = Date.parse("2030-01-01T00:00:00Z");
export const CHANGED = "resource.changed";
export const DELETING = "resource.deleting";
export const DEPENDENTS = "dependents.changed";

export const Widget = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Widget",
  spec: z.object({ size: z.number().default(1) }),
  commands: { Go: z.undefined(), Stop: z.undefined(), Set: z.number() },
});

/** The tasks that every chart may invoke. None is ever run: tests report their outcomes by hand. */
const actors = {
  work: Widget.task(() => {}),
  other: Widget.task(() => {}),
  once: Widget.task(() => {}, { resume: "fail" }),
  listen: Widget.callback(() => {}),
};

/** A machine of these states, which starts in the first. */
export function chart(states: object, root: object = {}, implementations: any = {}): AnyStateMachine {
  const initial = "type" in root ? undefined : Object.keys(states)[0];
  return createMachine({ initial, states, ...root } as any, {
    ...implementations,
    actors: { ...actors, ...implementations.actors },
  });
}

/** A compound state that starts in its first child. */
export function nest(states: object, rest: object = {}) {
  return { initial: Object.keys(states)[0], states, ...rest };
}

export function compile(machine: AnyStateMachine, options: object = {}): CompiledController {
  return getCompiled(defineController({ resource: Widget, machine, ...options }));
}

/** An action that appends a word to `context.notes`. */
export function note(word: string) {
  return assign({ notes: ({ context }: any) => [...(context.notes ?? []), word] });
}

export function boom(): never {
  throw new Error("boom");
}

/** A value as the API server gives it back: JSON, with sorted keys. */
export function throughServer(value: unknown): any {
  const sorted = (_: string, member: any) =>
    member && typeof member === "object" && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member;
  return JSON.parse(JSON.stringify(value), sorted);
}

/** One object and its actor, with no I/O. Each verb changes the object or the clock and then takes one step. */
export class StepHarness {
  controller: CompiledController;
  object: any = {
    apiVersion: "example.com/v1",
    kind: "Widget",
    metadata: { name: "one", namespace: "default", uid: "uid-1", resourceVersion: "1", generation: 1 },
    spec: {},
    status: {},
  };
  progress: Progress = {};
  now = EPOCH;
  last!: Step;
  #ids = 0;
  readonly newId = () => `id-${++this.#ids}`;

  constructor(machine: AnyStateMachine | CompiledController, options?: object) {
    this.controller = "chart" in machine ? machine : compile(machine, options);
  }

  get checkpoint(): Checkpoint {
    return this.progress.checkpoint as Checkpoint;
  }

  get state() {
    return formatStateValue(this.checkpoint.state);
  }

  get context(): any {
    return this.checkpoint.context;
  }

  get status() {
    return this.object.status;
  }

  condition(type: string) {
    return this.status.conditions.find((condition: any) => condition.type === type);
  }

  /** Milliseconds from the start to each deadline that has not fired. */
  get deadlines() {
    const armed = Object.entries(this.checkpoint.timers).filter(([, { fired }]) => !fired);
    return Object.fromEntries(armed.map(([id, { at }]) => [id, Date.parse(at) - EPOCH]));
  }

  /** Takes a step, stores what it asks for and runs its actions. */
  step(extra: Partial<Observation> = {}, reports: readonly TaskReport[] = []): Step {
    const view = observe(this.controller, this.object);
    const dependents = { get: () => undefined, list: () => [] };
    const observed = { resource: view.resource, dependents, now: extra.now ?? this.now };
    const suspended = view.paused ? ("paused" as const) : undefined;
    const seen = { ...view, observed, suspended, now: this.now, newId: this.newId, ...extra };
    this.last = step(this.controller, this.progress, seen, reports);
    const { progress, result, stall, clearsCommand, effects } = this.last;
    this.progress = progress;
    if (result !== "deferred") {
      const { patch } = projectStatus(this.controller, { view, observed, checkpoint: progress.checkpoint, stall });
      this.object.status = applyPatch(this.status, patch, this.now);
    }
    if (result === "changed") {
      const stamp = { version: this.controller.chart.version, uid: this.object.metadata.uid, writeId: this.newId() };
      this.status.machine = throughServer(toStored(this.checkpoint, stamp));
    }
    if (clearsCommand) delete this.status.command;
    for (const effect of effects) if (effect.type === "action") effect.run();
    return this.last;
  }

  /** Forgets all but status, without taking a step. */
  restart(machine?: AnyStateMachine, options?: object): this {
    if (machine) this.controller = compile(machine, options);
    const { uid, deletionTimestamp } = this.object.metadata;
    this.progress = restoreCheckpoint(
      this.controller,
      this.status.machine,
      { uid, deleting: !!deletionTimestamp },
      this.newId,
    );
    return this;
  }

  /** Changes the spec, without taking a step. */
  edit(spec: object = {}): this {
    this.object.metadata.generation++;
    this.object.spec = spec;
    return this;
  }

  /** Marks the object as deleted, without taking a step. */
  markDeleted(): this {
    this.object.metadata.deletionTimestamp = new Date(this.now).toISOString();
    return this;
  }

  /** Sets or removes the annotation, without taking a step. */
  pause(paused = true): this {
    this.object.metadata.annotations = paused ? { "kubactor.dev/paused": "true" } : {};
    return this;
  }

  /** Writes a command, without taking a step. */
  post(type: string, rest: object = {}): this {
    this.status.command = { id: this.newId(), type, ...rest };
    return this;
  }

  send(type: string, rest?: object) {
    return this.post(type, rest).step();
  }

  changeDependent() {
    return this.step({ dependentsChanged: true });
  }

  tick(milliseconds: number) {
    this.now += milliseconds;
    return this.step();
  }

  /** What the current run of the task with this name would report. */
  report(name: string, outcome: TaskOutcome): TaskReport {
    const found = Object.entries(this.checkpoint.tasks).find(([id]) => id.endsWith(`/${name}`));
    if (!found) throw new Error(`No task ${name} is running in ${this.state}.`);
    return { ...outcome, task: this.controller.chart.tasks.get(found[0]) as Task, runId: found[1].runId };
  }

  finish(name = "work", output?: unknown) {
    return this.step({}, [this.report(name, { type: "done", output })]);
  }

  fail(error: unknown, name = "work") {
    return this.step({}, [this.report(name, { type: "failed", error })]);
  }
}

/** A harness that has taken its first step. */
export function started(machine: AnyStateMachine | CompiledController, options?: object): StepHarness {
  const harness = new StepHarness(machine, options);
  harness.step();
  return harness;
}
