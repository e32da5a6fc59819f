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
  readonly #program: CompiledChart;
  readonly #world: StepEnvironment;

  constructor(program: CompiledChart, world: StepEnvironment, checkpoint: Checkpoint = BLANK) {
    this.#program = program;
    this.#world = world;
    this.checkpoint = checkpoint;
  }

  get active(): ChartNode[] {
    return activeNodes(this.#program.chart, this.checkpoint.state);
  }

  get finished(): boolean {
    return isFinished(this.#program.chart, this.checkpoint);
  }

  /** Enters the initial state. That counts as taking the resource at this fingerprint. */
  start(fingerprint: string): void {
    const { history, lastCommand } = this.checkpoint;
    this.#move("start", { ...BLANK, history, lastCommand, observed: fingerprint }, () =>
      this.#program.interpreter.start(this.#world.observed),
    );
  }

  /**
   * Arms the missing timers of the active states. One may be new in this version of the machine, or have had the delay
   * `Infinity`.
   */
  armTimers(): void {
    try {
      this.checkpoint = withTimers(this.#program.chart, this.checkpoint, this.#world);
    } catch (error) {
      throw asStall(error, `in ${formatStateValue(this.checkpoint.state)}`);
    }
  }

  /** The states that would take the event. */
  takers(event: OfferedEvent, label: string = event.type): ChartNode[] {
    if (this.finished) return [];
    try {
      return this.#program.interpreter.takers(this.#position(this.checkpoint), event);
    } catch (error) {
      throw asStall(error, this.#during(label));
    }
  }

  /**
   * Applies `changes` to the checkpoint and runs one macrostep. `label` is the event's name in the history. Returns
   * whether a state was entered.
   */
  send(event: AnyEventObject, label: string, changes?: Partial<Checkpoint>): boolean {
    const from = { ...this.checkpoint, ...changes };
    return this.#move(label, from, () => this.#program.interpreter.send(this.#position(from), event));
  }

  amend(changes: Partial<Checkpoint>): void {
    this.checkpoint = { ...this.checkpoint, ...changes };
  }

  /** Returns a function that takes the draft back to where it is now. */
  mark(): () => void {
    const { checkpoint, enteredIdempotent } = this;
    const { length } = this.effects;
    return () => {
      this.checkpoint = checkpoint;
      this.enteredIdempotent = enteredIdempotent;
      this.effects.length = length;
    };
  }

  #move(label: string, from: Checkpoint, run: () => Macrostep): boolean {
    const { chart, historyLength } = this.#program;
    let move: Macrostep;
    try {
      move = run();
      this.checkpoint = advance(chart, from, move, this.#world);
    } catch (error) {
      throw asStall(error, this.#during(label));
    }

    const entered = move.happenings.flatMap((happening) => (happening.type === "entered" ? [happening.node] : []));
    if (entered.length > 0) {
      this.enteredIdempotent ||= entered.some(isIdempotent);
      const at = new Date(this.#world.now).toISOString();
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
    for (const happening of move.happenings) {
      if (happening.type === "emit" || happening.type === "log" || happening.type === "action") {
        this.effects.push(happening);
      }
    }
    return entered.length > 0;
  }

  #position(checkpoint: Checkpoint): MachinePosition {
    const { state, historyStates } = checkpoint;
    return { state, historyStates, context: buildContext(checkpoint, this.#world.observed) };
  }

  #during(label: string): string {
    const state = formatStateValue(this.checkpoint.state);
    return state ? `on ${label} in ${state}` : "as it started";
  }
}
