import { toChartPath } from "../../../src/core/outline/tree.ts";
import type { Box } from "../../chart/shapes.ts";
import type { ChartFinding } from "../../protocol/diagnostics.ts";
import { containsPath } from "../../chart/ways-out.ts";

export interface Badge {
  text: string;
  troubled: boolean;
}

/** How a view shows one state. */
export interface StateMark {
  /** Classes for `canvas.css`. The canvas also opens what hides an `active` state, and selects the `chosen` one. */
  class: string;
  /** What a screen reader says after its path. */
  words: string;
  /** Where a click leads. With none, a click selects the state within the canvas. */
  href?: string;
  badges?: Badge[];
}

export function hasClass(mark: StateMark, name: string): boolean {
  return mark.class.split(" ").includes(name);
}

export function locateFinding({ machine, state }: ChartFinding): string {
  return toChartPath({ names: machine ? [machine] : [] }, state);
}

export function formatFinding({ rule, problem, fix }: ChartFinding): string {
  return `${rule}: ${problem} ${fix}`;
}

/**
 * Gives each finding to the box of its state or, if that is hidden, to the innermost box around it. `listHiders` names
 * the items around a state, since the path of a child machine's state does not tell which state runs that machine.
 */
export function assignFindings(
  findings: readonly ChartFinding[],
  boxes: readonly Box[],
  listHiders: (path: string) => string[],
): Map<string, ChartFinding[]> {
  const assigned = new Map<string, ChartFinding[]>();
  for (const finding of findings) {
    const path = locateFinding(finding);
    const hiders = listHiders(path);
    const box = boxes.findLast(
      (one) => one.path === path || (one.path !== "" && (containsPath(one, path) || hiders.includes(one.path))),
    );
    if (box) assigned.set(box.path, [...(assigned.get(box.path) ?? []), finding]);
  }
  return assigned;
}
