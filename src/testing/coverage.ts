import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { type ChartCoverage, findUnreached, hashChart, type UnreachedParts } from "../analysis/coverage.ts";
import { type Chart, listCharts } from "../core/chart/chart.ts";
import { observeChart } from "../core/chart/chart-observers.ts";
import { type ChartNode, listTransitions, pathOf, type Transition } from "../core/chart/state-nodes.ts";
import type { CompiledController } from "../core/controller.ts";
import type { Outline } from "../core/outline/format.ts";
import { buildOutline } from "../core/outline/outline.ts";
import { toChartPath } from "../core/outline/tree.ts";

export interface CoverageOptions {
  /** Writes what the runs have reached to this file, for `kubactor diagram --coverage`. */
  coverageFile?: string;
}

/** What no run of `explore` or `fuzz` has reached. */
export interface Unreached {
  /** Each as the kind and the state's path, such as `Website Suspended`. */
  states: string[];
  /** Each such as `Website Live: Suspend → Suspended`. */
  transitions: string[];
  /** A report for a person. It leaves out what lies inside a state that was never reached. */
  text: string;
}

interface Reached {
  controller: CompiledController;
  states: Set<string>;
  transitions: Map<string, [string, number]>;
}

/** Collects the states and transitions that many runs reach. Each process of each run may make its charts anew. */
export class CoverageCollector {
  readonly #byController: Map<string, Reached> = new Map();
  /** For the chart of each controller that is being observed, the functions that end that. */
  readonly #observed: Map<Chart, (() => void)[]> = new Map();

  /** Observes the controllers of a new process, in place of those of earlier ones. */
  readonly observe = (controllers: readonly CompiledController[]): void => {
    for (const chart of this.#observed.keys()) {
      if (!controllers.some((controller) => controller.chart === chart)) this.#stopObserving(chart);
    }
    for (const controller of controllers) {
      if (this.#observed.has(controller.chart)) continue;
      const reached = this.#byController.get(controller.name) ?? {
        controller,
        states: new Set(),
        transitions: new Map(),
      };
      this.#byController.set(controller.name, reached);
      this.#observed.set(
        controller.chart,
        listCharts(controller.chart).map((machine) => collectInto(reached, machine)),
      );
    }
  };

  /** Ends the observation. It is safe to call twice. */
  stop(): void {
    for (const chart of this.#observed.keys()) this.#stopObserving(chart);
  }

  /** Ends the observation, writes the file if there is to be one, and returns what was never reached. */
  async finish({ coverageFile }: CoverageOptions): Promise<Unreached> {
    this.stop();
    const results = [...this.#byController.values()].map(({ controller, states, transitions }) => {
      const outline = buildOutline(controller);
      const coverage: ChartCoverage = {
        controller: controller.name,
        chart: hashChart(outline),
        states: [...states].sort(),
        transitions: [...transitions.values()],
      };
      return { outline, coverage, parts: findUnreached(outline, [coverage]) };
    });
    if (coverageFile !== undefined) {
      await mkdir(dirname(coverageFile), { recursive: true });
      await writeFile(
        coverageFile,
        `${JSON.stringify({ format: 1, charts: results.map(({ coverage }) => coverage) })}\n`,
      );
    }
    return {
      states: results.flatMap(({ outline, parts }) => parts.states.map(({ path }) => `${outline.kind} ${path}`)),
      transitions: results.flatMap(({ outline, parts }) =>
        parts.transitions.map(({ text }) => `${outline.kind} ${text}`),
      ),
      text: results.map(({ outline, parts }) => formatUnreached(outline, parts)).join("\n"),
    };
  }

  #stopObserving(chart: Chart): void {
    for (const stop of this.#observed.get(chart) ?? []) stop();
    this.#observed.delete(chart);
  }
}

/** Observes one machine. Its states and transitions are given their names only at the end, which keeps a step cheap. */
function collectInto(reached: Reached, machine: { chart: Chart; names: readonly string[] }): () => void {
  const [nodes, transitions] = [new Set<ChartNode>(), new Set<Transition>()];
  const stop = observeChart(machine.chart, {
    entered: (node) => nodes.add(node),
    took: (transition) => transitions.add(transition),
  });
  return () => {
    stop();
    for (const node of nodes) reached.states.add(toChartPath(machine, pathOf(node)));
    for (const transition of transitions) {
      const { source } = transition;
      const place: [string, number] = [
        toChartPath(machine, pathOf(source)),
        listTransitions(source).indexOf(transition),
      ];
      reached.transitions.set(String(place), place);
    }
  };
}

function formatUnreached({ kind }: Outline, { states, transitions, total }: UnreachedParts): string {
  const reached = `${total.states - states.length} of ${total.states} states and ${total.transitions - transitions.length} of ${total.transitions} transitions`;
  const lines = [
    ...states.flatMap(({ path, isInsideUnreached }) => (isInsideUnreached ? [] : `the state ${path}`)),
    ...transitions.flatMap(({ text, isInsideUnreached }) => (isInsideUnreached ? [] : text)),
  ];
  const heading = `${kind}: the runs reached ${reached}.${lines.length > 0 ? " They never reached:" : ""}`;
  return [heading, ...lines.map((line) => `  ${line}`)].join("\n");
}
