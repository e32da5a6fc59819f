import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { renderToString } from "preact-render-to-string";
import { Drawing, type Overlay } from "./drawing.tsx";
import { type LegendEntry, listLegend } from "./legend.tsx";
import { FONT, measureText } from "./metrics.ts";
import type { ChartLayout, Point } from "./shapes.ts";

const FOLDER = join(createRequire(import.meta.url).resolve("kubactor/package.json"), "../visualizations/chart");

/** With `auto`, a file follows its viewer's light or dark setting. */
export type SvgTheme = "auto" | "light" | "dark";

/** What is drawn on top of a chart, with its CSS rules and its entries in the legend. */
export interface Marks {
  overlay: Overlay;
  style: string;
  legend: LegendEntry[];
}

const MARGIN = 16;
const NARROWEST = 420;
const LEGEND_ROW = 22;

/** Renders a chart and its legend as a self-contained SVG file. */
export async function toSvg(layout: ChartLayout, theme: SvgTheme = "auto", marks?: Marks): Promise<string> {
  const { title } = layout;
  const width = Math.max(NARROWEST, layout.width);
  const legend = placeLegend(layout, width, marks?.legend ?? []);
  const height = (legend.at(-1)?.y ?? layout.height) + LEGEND_ROW + 6;
  const svg = renderToString(
    <svg
      xmlns="http://www.w3.org/2000/svg"
      class="chart"
      role="img"
      width={width}
      height={height}
      viewBox={`0 0 ${width} ${height}`}
    >
      <title>{`The statechart of ${title}`}</title>
      <style dangerouslySetInnerHTML={{ __html: await readStyle(theme, marks?.style ?? "") }} />
      <rect class="backdrop" width={width} height={height} rx={12} />
      <g transform={`translate(${Math.floor((width - layout.width) / 2)} 0)`}>
        <Drawing layout={layout} overlay={marks?.overlay} />
      </g>
      <path class="rule" d={`M${MARGIN} ${layout.height}H${width - MARGIN}`} />
      {legend.map(({ entry, x, y }) => (
        <g class="legend" transform={`translate(${x} ${y})`}>
          {entry.symbol}
          <text x={entry.symbol ? entry.width + 5 : 0} y={11}>
            {entry.text}
          </text>
        </g>
      ))}
    </svg>,
  );
  // HTML allows `]]>` in text, but XML does not.
  return `${svg.replaceAll("]]>", "]]&gt;").replace(/<(g class="(state|arrow|label|section|legend)|style|rect class="backdrop")/g, "\n$&")}\n`;
}

/** Sets the entries of the legend in rows below the chart. */
function placeLegend(
  layout: ChartLayout,
  width: number,
  more: readonly LegendEntry[],
): ({ entry: LegendEntry } & Point)[] {
  const note = { symbol: undefined, width: 0, text: "Only the usual transitions are drawn." };
  let next: Point = { x: MARGIN, y: layout.height + 12 };
  return [...more, ...listLegend(layout), ...(layout.partial ? [note] : [])].map((entry) => {
    const length = entry.width + 5 + measureText(entry.text, FONT.line);
    const place = next.x + length > width - MARGIN ? { x: MARGIN, y: next.y + LEGEND_ROW } : next;
    next = { x: place.x + length + 12, y: place.y };
    return { entry, ...place };
  });
}

/** Returns the page's CSS rules with their colours written out, since many SVG viewers do not support variables. */
async function readStyle(theme: SvgTheme, more: string): Promise<string> {
  const [palette, rules] = await Promise.all([
    readFile(join(FOLDER, "palette.css"), "utf8"),
    readFile(join(FOLDER, "chart.css"), "utf8"),
  ]);
  const coloured = (side: 1 | 2): string =>
    (rules + more)
      .replace(/var\((--[\w-]+)\)/g, (_, name: string) => {
        const colours = new RegExp(`${name}: light-dark\\((#\\w+), (#\\w+)\\)`).exec(palette) as RegExpExecArray;
        return colours[side] as string;
      })
      .replace(/\s+/g, " ");
  if (theme !== "auto") return coloured(theme === "light" ? 1 : 2);
  return `${coloured(1)}@media (prefers-color-scheme: dark) { ${coloured(2)}}`;
}
