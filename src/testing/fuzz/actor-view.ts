import { activeNodes, type Chart } from "../../core/chart/chart.ts";
import { type ChartNode, formatStateValue, handles } from "../../core/chart/state-nodes.ts";
import type { Checkpoint, TaskRecord, TimerRecord } from "../../core/checkpoint/checkpoint.ts";
import {
  flattenRecords,
  listMachines,
  listRuns,
  qualify,
  type RecordedRun,
} from "../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { RuleName } from "../../resource/resource.ts";
import type { CommittedStep } from "../../runtime/context.ts";

/** Where one object's machines are after a step, as the checks ask about it. */
export class ActorView {
  readonly controller: CompiledController;
  readonly checkpoint: Checkpoint;
  /** The runs of tasks that have yet to end. Callbacks and observables are not among them. */
  readonly unfinishedRuns: RecordedRun[];
  /** The active states of the object's own machine. */
  readonly #own: ChartNode[];
  /** Those, and the active states of its child machines. */
  readonly #active: ChartNode[];
  readonly #isStopped: boolean;

  constructor({ controller, step }: CommittedStep, checkpoint: Checkpoint) {
    this.controller = controller;
    this.checkpoint = checkpoint;
    this.#own = activeNodes(controller.chart, checkpoint.state);
    this.#active = listMachines(controller.chart, checkpoint).flatMap(({ chart, machine }) =>
      activeNodes(chart, machine.state),
    );
    this.unfinishedRuns = listRuns(controller.chart, checkpoint).filter(
      ({ task, record }) => task.work.type === "promise" && !record.done,
    );
    this.#isStopped = step.stall !== undefined;
  }

  /** The innermost states of all its machines, in one line. */
  get state(): string {
    return listMachines(this.controller.chart, this.checkpoint)
      .map(({ path, machine }) => qualify(path, formatStateValue(machine.state)))
      .join(", ");
  }

  get tasks(): TaskRecord[] {
    return Object.values(flattenRecords(this.checkpoint, "tasks"));
  }

  /** The timers that have yet to fire. */
  get timers(): TimerRecord[] {
    return Object.values(flattenRecords(this.checkpoint, "timers")).filter(({ fired }) => !fired);
  }

  /** The error of a task that is being retried. */
  get failure(): string | undefined {
    return this.tasks.find(({ error, terminal }) => error !== undefined && !terminal)?.error;
  }

  get isStalled(): boolean {
    return this.#isStopped || hasTag(this.#active, "stalled") || this.tasks.some(({ terminal }) => terminal);
  }

  get isWorking(): boolean {
    return this.unfinishedRuns.length > 0;
  }

  get awaitsPermit(): boolean {
    return this.tasks.some(({ permit, done }) => permit && !done);
  }

  /** Whether it has done its job. A chart with no state tagged `ready` has once nothing is at work. */
  get isReady(): boolean {
    if (this.isStalled || this.failure !== undefined) return false;
    return canBeReady(this.controller.chart) ? hasTag(this.#own, "ready") : !this.isWorking;
  }

  /** The commands for which an active state has a handler. */
  get commands(): string[] {
    const isTaken = (name: string): boolean => this.#own.some((node) => handles(node, name) || handles(node, "*"));
    return Object.keys(this.controller.commands).filter(isTaken);
  }

  /** Whether it is in a clean-up state that is tagged `stalled`, and whose message tells a person what to do. */
  get explainsStalledCleanUp(): boolean {
    return this.#own.some(
      (node) => this.controller.chart.cleanUp.has(node) && hasTag([node], "stalled") && node.meta?.message,
    );
  }

  /** Whether an active state gives a reason why a finding of one of these rules of `verify` is intended. */
  waives(...rules: RuleName[]): boolean {
    return this.#active.some((node) => rules.some((rule) => node.meta?.waive?.[rule]));
  }
}

function hasTag(nodes: readonly ChartNode[], tag: string): boolean {
  return nodes.some(({ tags }) => tags.includes(tag));
}

function canBeReady({ nodes }: Chart): boolean {
  return hasTag([...nodes.values()], "ready");
}
