import type { Hono } from "hono";
import type { Outline } from "../../src/core/outline/format.ts";
import { indexOutline } from "../../src/core/outline/tree.ts";
import { stringifyJson } from "../../src/resource/formats/json-text.ts";
import { layOutFirstView } from "../chart/overview/layout.ts";
import { toSvg } from "../chart/svg.tsx";
import type { ChartAnswer } from "../protocol/chart.ts";
import type { VisualizerBackend } from "./backend.ts";
import { LayoutPool } from "./layout-pool.ts";

/**
 * Adds the routes that give a kind's chart, as data and as SVG. The full chart takes seconds to lay out, so that is
 * done only for a request with `detail`, and only once.
 */
export function addChartRoutes(app: Hono, backend: Pick<VisualizerBackend, "chart">): void {
  const pool = new LayoutPool();
  const laidOut = new WeakMap<Outline, Promise<ChartAnswer>>();
  const withLayout = async (chart: ChartAnswer): Promise<ChartAnswer> => {
    if (!chart.outline) return chart;
    const answer = laidOut.get(chart.outline) ?? pool.layOut(chart.outline);
    laidOut.set(chart.outline, answer);
    return answer;
  };

  app.get("/:token/api/chart", async (c) => {
    const chart = await backend.chart(c.req.query("kind") ?? "");
    const answer = c.req.query("detail") ? await withLayout(chart) : chart;
    return c.body(stringifyJson(answer), 200, { "content-type": "application/json" });
  });
  app.get("/:token/api/chart.svg", async (c) => {
    const chart = await backend.chart(c.req.query("kind") ?? "");
    const overview = chart.outline && !c.req.query("detail") ? layOutFirstView(indexOutline(chart.outline)) : undefined;
    const { layout, problem } = overview ? { ...chart, layout: overview } : await withLayout(chart);
    if (!layout) throw new Error(problem);
    return c.body(await toSvg(layout), 200, { "content-type": "image/svg+xml", "content-disposition": "attachment" });
  });
}
