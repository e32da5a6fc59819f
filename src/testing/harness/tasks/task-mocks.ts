import type { AnyActorLogic } from "xstate";
import { listAllTasks, type Task } from "../../../core/chart/chart.ts";
import type { CompiledController } from "../../../core/controller.ts";
import { type Kind, type KubeObject, sameKind } from "../../../resource/object.ts";
import { findOwnWork } from "../../../resource/task.ts";
import type { Replacement } from "../../cluster.ts";

/** A test's replacement of a task, or its hold on one. */
export interface TaskMock {
  readonly kind: Kind;
  readonly task: string | AnyActorLogic;
  run?: Replacement<KubeObject>;
  /** Set while the task is held. Each function in `waiting` tells whether one attempt is still waiting. */
  hold?: { ended: Promise<void>; waiting: Set<() => boolean> } | undefined;
}

/**
 * The tasks that a test has replaced or held. Each process may create its tasks anew, so a mock is matched against them
 * each time.
 */
export class TaskMocks {
  readonly #mocks: TaskMock[] = [];

  /**
   * Adds a mock, and returns the name of its task. Throws if there is no such task, or if the mock holds a task that
   * never finishes.
   */
  add(mock: TaskMock, controllers: readonly CompiledController[]): string {
    const { kind } = mock.kind;
    const tasks = controllers
      .filter(({ resource }) => sameKind(resource, mock.kind))
      .flatMap(({ chart }) => listAllTasks(chart));
    const found = tasks.filter((task) => matchesTask(task, mock.task));
    if (found.length === 0) {
      const names = [...new Set(tasks.map(({ name }) => name))].join(", ") || "none";
      const which = typeof mock.task === "string" ? `a task "${mock.task}"` : "this task";
      throw new Error(`No controller of ${kind} has ${which}. The tasks of ${kind} are: ${names}.`);
    }
    const endless = mock.hold && found.find(({ work }) => work.type !== "promise");
    if (endless) {
      throw new Error(
        `"${endless.name}" of ${kind} lives as long as its state, so it cannot be held. Replace it instead.`,
      );
    }
    this.#mocks.push(mock);
    return (found[0] as Task).name;
  }

  /** Returns the mocks of a task, latest first. */
  find({ resource }: CompiledController, task: Task): TaskMock[] {
    return this.#mocks.filter((mock) => sameKind(mock.kind, resource) && matchesTask(task, mock.task)).reverse();
  }
}

function matchesTask({ id, name, node, work }: Task, wanted: TaskMock["task"]): boolean {
  if (typeof wanted === "string") return wanted === name || wanted === id;
  return findOwnWork(wanted) === work || node.machine.implementations.actors[name] === wanted;
}
