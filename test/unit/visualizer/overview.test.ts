import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { defineComposite } from "kubactor/operands";
import { expect, test } from "vitest";
import { fromPromise } from "xstate";
import blog from "../../../machines/game/blog/index.ts";
import { getCompiled } from "../../../src/core/controller.ts";
import { formatOutline, type Outline, parseOutline } from "../../../src/core/outline/format.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { assignFindings } from "../../../visualizations/app/canvas/marks.ts";
import { layOutFirstView, layOutOverview, listAllItems } from "../../../visualizations/chart/overview/layout.ts";
import { planOverview } from "../../../visualizations/chart/overview/plan.ts";
import type { ChartLayout, Rectangle } from "../../../visualizations/chart/shapes.ts";
import { listWaysOut } from "../../../visualizations/chart/ways-out.ts";
import { Shop } from "../../fixtures/operands/shop.ts";
import orchard from "../../fixtures/orchard.ts";
import { builtInControllers } from "../../support/built-in.ts";
import { build, charts } from "../core/generated-charts.ts";
import { compile } from "../core/harness.ts";

const builtIn = [...(await builtInControllers()), getCompiled(blog)].map(buildOutline);
const outlineOf = (kind: string) => builtIn.find((outline) => outline.kind === kind)!;
const claim = indexOutline(outlineOf("TFApplyClaim"));
const withStates = (states: Outline["states"]) => indexOutline({ ...outlineOf("Website"), states });
const to = (target: string, name: string, guard?: string) => ({ on: "event" as const, name, guard, targets: [target] });
const listDependencies = ({ arrows }: ChartLayout) =>
  arrows.flatMap(({ role, source, target }) =>
    role === "dependency" ? `${source} ${target}`.replace(/\w+\./g, "") : [],
  );

const overlap = (a: Rectangle, b: Rectangle) =>
  Math.min(a.x + a.width - b.x, b.x + b.width - a.x, a.y + a.height - b.y, b.y + b.height - a.y) > 1;

function findFaults({ boxes, arrows, width, height }: ChartLayout) {
  const closed = boxes.filter(({ brief }) => !brief?.inner?.open);
  const solid = [
    ...closed,
    ...arrows.flatMap(({ label, target }) => (label ? { ...label, path: `to ${target}` } : [])),
  ];
  const faults = solid.flatMap((a, index) =>
    solid.slice(index + 1).flatMap((b) => (overlap(a, b) ? `${a.path} covers ${b.path}` : [])),
  );
  for (const { source, target, points } of arrows) {
    if (!points.every(({ x, y }) => x >= 0 && y >= 0 && x <= width && y <= height)) {
      faults.push(`${target} is off the page`);
    }
    for (const [index, b] of points.slice(1).entries()) {
      const a = points[index]!;
      const line = {
        x: Math.min(a.x, b.x),
        y: Math.min(a.y, b.y),
        width: Math.abs(a.x - b.x),
        height: Math.abs(a.y - b.y),
      };
      for (const box of closed) if (overlap(line, box)) faults.push(`${source} → ${target} crosses ${box.path}`);
    }
  }
  return faults;
}

test("Terraform's overview says how a claim gets from new to Applied, and sets the rest beside that", () => {
  const { arrows } = layOutFirstView(claim)!;
  const plan = planOverview(claim)!;
  const labelOf = (path: string) =>
    arrows.find(({ role, target }) => role === "main" && target === path)?.label?.lines[0]?.text;
  expect(plan.main.flatMap(({ name, path }) => [labelOf(path) ?? "new", name]).join(" ")).toBe(
    "new Adopting done Checking done Awaiting Approve Initializing done Approved Plan Planning done Planned Apply Applying done Applied",
  );
  const namesOf = (wanted: string) =>
    plan.beside.flatMap(({ item, role }) => (role === wanted ? item.name : [])).sort();
  expect(namesOf("failure")).toEqual(["Error", "Invalid", "Recovering", "Rejected", "UnapprovedError"]);
  expect(namesOf("deletion")).toEqual(["Forgetting", "Gone", "Protected"]);
});

test("with no ready state, the main path ends in a final state, or as far from the start as it gets without an error", () => {
  const states: Outline["states"] = [
    { path: "", initial: "A" },
    { path: "A", transitions: [to("B", "Go"), { on: "error", name: "work", targets: ["Broken"] }] },
    { path: "B", transitions: [to("C", "Go")] },
    { path: "C" },
    { path: "Broken" },
  ];
  const plan = planOverview(withStates(states))!;
  expect(plan.main.map(({ name }) => name)).toEqual(["A", "B", "C"]);
  expect(plan.beside).toMatchObject([{ item: { name: "Broken" }, role: "failure" }]);
  const ending = states.with(2, { path: "B", transitions: [to("C", "Go"), to("Done", "End")] });
  expect(planOverview(withStates([...ending, { path: "Done", type: "final" }]))!.main.at(-1)!.name).toBe("Done");
});

