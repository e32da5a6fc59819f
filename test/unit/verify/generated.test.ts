import fc from "fast-check";
import { expect, test } from "vitest";
import { activeNodes } from "../../../src/core/chart/chart.ts";
import { pathOf } from "../../../src/core/chart/state-nodes.ts";
import { analyzeReachability } from "../../../src/analysis/verify/reachable-states.ts";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import { build, COMMANDS, charts, moves } from "../core/generated-charts.ts";
import { CHANGED, chart, compile, DELETING, nest, started, Widget } from "../core/harness.ts";
import { check, found, maybe, task } from "./support.ts";

const hooks = { task: () => Widget.task(() => {}), ran() {}, used() {}, keepFailuresFromWildcards: false };

test("on generated charts it ends, and every state that the core enters is one that it found a way to", () => {
  const rules = new Set<string>();
  fc.assert(
    fc.property(charts, moves, (sketch, script) => {
      const controller = compile(build(sketch, hooks));
      for (const { rule, state } of verifyChart(controller)) {
        rules.add(rule);
        expect(controller.chart.nodes.has(state)).toBe(true);
      }

      const { reached, routes } = analyzeReachability(controller.chart, COMMANDS);
      const harness = started(controller);
      for (const { type, index } of script) {
        const running = Object.entries(harness.checkpoint.tasks).filter(([, { done }]) => !done);
        const name = running[index % running.length]?.[0].split("/")[1];
        if (type === "command") harness.send(COMMANDS[index % 3]!, index % 3 === 2 ? { data: index } : {});
        else if (type === "tick" || !name) harness.tick(100);
        else if (type === "resolve") harness.finish(name);
        else harness.fail("no", name);
        const missed = activeNodes(controller.chart, harness.checkpoint.state).filter(
          (node) => !reached.has(node) || (node.type === "atomic" && !routes.has(node)),
        );
        expect(missed.map(pathOf)).toEqual([]);
      }
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 60) },
  );
  expect([...rules]).toEqual(expect.arrayContaining(["unreachable", "never-takes-change"]));
});

function regions(count: number, onDeletion: unknown) {
  const parallel = (region: object, rest: object) => ({
    type: "parallel",
    states: Object.fromEntries(Array.from({ length: count }, (_, index) => [`part${index}`, region])),
    ...rest,
  });
  const waiting = (target: string) => ({ always: { guard: maybe, target } });
  const Done = { type: "final" };
  const up = nest({ Blocked: waiting("Ensuring"), Ensuring: task("Starting"), Starting: waiting("Done"), Done });
  const failing = { ...up, on: { Stop: "#root.Live" } };
  const down = nest({ Blocked: waiting("Removing"), Removing: task("Done"), Done });
  return chart(
    {
      Installing: parallel(failing, { onDone: "Live", on: { [DELETING]: onDeletion } }),
      Live: { tags: "ready", on: { [CHANGED]: "Installing", [DELETING]: "Removing" } },
      Removing: parallel(down, { onDone: "Gone" }),
      Gone: Done,
    },
    { id: "root" },
  );
}

test("a hundred parallel regions, whose product no search could list, pass", () => {
  expect(found(regions(100, "Removing"))).toEqual([]);
});

test("a fault that a hundred regions share is one finding", () => {
  expect(check(regions(100, {}))).toMatchObject([
    { rule: "deletion-can-wait", state: "Installing", problem: expect.stringContaining("and 295 more") },
  ]);
});
