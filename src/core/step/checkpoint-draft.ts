import type { AnyEventObject } from "xstate";
import { shorten } from "../../resource/errors.ts";
import { activeNodes, type Chart } from "../chart/chart.ts";
import { getInterpreter, type MacrostepEntry, type OfferedEvent } from "../chart/interpreter.ts";
import { type ChartNode, formatStateValue, isIdempotent, isLeaf, pathOf } from "../chart/state-nodes.ts";
import type { Checkpoint, CommandOutcome, HistoryEntry, TimelineEntry } from "../checkpoint/checkpoint.ts";
import { enforceLimits } from "../checkpoint/limits.ts";
import {
  amendMachine,
  findRunningMachine,
  listMachines,
  type MachinePath,
  ROOT_PATH,
  updateMachines,
} from "../checkpoint/machine-tree.ts";
import { isFinished, mayLackTimer, type StepEnvironment, toPosition, withTimers } from "./advance.ts";
import { MachineRunner, type TakenMacrostep, UNSTARTED } from "./machine-runner.ts";
import { asStall } from "./stall.ts";

export interface CompiledChart {
  chart: Chart;
  /** How many transitions a checkpoint keeps. */
  historyLength: number;
}

/** How an event is sent. */
interface DeliveryOptions {
  /** The machine that gets it. By default that is the root. */
  path?: MachinePath | undefined;
  /** Changes of that machine's part of the checkpoint, which are made only if the event can be delivered. */
  changes?: Partial<Checkpoint>;
  /** That machine does not take the event itself, and sends it on to this child or to its parent. */
  to?: string | undefined;
  /** Present if the event is a command. The history names its sender. */
  command?: Pick<CommandOutcome, "by"> | undefined;
}

/** Something for the runtime to do after it has committed the step that caused it. */
export type Effect =
  | Extract<MacrostepEntry, { type: "emit" | "log" | "action" }>
  /** `entered` lists the innermost states that the transition entered, which leaves out regions that did not move. */
  | { type: "transition"; entry: HistoryEntry; entered: string[] }
  /** The transitions of child machines are logged, and are not part of the history. */
  | { type: "child transition"; path: MachinePath; entry: HistoryEntry }
  | { type: "command"; outcome: CommandOutcome };

const BLANK: Checkpoint = { ...UNSTARTED, history: [] };
/** How much of the reason for a refusal the history keeps. */
const REASON_LIMIT = 200;

/**
 * The checkpoint that one step is building. Each method either succeeds completely, or throws a `Stall` and changes
 * nothing. So the draft is always valid to store.
 */
export class CheckpointDraft {
  checkpoint: Checkpoint;
  readonly effects: Effect[] = [];
  enteredIdempotent: boolean = false;
  readonly #compiled: CompiledChart;
  readonly #environment: StepEnvironment;

  constructor(compiled: CompiledChart, environment: StepEnvironment, checkpoint: Checkpoint = BLANK) {
    this.#compiled = compiled;
    this.#environment = environment;
    this.checkpoint = checkpoint;
  }