test("a state's ways out are its own and the inherited ones, but none that it refuses or overrides", () => {
  const tree = withStates([
    { path: "", initial: "A", transitions: [to("B", "Stop"), to("B", "Skip"), to("B", "Try"), to("B", "Quit")] },
    {
      path: "A",
      transitions: [{ on: "event", name: "Stop", shields: true }, to("C", "Skip"), to("C", "Try", "mayTry")],
    },
    { path: "B", transitions: [{ on: "event", name: "*", shields: true }] },
    { path: "C", type: "final" },
  ]);
  const waysOf = (path: string) =>
    listWaysOut(tree, tree.states.get(path)!).map(({ line, targets }) => `${line.title} ${targets.join()}`);
  expect(waysOf("A")).toEqual(["Skip C", "Try [mayTry] C", "Try B", "Quit B"]);
  expect([waysOf("B"), waysOf("C")]).toEqual([[], []]);
});

test("nothing overlaps in an overview, whatever is open or selected, and every state can be reached by opening", () => {
  const check = (outline: Outline) => {
    const plan = planOverview(indexOutline(outline))!;
    const all = listAllItems(plan).map(({ path }) => path);
    for (const open of [new Set<string>(), new Set(all)]) {
      const layout = layOutOverview(plan, { open });
      expect(findFaults(layout), outline.kind).toEqual([]);
      for (const { path } of layout.boxes) {
        const chosen = layOutOverview(plan, { open, selected: path });
        expect(chosen.boxes).toEqual(layout.boxes);
        expect(findFaults(chosen), `${outline.kind} ${path}`).toEqual([]);
      }
    }
    const leaves = [...indexOutline(outline).states.values()].filter(
      ({ children, type, parent }) => children.length === 0 && !type?.endsWith("history") && !parent?.waitsFor,
    );
    expect(all).toEqual(expect.arrayContaining(leaves.map(({ path }) => path)));
  };
  [...builtIn, buildOutline(getCompiled(orchard))].forEach(check);
  const hooks = { task: () => fromPromise(async () => {}), used() {}, ran() {}, keepFailuresFromWildcards: false };
  fc.assert(
    fc.property(charts, (sketch) => check(buildOutline(compile(build(sketch, hooks))))),
    { seed: 4, numRuns: 40, endOnFailure: true },
  );
});

test("operands get an arrow for each direct wait, reversed for their removal", () => {
  const operands = [
    { name: "a" },
    { name: "b", requires: ["a"] },
    { name: "c", after: ["a"] },
    { name: "d", requires: ["a", "b", "c"] },
  ];
  const plan = planOverview(
    indexOutline(buildOutline(getCompiled(defineComposite({ resource: Shop, operands, cleanUp: "finalizer" })))),
  )!;
  const draw = (path: string) => listDependencies(layOutOverview(plan, { open: new Set([path]) })).sort();
  expect(draw("Operating.Installing")).toEqual(["a b", "a c", "b d", "c d"]);
  expect(draw("Removing")).toEqual(["b a", "c a", "d b", "d c"]);
});

test("a stored chart with no graph of its operands shows their regions, and one with a faulty graph still draws", () => {
  const rewrite = (waitsFor: string[] | undefined) =>
    indexOutline(
      parseOutline(JSON.stringify(outlineOf("Blog"), (key, value) => (key === "waitsFor" && value ? waitsFor : value))),
    );
  const { boxes } = layOutOverview(planOverview(rewrite(undefined))!, { open: new Set(["Operating.Installing"]) });
  expect(boxes.map(({ name }) => name)).toEqual(expect.arrayContaining(["Installing", "database", "Ready"]));
  const cyclic = layOutFirstView(rewrite(["web", "secret", "unknown"]))!;
  expect(cyclic.boxes.filter(({ shape }) => shape === "operand")).toHaveLength(5);
});

test("a compressed outline is refused if it is broken, or unpacks to too much", () => {
  const parse = (gzip: string) => () => parseOutline(JSON.stringify({ format: 1, omitted: 1, gzip }));
  expect(parse("AAAA")).toThrow("it is not gzip data");
  expect(parse(gzipSync(" ".repeat(5 * 1024 * 1024)).toString("base64"))).toThrow("at most 4 MiB");
  const huge = { ...outlineOf("Website"), controller: "x".repeat(5 * 1024 * 1024) };
  expect(() => parseOutline(formatOutline(huge))).toThrow("too much for an annotation");
});

test("a chart with hundreds of phases has no overview", () => {
  const many = Array.from({ length: 300 }, (_, index) => ({ path: `S${index}` }));
  expect(planOverview(withStates([{ path: "", initial: "S0" }, ...many]))).toBeUndefined();
});

test("a finding is marked on its state, or on the closed phase that hides it", () => {
  const finding = (state: string, machine?: string) => ({ state, machine, rule: "trap", problem: "", fix: "" });
  const findings = [finding("Open.Planned"), finding("Applying.Queued"), finding("")];
  expect([...assignFindings(findings, layOutFirstView(claim)!.boxes, () => []).keys()]).toEqual([
    "Open.Planned",
    "Applying",
  ]);
  const { boxes } = layOutFirstView(indexOutline(buildOutline(getCompiled(orchard))))!;
  expect([...assignFindings([finding("Asking", "harvest")], boxes, () => []).keys()]).toEqual(["harvest>Asking"]);
});
