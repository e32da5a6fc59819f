import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { renderToString } from "preact-render-to-string";
import { Drawing } from "./drawing.tsx";
import type { ChartLayout } from "./shapes.ts";

const FOLDER = join(createRequire(import.meta.url).resolve("kubactor/package.json"), "../visualizations/chart");

/** Renders a chart as a self-contained SVG file, which follows its viewer's light or dark setting. */
export async function toSvg(layout: ChartLayout): Promise<string> {
  const { width, height, title } = layout;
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
      <style dangerouslySetInnerHTML={{ __html: await readStyle() }} />
      <rect class="backdrop" width={width} height={height} rx={12} />
      <Drawing layout={layout} />
    </svg>,
  );
  // HTML allows `]]>` in text, but XML does not.
  return `${svg.replaceAll("]]>", "]]&gt;").replace(/<(g class="(state|arrow|label)|style|rect class="backdrop")/g, "\n$&")}\n`;
}

/** Returns the page's CSS rules with their colours written out, since many SVG viewers do not support variables. */
async function readStyle(): Promise<string> {
  const [palette, rules] = await Promise.all([
    readFile(join(FOLDER, "palette.css"), "utf8"),
    readFile(join(FOLDER, "chart.css"), "utf8"),
  ]);
  const coloured = (side: 1 | 2): string =>
    rules
      .replace(/var\((--[\w-]+)\)/g, (_, name: string) => {
        const colours = new RegExp(`${name}: light-dark\\((#\\w+), (#\\w+)\\)`).exec(palette) as RegExpExecArray;
        return colours[side] as string;
      })
      .replace(/\s+/g, " ");
  return `${coloured(1)}@media (prefers-color-scheme: dark) { ${coloured(2)}}`;
}