  get active(): ChartNode[] {
    return activeNodes(this.#compiled.chart, this.checkpoint.state);
  }

  get finished(): boolean {
    return isFinished(this.#compiled.chart, this.checkpoint);
  }

  /** Enters the initial state. That counts as taking the resource at this fingerprint. */
  start(fingerprint: string): void {
    const { history, packedHistory, lastCommand } = this.checkpoint;
    const blank = { ...BLANK, history, packedHistory, lastCommand, observed: fingerprint };
    this.#deliver("start", blank, (root) => root.start());
  }

  /**
   * Arms the missing timers of the active states. One may be new in this version of the machine, or have had the delay
   * `Infinity`.
   */
  armTimers(): void {
    try {
      this.checkpoint = updateMachines(this.#compiled.chart, this.checkpoint, ({ chart, machine }) =>
        mayLackTimer(chart, machine) ? withTimers(chart, machine, this.#environment) : undefined,
      );
    } catch (error) {
      throw asStall(error, `in ${formatStateValue(this.checkpoint.state)}`);
    }
  }

  /** Starts each machine that an active state invokes and that the checkpoint lacks, because the chart has changed. */
  startMissingChildren(): void {
    if (this.#compiled.chart.childMachines.size === 0 || this.finished) return;
    for (const { path, chart, machine } of listMachines(this.#compiled.chart, this.checkpoint)) {
      const active = activeNodes(chart, machine.state);
      if (!chart.invokedMachines.some(({ node, id }) => active.includes(node) && !machine.children?.[id])) continue;
      this.#deliver("start", this.checkpoint, (root) => root.open(path)?.startMissingChildren());
    }
  }

  /** The states that would take the event. */
  findTakers(event: OfferedEvent, label: string = event.type, path: MachinePath = ROOT_PATH): ChartNode[] {
    if (this.finished) return [];
    const found = findRunningMachine(this.#compiled.chart, this.checkpoint, path);
    try {
      if (!found) return [];
      return getInterpreter(found.chart).findTakers(toPosition(found.machine, this.#environment.observed), event);
    } catch (error) {
      throw asStall(error, this.#describeMoment(label));
    }
  }

  /** Sends an event, and then all that the machines send to each other. `label` is the event's name in the history. */
  send(
    event: AnyEventObject,
    label: string,
    { path = ROOT_PATH, changes = {}, to, command }: DeliveryOptions = {},
  ): void {
    const send = (root: MachineRunner): void => {
      const machine = root.open(path);
      machine?.amend(changes);
      if (to === undefined) machine?.send(event, label);
      else machine?.sendTo(to, event);
    };
    this.#deliver(label, this.checkpoint, send, command);
  }

  /** Adds a refused command to the history. `send` adds one that is accepted. */
  recordRefusal({ type, by, reason = "" }: CommandOutcome): void {
    this.#recordStay(this.checkpoint, type, { by, outcome: "refused", reason: shorten(reason, REASON_LIMIT) });
  }

  /** Sends an event to each of several machines. The tree is copied and measured once for them all. */
  sendToEach(event: AnyEventObject, label: string, paths: readonly MachinePath[]): void {
    this.#deliver(label, this.checkpoint, (root) => {
      for (const path of paths) root.open(path)?.send(event, label);
    });
  }

  amend(changes: Partial<Checkpoint>, path: MachinePath = ROOT_PATH): void {
    this.checkpoint = amendMachine(this.checkpoint, path, changes);
  }

  /** Returns a function that takes the draft back to where it is now. */
  savepoint(): () => void {
    const { checkpoint, enteredIdempotent } = this;
    const { length } = this.effects;
    return () => {
      this.checkpoint = checkpoint;
      this.enteredIdempotent = enteredIdempotent;
      this.effects.length = length;
    };
  }

  #deliver(
    label: string,
    from: Checkpoint,
    run: (root: MachineRunner) => void,
    command?: DeliveryOptions["command"],
  ): void {
    const root = MachineRunner.forRoot(this.#compiled.chart, from, this.#environment);
    try {
      run(root);
      this.checkpoint = enforceLimits({ ...from, ...root.collect() });
    } catch (error) {
      throw asStall(error, this.#describeMoment(label));
    }
    const [first] = root.taken;
    const movedRoot = first?.path.length === 0 && first.entries.some(({ type }) => type === "entered");
    if (command && !movedRoot) this.#recordStay(from, label, { by: command.by, outcome: "accepted" });
    for (const macrostep of root.taken) this.#record(macrostep, macrostep === first ? command : undefined);
  }

  /** Adds a command that caused no transition to the history. */
  #recordStay({ state }: Checkpoint, event: string, decision: Pick<TimelineEntry, "by" | "outcome" | "reason">): void {
    const [at, to] = [new Date(this.#environment.now).toISOString(), formatStateValue(state)];
    this.#append({ at, event, from: to || undefined, to, stayed: true, ...decision });
  }

  #append(entry: TimelineEntry): void {
    if (this.#compiled.historyLength > 0) this.amend({ history: [...this.checkpoint.history, entry] });
  }

  /** Adds a macrostep's transition to the history, and its effects to those of the step. */
  #record({ path, chart, label, from, to, entries }: TakenMacrostep, command: DeliveryOptions["command"]): void {
    const entered = entries.flatMap((entry) => (entry.type === "entered" ? [entry.node] : []));
    if (entered.length > 0) {
      this.enteredIdempotent ||= entered.some(isIdempotent);
      const [at, left, reached] = [
        new Date(this.#environment.now).toISOString(),
        formatStateValue(from),
        formatStateValue(to),
      ];
      const entry: HistoryEntry = left
        ? { at, event: label, from: left, to: reached }
        : { at, event: label, to: reached };
      if (command?.by) entry.by = command.by;
      if (command) entry.outcome = "accepted";
      if (path.length > 0) this.effects.push({ type: "child transition", path, entry });
      else {
        this.#append(entry);
        const leaves = activeNodes(chart, to).filter((node) => isLeaf(node) && entered.includes(node));
        this.effects.push({ type: "transition", entry, entered: [...new Set(leaves.map(pathOf))] });
      }
    }
    for (const entry of entries) {
      if (entry.type === "emit" || entry.type === "log" || entry.type === "action") this.effects.push(entry);
    }
  }

  #describeMoment(label: string): string {
    const state = formatStateValue(this.checkpoint.state);
    return state ? `on ${label} in ${state}` : "as it started";
  }
}
