import type { Chart } from "../../core/chart/chart.ts";
import { PATH_SEPARATOR } from "../../core/chart/child-actions.ts";
import { listLeafPaths, pathOf } from "../../core/chart/state-nodes.ts";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import { findRunningMachine, listMachines, type MachinePath } from "../../core/checkpoint/machine-tree.ts";
import type { Effect } from "../../core/step/checkpoint-draft.ts";
import { createSpanId } from "./span-factory.ts";
import { MAX_STATE_SPANS, type StateSpan } from "./stored-trace.ts";

export type Transition = Extract<Effect, { type: "transition" | "child transition" }>;

export function findStateSpan(spans: readonly StateSpan[], path: MachinePath, state: string): StateSpan | undefined {
  const machine = formatMachine(path);
  return spans.find((span) => span.state === state && span.machine === machine);
}

/** Follows the transitions of one step, and keeps a span open for each active state. */
export class StateSpans {
  open: readonly StateSpan[];
  readonly ended: StateSpan[] = [];
  readonly #chart: Chart;
  readonly #checkpoint: Checkpoint;
  readonly #rootId: string;
  readonly #now: number;

  /** `checkpoint` is the result of the step. */
  constructor(
    step: { chart: Chart; checkpoint: Checkpoint; now: number },
    rootId: string,
    open: readonly StateSpan[] = [],
  ) {
    this.#chart = step.chart;
    this.#checkpoint = step.checkpoint;
    this.#now = step.now;
    this.#rootId = rootId;
    this.open = open;
  }

  follow(transition: Transition): void {
    const { from, to } = transition.entry;
    const leaves = to.split(", ");
    if (transition.type === "transition") this.#move([], leaves, transition.entered);
    else this.#move(transition.path, leaves, from === to ? leaves : []);
  }

  /** Makes the spans match a checkpoint. No transition tells that a child machine has been stopped. */
  match(checkpoint: Checkpoint): void {
    const running = listMachines(this.#chart, checkpoint);
    const names = new Set(running.map(({ path }) => formatMachine(path)));
    this.#end(({ machine }) => !names.has(machine));
    for (const { path, machine } of running) this.#move(path, listLeafPaths(machine.state), []);
  }

  #move(path: MachinePath, leaves: readonly string[], entered: readonly string[]): void {
    const machine = formatMachine(path);
    const active = new Set(leaves.flatMap(listAncestry));
    this.#end((span) => span.machine === machine && (!active.has(span.state) || entered.includes(span.state)));
    for (const state of active) {
      if (this.open.length >= MAX_STATE_SPANS) return;
      if (findStateSpan(this.open, path, state)) continue;
      const parentId = this.#findParent(path, state)?.id ?? this.#rootId;
      this.open = [...this.open, { machine, state, id: createSpanId(), parentId, since: this.#now }];
    }
  }

  /** The outermost states of a child machine go beneath the state that invokes it. */
  #findParent(path: MachinePath, state: string): StateSpan | undefined {
    const outer = listAncestry(state).at(-2);
    if (outer !== undefined) return findStateSpan(this.open, path, outer);
    if (path.length === 0) return undefined;
    const above = path.slice(0, -1);
    const invoked = findRunningMachine(this.#chart, this.#checkpoint, above)?.chart.invokedMachines ?? [];
    return invoked
      .filter(({ id }) => id === path.at(-1))
      .map(({ node }) => findStateSpan(this.open, above, pathOf(node)))
      .find(Boolean);
  }

  #end(isOver: (span: StateSpan) => boolean): void {
    this.ended.push(...this.open.filter(isOver));
    this.open = this.open.filter((span) => !isOver(span));
  }
}

function formatMachine(path: MachinePath): string | undefined {
  return path.length > 0 ? path.join(PATH_SEPARATOR) : undefined;
}

/** For `A.B.C`, this is `A`, `A.B` and `A.B.C`. */
function listAncestry(state: string): string[] {
  const keys = state ? state.split(".") : [];
  return keys.map((_key, index) => keys.slice(0, index + 1).join("."));
}
