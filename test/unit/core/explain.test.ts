import { describe, expect, test } from "vitest";
import { explain } from "../../../src/core/explain.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { treeOf } from "../../../src/core/outline/tree.ts";
import { crdOf, outlineOf } from "../../../src/core/outline.ts";
import { standingOf } from "../../../src/core/standing.ts";
import { matchesSelector, parseSelector } from "../../../src/resource/selector.ts";
import { type Bench, CHANGED, chart, compile, DELETING, EPOCH, nest, started } from "./harness.ts";

const MINUTE = 60_000;

/** `later` is how long after the last write the question is asked. */
function ask(bench: Bench, later = 0, leaseEnded?: number) {
  const tree = treeOf(outlineOf(bench.controller));
  const metadata = { ...bench.object.metadata, managedFields: [{ time: new Date(bench.now).toISOString() }] };
  return explain(standingOf({ ...bench.object, metadata }, tree), tree, { now: bench.now + later, leaseEnded });
}

describe("no controller answers", () => {
  const machine = chart({
    Idle: { on: { [CHANGED]: "Busy", [DELETING]: "Gone", Go: "Busy" } },
    Busy: { invoke: { src: "work", onDone: "Idle" } },
    Gone: { type: "final" },
  });

  test.for([
    ["generation 2", (bench: Bench) => bench.edit()],
    ["the command Go", (bench: Bench) => bench.post("Go")],
    ["its deletion", (bench: Bench) => (bench.doom().object.metadata.finalizers = [bench.controller.finalizer])],
    ["its creation", (bench: Bench) => (bench.object.status = {})],
  ] as const)("when %s has waited long, and not before", ([what, change]) => {
    const bench = started(machine);
    change(bench);
    expect(ask(bench, 5000).health).toBe("waiting");
    expect(ask(bench, 5 * MINUTE)).toMatchObject({
      health: "unanswered",
      why: `It waits for a controller, since none has answered ${what} in 5m.`,
    });
  });

  test("is not said of a change that is held, paused or invalid, nor of a long task or a long rest", () => {
    const [busy, invalid] = [started(machine), started(machine)];
    busy.send("Go");
    invalid.edit({ size: "large" }).step();
    const benches = [started(machine), started(machine).edit().pause(), invalid, busy];
    expect(benches.map((bench) => ask(bench, 60 * MINUTE).health)).toEqual(["waiting", "paused", "stalled", "working"]);
    expect(ask(busy.edit(), 60 * MINUTE).why).toBe(
      "It waits for a state that takes generation 2, which Busy holds back.",
    );
  });

  test("is said once the Lease has run out, unless a step has been taken since", () => {
    const bench = started(machine);
    expect(ask(bench, 10 * MINUTE, EPOCH + MINUTE).why).toContain("the Lease of the last one ran out 9m ago");
    expect(ask(bench, 10 * MINUTE, EPOCH - MINUTE).health).toBe("waiting");
  });
});

describe("a timer", () => {
  const resting = { after: { [MINUTE]: "Next" } };
  const task = { invoke: { src: "work", onDone: "Resting" } };

  test.for([
    [undefined, { Resting: resting, Next: { on: { Go: "Resting" } } }],
    [undefined, { Resting: { after: { [MINUTE]: "Resting" } } }],
    ["stored", { Resting: { after: { [MINUTE]: { target: "Resting", reenter: true } } } }],
    ["stored", { Resting: resting, Next: task }],
    ["stored", { Resting: resting, Next: { always: "Resting" } }],
    ["quietly", { Resting: resting, Next: { ...task, tags: "idempotent" } }],
    [
      "quietly",
      {
        Resting: resting,
        Next: nest(
          { A: { invoke: { src: "work", onDone: "B" } }, B: { type: "final" } },
          { tags: "idempotent", onDone: "Resting" },
        ),
      },
    ],
  ] as const)("repeats %s in %j, as the core bears out", ([repeats, states]) => {
    const bench = started(chart(states));
    expect(outlineOf(bench.controller).states[1]?.timers).toEqual([{ name: "60000", repeats }]);
    bench.tick(MINUTE);
    if (Object.keys(bench.checkpoint.tasks).length > 0) bench.finish();
    const armedAgain = Object.keys(bench.deadlines).length > 0;
    expect(armedAgain ? { changed: "stored", unchanged: "quietly", lap: "lap" }[bench.last.result] : undefined).toBe(
      repeats,
    );
  });

  test("that repeats quietly is never overdue, and any other is", () => {
    const quiet = started(chart({ Resting: resting, Next: { ...task, tags: "idempotent" } }));
    expect(ask(quiet, 10.25 * MINUTE).why).toBe("It waits for the timer Resting/60000, due in 45s and then every 1m.");
    expect(ask(started(chart({ Resting: resting, Next: task })), 10 * MINUTE).health).toBe("unanswered");
  });
});

test("commands are offered as the state would take them", () => {
  const inner = { on: { Go: { meta: { refusal: "not now." } }, Stop: { guard: "isLocked" } } };
  const outer = nest({ Inner: inner }, { on: { Go: "Done", Stop: "Done", Set: { guard: "isOpen", target: "Done" } } });
  const bench = started(
    chart({ Outer: outer, Done: {} }, {}, { guards: { isLocked: () => true, isOpen: () => true } }),
  );
  expect(ask(bench).commands).toEqual([
    { name: "Go", takes: false, refusal: "not now." },
    { name: "Stop", takes: true, guards: ["not isLocked"] },
    { name: "Set", takes: true, guards: ["isOpen"] },
  ]);
});

test("a chart too large for an annotation leaves word of that in its place", () => {
  const states = Object.fromEntries(
    Array.from({ length: 1000 }, (_, index) => [`S${index}`, { description: "x".repeat(100) }]),
  );
  const text = crdOf(compile(chart(states))).metadata.annotations!["kubactor.dev/chart"]!;
  expect(() => parseOutline(text)).toThrow(/the chart takes \d+ KiB, too much for an annotation/);
});

test("label selectors read as kubectl's do", () => {
  const matches = (text: string) =>
    matchesSelector(parseSelector(text), { app: "web", "a.io/tier": "gold", empty: "" });
  const passing = [
    "",
    "app",
    "!other",
    "app=web",
    "app == web",
    "app!=db",
    "other!=x",
    "empty=",
    "a.io/tier in (tin, gold),app notin(db),",
  ];
  expect(passing.filter((text) => !matches(text))).toEqual([]);
  expect(["other", "!app", "app=db", "app=web,other", "app in (db)", "app notin (web)"].filter(matches)).toEqual([]);
  for (const text of ["app web", "=web", "!app=web", "app in web", "app in (a", "app=a b", "app>1"]) {
    expect(() => parseSelector(text), text).toThrow(/not a label selector|cannot be part of a label/);
  }
});
