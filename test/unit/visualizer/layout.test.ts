import fc from "fast-check";
import { defineComposite } from "kubactor/operands";
import { expect, test } from "vitest";
import { fromPromise } from "xstate";
import { getCompiled } from "../../../src/core/controller.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { layOut } from "../../../visualizations/chart/layout.ts";
import { measureStateText } from "../../../visualizations/chart/metrics.ts";
import type { Box, Point, Rectangle, ChartLayout } from "../../../visualizations/chart/shapes.ts";
import { Shop } from "../../fixtures/operands/shop.ts";
import { runCli } from "../../support/cli.ts";
import { build, charts } from "../core/generated-charts.ts";
import { compile } from "../core/harness.ts";

/** Places are rounded to whole pixels. */
const SLACK = 1.5;
const overlap = (a: Rectangle, b: Rectangle) =>
  Math.min(a.x + a.width - b.x, b.x + b.width - a.x, a.y + a.height - b.y, b.y + b.height - a.y) > SLACK;
const holds = (a: Rectangle, b: Rectangle) =>
  Math.min(b.x - a.x, b.y - a.y, a.x + a.width - b.x - b.width, a.y + a.height - b.y - b.height) > -SLACK;
const grown = ({ x, y, width, height }: Rectangle, by: number) => ({
  x: x - by,
  y: y - by,
  width: width + 2 * by,
  height: height + 2 * by,
});
const between = (a: Point, b: Point) => ({
  x: Math.min(a.x, b.x),
  y: Math.min(a.y, b.y),
  width: Math.abs(a.x - b.x),
  height: Math.abs(a.y - b.y),
});

function findFaults(layout: ChartLayout) {
  const { boxes, arrows } = layout;
  const faults: string[] = [];
  const isAbove = (outer: Box, inner: Box) =>
    outer !== inner && (outer.path === "" || inner.path.startsWith(`${outer.path}.`));
  const texts = boxes.map((box) => ({
    name: box.path,
    ...box,
    ...(boxes.some((other) => isAbove(box, other)) && measureStateText(box)),
  }));
  const labels = arrows.flatMap(({ label, source, target }) =>
    label ? { ...label, name: `${source} → ${target}` } : [],
  );

  for (const [index, a] of boxes.entries()) {
    if (!holds({ ...layout, x: 0, y: 0 }, a)) faults.push(`${a.path} is off the page`);
    if (!holds(a, texts[index]!)) faults.push(`${a.path} is too small for its text`);
    for (const b of boxes.slice(index + 1)) {
      if (isAbove(a, b) ? !holds(a, b) : overlap(a, b)) faults.push(`${b.path} is misplaced beside ${a.path}`);
    }
  }
  const solid = [...texts, ...labels];
  for (const [index, a] of solid.entries()) {
    for (const b of solid.slice(index + 1)) if (overlap(a, b)) faults.push(`${a.name} covers ${b.name}`);
  }
  for (const { points, source, target, label } of arrows) {
    const segments = points.slice(1).map((point, index) => between(points[index]!, point));
    for (const [path, point] of [
      [source, points[0]],
      [target, points.at(-1)],
    ] as const) {
      const box = boxes.find((one) => one.path === path);
      const spot = point && between(point, point);
      if (box && !(spot && holds(grown(box, 1), spot) && !holds(grown(box, -4), spot))) {
        faults.push(`${source} → ${target} misses ${path}`);
      }
    }
    if (label && !segments.some((segment) => overlap(grown(segment, 1), label))) {
      faults.push(`${source} → ${target} misses its label`);
    }
    for (const text of texts) {
      if (segments.some((segment) => overlap(segment, text))) faults.push(`${source} → ${target} crosses ${text.path}`);
    }
  }
  return faults;
}

test("nothing overlaps in the largest built-in chart", async () => {
  const layout = await layOut(parseOutline((await runCli(["diagram", "terraform", "--format", "json"])).stdout));
  expect(layout.boxes.length).toBeGreaterThan(20);
  expect(findFaults(layout)).toEqual([]);
});

test("nor among many parallel regions, which are in the chart's order, in rows", async () => {
  const operands = "jihgfedcba".split("").map((name) => ({ name, wanted: () => true }));
  const layout = await layOut(buildOutline(getCompiled(defineComposite({ resource: Shop, operands }))));
  expect(findFaults(layout)).toEqual([]);
  const regions = layout.boxes.filter(({ shape }) => shape === "region").sort((a, b) => a.y - b.y || a.x - b.x);
  expect(regions.map(({ name }) => name).join("")).toBe("jihgfedcba");
  expect(new Set(regions.map(({ y }) => y)).size).toBe(2);
});

test("nor in generated ones, whose outlines all read back", async () => {
  const hooks = {
    task: () => fromPromise(async () => {}),
    used: () => {},
    ran: () => {},
    keepFailuresFromWildcards: false,
  };
  const property = fc.asyncProperty(charts, async (sketch) => {
    const outline = parseOutline(JSON.stringify(buildOutline(compile(build(sketch, hooks)))));
    const layout = await layOut(outline);
    expect(layout.boxes.filter(({ path }) => path !== "")).toHaveLength(outline.states.length - 1);
    expect(findFaults(layout)).toEqual([]);
  });
  await fc.assert(property, { seed: 4, numRuns: 15, endOnFailure: true });
});
