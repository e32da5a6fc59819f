import type { AnyActorLogic } from "xstate";
import type { Task } from "../../core/chart/chart.ts";
import type { CompiledController } from "../../core/controller.ts";
import { type Kind, type KubeObject, sameKind } from "../../resource/object.ts";
import { findOwnWork } from "../../resource/task.ts";
import type { Replacement } from "../cluster.ts";

/** What a test has put in a task's place. While it has a `gate`, attempts wait for that. */
export interface TaskMock {
  readonly kind: Kind;
  readonly task: string | AnyActorLogic;
  run?: Replacement<KubeObject>;
  gate?: { opened: Promise<void>; waiting: Set<() => boolean> } | undefined;
}

/** The tasks that a test has replaced or held. They outlast processes, so they are matched and not kept by identity. */
export class TaskMocks {
  readonly #roles: TaskMock[] = [];

  /** Returns the name of the task. Throws if there is none, or if the role has a gate and the task never finishes. */
  add(role: TaskMock, controllers: readonly CompiledController[]): string {
    const { kind } = role.kind;
    const tasks = controllers
      .filter(({ resource }) => sameKind(resource, role.kind))
      .flatMap(({ chart }) => [...chart.tasks.values()]);
    const found = tasks.filter((task) => isMeant(task, role.task));
    if (found.length === 0) {
      const names = [...new Set(tasks.map(({ name }) => name))].join(", ") || "none";
      const which = typeof role.task === "string" ? `a task "${role.task}"` : "this task";
      throw new Error(`No controller of ${kind} has ${which}. The tasks of ${kind} are: ${names}.`);
    }
    const endless = role.gate && found.find(({ work }) => work.type !== "promise");
    if (endless) {
      throw new Error(
        `"${endless.name}" of ${kind} lives as long as its state, so it cannot be held. Replace it instead.`,
      );
    }
    this.#roles.push(role);
    return (found[0] as Task).name;
  }

  /** Latest first. */
  rolesOf({ resource }: CompiledController, task: Task): TaskMock[] {
    return this.#roles.filter((role) => sameKind(role.kind, resource) && isMeant(task, role.task)).reverse();
  }
}

function isMeant({ id, name, node, work }: Task, meant: TaskMock["task"]): boolean {
  if (typeof meant === "string") return meant === name || meant === id;
  return findOwnWork(meant) === work || node.machine.implementations.actors[name] === meant;
}
