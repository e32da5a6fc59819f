import type { AnyEventObject } from "xstate";
import { advance, buildContext, isFinished, type StepEnvironment, withTimers } from "./advance.ts";
import { activeNodes, type Chart } from "../chart/chart.ts";
import type { Checkpoint, CommandOutcome, HistoryEntry } from "../checkpoint/checkpoint.ts";
import type { MacrostepEntry, Interpreter, Macrostep, OfferedEvent, MachinePosition } from "../chart/interpreter.ts";
import { isIdempotent, isLeaf, formatStateValue, type ChartNode, pathOf } from "../chart/state-nodes.ts";
import { asStall } from "./stall.ts";

/** A chart with its interpreter. */
export interface CompiledChart {
  chart: Chart;
  interpreter: Interpreter;
  /** How many transitions a checkpoint lists. */
  historyLength: number;
}

/** Something for the runtime to do after it has committed the step that caused it. */
export type Effect =
  | Extract<MacrostepEntry, { type: "emit" | "log" | "action" }>
  /** `entered` lists the innermost states that the transition entered, which leaves out regions that did not move. */
  | { type: "transition"; entry: HistoryEntry; entered: string[] }
  | { type: "command"; outcome: CommandOutcome };

const BLANK: Checkpoint = { state: {}, context: {}, historyStates: {}, tasks: {}, timers: {}, history: [] };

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
    const { history, lastCommand } = this.checkpoint;
    this.#runMacrostep("start", { ...BLANK, history, lastCommand, observed: fingerprint }, () =>
      this.#compiled.interpreter.start(this.#environment.observed),
    );
  }

  /**
   * Arms the missing timers of the active states. One may be new in this version of the machine, or have had the delay
   * `Infinity`.
   */
  armTimers(): void {
    try {
      this.checkpoint = withTimers(this.#compiled.chart, this.checkpoint, this.#environment);
    } catch (error) {
      throw asStall(error, `in ${formatStateValue(this.checkpoint.state)}`);
    }
  }

  /** The states that would take the event. */
  findTakers(event: OfferedEvent, label: string = event.type): ChartNode[] {
    if (this.finished) return [];
    try {
      return this.#compiled.interpreter.findTakers(this.#toPosition(this.checkpoint), event);
    } catch (error) {
      throw asStall(error, this.#describeMoment(label));
    }
  }

  /**
   * Applies `changes` to the checkpoint and runs one macrostep. `label` is the event's name in the history. Returns
   * whether a state was entered.
   */
  send(event: AnyEventObject, label: string, changes?: Partial<Checkpoint>): boolean {
    const from = { ...this.checkpoint, ...changes };
    return this.#runMacrostep(label, from, () => this.#compiled.interpreter.send(this.#toPosition(from), event));
  }

  amend(changes: Partial<Checkpoint>): void {
    this.checkpoint = { ...this.checkpoint, ...changes };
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

  #runMacrostep(label: string, from: Checkpoint, run: () => Macrostep): boolean {
    const { chart, historyLength } = this.#compiled;
    let macrostep: Macrostep;
    try {
      macrostep = run();
      this.checkpoint = advance(chart, from, macrostep, this.#environment);
    } catch (error) {
      throw asStall(error, this.#describeMoment(label));
    }

    const entered = macrostep.entries.flatMap((entry) => (entry.type === "entered" ? [entry.node] : []));
    if (entered.length > 0) {
      this.enteredIdempotent ||= entered.some(isIdempotent);
      const at = new Date(this.#environment.now).toISOString();
      const entry = {
        at,
        event: label,
        from: formatStateValue(from.state) || undefined,
        to: formatStateValue(this.checkpoint.state),
      };
      this.amend({ history: historyLength > 0 ? [...from.history, entry].slice(-historyLength) : [] });
      const leaves = this.active.filter((node) => isLeaf(node) && entered.includes(node));
      this.effects.push({ type: "transition", entry, entered: [...new Set(leaves.map(pathOf))] });
    }
    for (const entry of macrostep.entries) {
      if (entry.type === "emit" || entry.type === "log" || entry.type === "action") {
        this.effects.push(entry);
      }
    }
    return entered.length > 0;
  }

  #toPosition(checkpoint: Checkpoint): MachinePosition {
    const { state, historyStates } = checkpoint;
    return { state, historyStates, context: buildContext(checkpoint, this.#environment.observed) };
  }

  #describeMoment(label: string): string {
    const state = formatStateValue(this.checkpoint.state);
    return state ? `on ${label} in ${state}` : "as it started";
  }
}
