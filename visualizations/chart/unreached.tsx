import type { UnreachedParts } from "../../src/analysis/coverage.ts";
import { type Arrow, type Box, type ChartLayout, type TextLine, transitionKey } from "./shapes.ts";
import type { Marks } from "./svg.tsx";

/** The marks are dashes as well as a colour, so that they can be seen without it. */
const STYLE = `
.chart .unreached .frame { fill: var(--warn-soft); stroke: var(--warn); stroke-width: 1.6; stroke-dasharray: 4 3; }
.chart .unreached .name, .chart .line.unreached text, .chart .line.unreached .guard { fill: var(--warn); }
.chart .line.unreached text { text-decoration: underline; }
.chart .line.unreached .glyph { stroke: var(--warn); }
.chart .unreached .route { stroke: var(--warn); stroke-dasharray: 4 3; }
.chart .unreached .head { fill: var(--warn); }
.chart .label.unreached rect { fill: var(--warn-soft); stroke: var(--warn); stroke-dasharray: 4 3; }
`;

/** Marks the states and transitions that no run has reached. An arrow is marked if none of its transitions was taken. */
export function markUnreached(
  layout: ChartLayout,
  { states, transitions, total }: UnreachedParts,
): { layout: ChartLayout; marks: Marks } {
  const paths = new Set(states.map(({ path }) => path));
  const keys = new Set(transitions.map(({ path, index }) => transitionKey(path, index)));
  const markLines = <T extends { lines: TextLine[] }>(holder: T): T => ({
    ...holder,
    lines: holder.lines.map((line) => ({ ...line, unreached: keys.has(line.key ?? "") })),
  });
  const isUnreached = ({ label, source, target }: Arrow): boolean =>
    label ? label.lines.every(({ unreached }) => unreached) : source === undefined && paths.has(target);
  const symbol = (
    <g class="unreached">
      <rect class="frame" y={1} width={22} height={12} rx={4} />
    </g>
  );
  const text = `Never reached: ${states.length} of ${total.states} states, ${transitions.length} of ${total.transitions} transitions`;
  return {
    layout: {
      ...layout,
      boxes: layout.boxes.map(markLines),
      arrows: layout.arrows.map((arrow) => ({ ...arrow, label: arrow.label && markLines(arrow.label) })),
    },
    marks: {
      overlay: {
        state: ({ path }: Box, drawn) => (paths.has(path) ? <g class="unreached">{drawn}</g> : drawn),
        arrow: (arrow) => (isUnreached(arrow) ? "unreached" : ""),
      },
      style: STYLE,
      legend: [{ symbol, width: 22, text }],
    },
  };
}
