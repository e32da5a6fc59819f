import { z } from "zod";
import type { Outline } from "../core/outline/format.ts";
import { formatEventName, indexOutline, listTrees, toChartPath } from "../core/outline/tree.ts";
import { hashJson } from "../resource/formats/json-hash.ts";

const chartCoverageSchema = z.object({
  controller: z.string(),
  /** See `hashChart`. */
  chart: z.string(),
  /** The states that were entered, each as `toChartPath` names it. */
  states: z.array(z.string()),
  /** The transitions that were taken, each as its state and its index among that state's transitions. */
  transitions: z.array(z.tuple([z.string(), z.int()])),
});

/** What the option `coverageFile` writes, and `kubactor diagram --coverage` reads. */
export const coverageFileSchema = z.object({ format: z.literal(1), charts: z.array(chartCoverageSchema) });

/** What runs have reached of one controller's chart and of its child machines. */
export type ChartCoverage = z.infer<typeof chartCoverageSchema>;

/** The states and transitions of a chart that no run has reached. */
export interface UnreachedParts {
  states: { path: string; isInsideUnreached: boolean }[];
  transitions: { path: string; index: number; text: string; isInsideUnreached: boolean }[];
  /** How many there are in all, reached or not. */
  total: { states: number; transitions: number };
}

/** Identifies a chart's states and transitions, so that the coverage of another version is not drawn on it. */
export function hashChart({ states, machines = [] }: Outline): string {
  const all = [states, ...machines.map((machine) => machine.states)].flat();
  return hashJson(
    all.map(({ path, transitions = [] }) => [path, transitions.map(({ on, name, targets }) => [on, name, targets])]),
    16,
  );
}

/** Lists what none of `coverages` has. History states and handlers that only refuse an event do not count. */
export function findUnreached(outline: Outline, coverages: readonly ChartCoverage[]): UnreachedParts {
  const entered = new Set(coverages.flatMap(({ states }) => states));
  const taken = new Set(coverages.flatMap(({ transitions }) => transitions.map(String)));
  const found: UnreachedParts = { states: [], transitions: [], total: { states: 0, transitions: 0 } };
  for (const tree of listTrees(indexOutline(outline))) {
    for (const { path: own, parent, type, transitions = [] } of tree.states.values()) {
      const path = toChartPath(tree, own);
      if (parent && !type?.endsWith("history")) {
        found.total.states++;
        const isInsideUnreached = parent.parent !== undefined && !entered.has(toChartPath(tree, parent.path));
        if (!entered.has(path)) found.states.push({ path, isInsideUnreached });
      }
      for (const [index, transition] of transitions.entries()) {
        if (transition.shields) continue;
        found.total.transitions++;
        if (taken.has(String([path, index]))) continue;
        const { guard, targets } = transition;
        const text = [
          `${parent ? path : `${path}(any state)`}:`,
          formatEventName(transition),
          guard && `[${guard}]`,
          targets && `→ ${targets.join(", ")}`,
        ];
        found.transitions.push({
          path,
          index,
          text: text.filter(Boolean).join(" "),
          isInsideUnreached: !entered.has(path),
        });
      }
    }
  }
  return found;
}
