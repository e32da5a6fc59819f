import { describe, expect, test } from "vitest";
import { and, not, or } from "xstate";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { buildCrdWithOutline, buildOutline } from "../../../src/core/outline/outline.ts";
import { formatPeriod, formatAge } from "../../../src/analysis/describe/format-duration.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { matchesSelector, parseSelector } from "../../../src/resource/selector.ts";
import { Bench, CHANGED, chart, compile, DELETING, DEPENDENTS, EPOCH, nest, started } from "./harness.ts";

const MINUTE = 60_000;

/** `later` is how long after the last write the question is asked. */
function ask(bench: Bench, later = 0, leaseEnded?: number) {
  const tree = indexOutline(buildOutline(bench.controller));
  const metadata = { ...bench.object.metadata, managedFields: [{ time: new Date(bench.now).toISOString() }] };
  return explainObject(summarizeObject({ ...bench.object, metadata }, tree), tree, {
    now: bench.now + later,
    leaseEnded,
  });
}

describe("what an object waits for", () => {
  const machine = chart(
    {
      Busy: { invoke: { src: "work", onDone: "Live" }, on: { [DELETING]: {} } },
      Live: {
        after: { 300000: "Busy" },
        always: { guard: "expired", target: "Busy" },
        on: { [CHANGED]: "Busy", [DEPENDENTS]: "Busy", Go: "Busy", Set: { guard: "expired", target: "Busy" } },
      },
      Cleaning: {},
    },
    { on: { [DELETING]: ".Cleaning" } },
    { guards: { expired: () => false } },
  );
  const live = () => {
    const bench = started(machine);
    bench.finish();
    return bench;
  };
  const guarded = (bench: Bench) => {
    bench.doom().object.metadata.finalizers = [bench.controller.finalizer];
    return bench;
  };

  test("lists what a resting state waits for and accepts", () => {
    expect(ask(live())).toMatchObject({
      waitsFor: [
        "a command (Go or Set)",
        "the timer Live/300000, due in 5m and then every 5m",
        "a change of the resource or a dependent",
      ],
      commands: [
        { name: "Go", takes: true },
        { name: "Stop", takes: false },
        { name: "Set", takes: true, guards: ["expired"] },
      ],
    });
  });

  test("says what the object alone shows if there is no chart", () => {
    const { object, now } = live();
    expect(explainObject(summarizeObject(object, undefined), undefined, { now })).toMatchObject({
      waitsFor: ["the timer Live/300000, due in 5m"],
      commands: undefined,
    });
  });

  test("names a running task and its failure", () => {
    const bench = started(machine);
    bench.fail(new Error("down"));
    expect(ask(bench).waitsFor).toEqual(["the task Busy/work, which is being retried after: down"]);
    bench.fail(new TerminalError("hopeless"));
    expect(ask(bench).waitsFor).toEqual([
      "a change of the resource or a dependent, since the task Busy/work failed for good: hopeless",
    ]);
  });

  test.each<[string, () => Bench]>([
    ["its first checkpoint", () => new Bench(machine)],
    ["the annotation kubactor.dev/paused to be removed", () => live().pause()],
    ["a state that takes generation 2", () => started(machine).edit()],
    ["its controller to take generation 2", () => live().edit()],
    ["its controller to decide the command Go", () => live().post("Go")],
    ["its controller to begin clean-up", () => guarded(live())],
  ])("puts first that it waits for %s", (line, arrange) => {
    expect(ask(arrange()).waitsFor[0]).toContain(line);
  });

  test("names the task that holds a deletion back before the finalizers", () => {
    expect(ask(guarded(started(machine))).waitsFor).toEqual([
      "the task Busy/work (run id-1)",
      expect.stringContaining("these finalizers to let its deletion finish"),
    ]);
  });

  test("does not say that clean-up has yet to begin once it has", () => {
    const bench = live().doom();
    bench.object.metadata.finalizers = ["a"];
    bench.step();
    expect(ask(bench).waitsFor).toEqual(["these finalizers to let its deletion finish: a"]);
  });

  test("says why a checkpoint cannot be read", () => {
    const bench = live();
    bench.status.machine.format = 2;
    expect(ask(bench).waitsFor).toEqual([
      "a controller that can read its checkpoint (it has format 2, from a newer kubactor)",
    ]);
  });

  test("lets {} shield a command from a wildcard, in whichever order they are written", () => {
    expect(ask(started(chart({ Idle: { on: { "*": "Next", Go: {} } }, Next: {} }))).commands).toMatchObject([
      { name: "Go", takes: false },
      { name: "Stop", takes: true },
      { name: "Set", takes: true },
    ]);
  });

  test("gives spans in their largest unit", () => {
    expect([-5, 119_000, 120_000, 7_200_000, 172_800_000].map(formatAge)).toEqual(["0s", "119s", "2m", "2h", "2d"]);
    expect([0, 250, 1500, 5_400_000, 7_775_999_878].map(formatPeriod)).toEqual([
      "0s",
      "250ms",
      "1s 500ms",
      "1h 30m",
      "90d",
    ]);
  });

  test("takes the cause from a controller's own Failed condition", () => {
    const bench = live();
    bench.status.conditions = [{ type: "ReconcileFailed", status: "True", message: "spec.size: is unlucky" }];
    expect(ask(bench)).toMatchObject({
      health: "stalled",
      why: expect.stringContaining("ReconcileFailed: spec.size: is unlucky"),
    });
  });

  test("points out a task with no onDone", () => {
    const bench = started(chart({ Working: { invoke: { src: "work" } } }));
    bench.finish();
    expect(ask(bench).waitsFor).toEqual([expect.stringContaining("no onDone or onError left its state")]);
  });

  test("spells out combined guards", () => {
    const guards = { a: () => false, b: () => false };
    const states = { Idle: { on: { Go: { guard: and(["a", not(or(["a", "b"]))]), target: "Idle" } } } };
    expect(ask(started(chart(states, {}, { guards }))).commands?.[0]).toMatchObject({ guards: ["a and not (a or b)"] });
  });
});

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
    expect(buildOutline(bench.controller).states[1]?.timers).toEqual([{ name: "60000", repeats }]);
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
  const text = buildCrdWithOutline(compile(chart(states))).metadata.annotations!["kubactor.dev/chart"]!;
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

test("a computed delay is not taken for a period", () => {
  const HOUR = 60 * MINUTE;
  const untilNight = ({ context }: any) => 24 * HOUR - ((context.now + 4.1 * HOUR) % (24 * HOUR));
  const nightly = (tags: string[]) =>
    started(
      chart(
        { Resting: { after: { night: "Busy" } }, Busy: { tags, invoke: { src: "work", onDone: "Resting" } } },
        {},
        { delays: { night: untilNight } },
      ),
    );
  expect(ask(nightly([])).why).toBe(
    "It waits for the timer Resting/night, due in 20h and then after a delay that is computed anew.",
  );
  // A lap stores no new deadline, so once the stored one has passed, the next is not known.
  expect(ask(nightly(["idempotent"]), 30 * HOUR).why).toBe(
    "It waits for the timer Resting/night, whose delay is computed anew each time, and was 19h 54m when last stored.",
  );
});
