import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { and, not, or } from "xstate";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { buildCrdWithOutline, buildOutline } from "../../../src/core/outline/outline.ts";
import { formatPeriod, formatAge } from "../../../src/analysis/describe/format-duration.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { Deployment } from "../../../src/resource/built-in.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { matchesSelector, parseSelector } from "../../../src/resource/selector.ts";
import { StepHarness, CHANGED, chart, compile, DELETING, DEPENDENTS, EPOCH, nest, started } from "./harness.ts";

const MINUTE = 60_000;

/** `later` is how long after the last write the question is asked. */
function ask(harness: StepHarness, later = 0, leaseEnded?: number) {
  const tree = indexOutline(buildOutline(harness.controller));
  const metadata = { ...harness.object.metadata, managedFields: [{ time: new Date(harness.now).toISOString() }] };
  return explainObject(summarizeObject({ ...harness.object, metadata }, tree), tree, {
    now: harness.now + later,
    liveness: leaseEnded === undefined ? undefined : { is: "expired", lease: "ops/leader", at: leaseEnded },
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
    const harness = started(machine);
    harness.finish();
    return harness;
  };
  const guarded = (harness: StepHarness) => {
    harness.markDeleted().object.metadata.finalizers = [harness.controller.finalizer];
    return harness;
  };

  test("lists what a resting state waits for and accepts", () => {
    expect(ask(live())).toMatchObject({
      why: "Waiting for a command (Go or Set), or for the timer Live/300000, due in 5m and then every 5m, or for a change of the resource or a dependent.",
      waitsFor: [],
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
      why: "Waiting for the timer Live/300000, due in 5m.",
      waitsFor: [],
      commands: undefined,
    });
  });

  test("names a running task and its failure", () => {
    const harness = started(machine);
    harness.fail(new Error("down"));
    expect(ask(harness)).toMatchObject({ why: "The task Busy/work failed and is being retried: down.", waitsFor: [] });
    harness.fail(new TerminalError("hopeless"));
    expect(ask(harness)).toMatchObject({
      why: "The task Busy/work failed: hopeless. It is not retried until the resource or a dependent changes.",
      waitsFor: [],
    });
  });

  test.each<[string, () => StepHarness]>([
    ["Waiting for the controller to store the first checkpoint.", () => new StepHarness(machine)],
    ["The resource is paused. Remove the annotation kubactor.dev/paused to resume it.", () => live().pause()],
    [
      "The state Busy holds back the latest change (generation 2). Waiting for a state that takes it.",
      () => started(machine).edit(),
    ],
    ["Waiting for the controller to take the latest change (generation 2).", () => live().edit()],
    ["Waiting for the controller to accept or refuse the command Go.", () => live().post("Go")],
    ["Waiting for the controller to begin clean-up.", () => guarded(live())],
  ])("puts first: %s", (sentence, arrange) => {
    expect(ask(arrange()).why).toBe(sentence);
  });

  test("lists a failure that is not the first cause, with its error", () => {
    const harness = started(machine);
    harness.fail(new Error("down"));
    expect(ask(harness.pause()).waitsFor).toEqual(["the task Busy/work, which failed: down"]);
  });

  test("names the task that holds a deletion back before the finalizers", () => {
    expect(ask(guarded(started(machine)))).toMatchObject({
      why: "Waiting for the task Busy/work (run id-1).",
      waitsFor: [expect.stringContaining("these finalizers to be removed")],
    });
  });

  test("does not say that clean-up has yet to begin once it has", () => {
    const harness = live().markDeleted();
    harness.object.metadata.finalizers = ["a"];
    harness.step();
    expect(ask(harness)).toMatchObject({
      why: "The resource is being deleted. Waiting for these finalizers to be removed: a.",
      waitsFor: [],
    });
  });

  test("says why a checkpoint cannot be read", () => {
    const harness = live();
    harness.status.machine.format = 3;
    expect(ask(harness)).toMatchObject({
      why: "The checkpoint cannot be read: it has format 3, from a newer kubactor. Run a controller that can read it.",
      waitsFor: [],
    });
  });

  test("prefers the state's message to the names of its guards", () => {
    const rollingOut = (meta: object) => {
      const states = { RollingOut: { meta, always: { guard: "isAvailable", target: "Live" } }, Live: {} };
      return started(chart(states, {}, { guards: { isAvailable: () => false } }), { owns: [Deployment] });
    };
    expect(ask(rollingOut({}))).toMatchObject({ why: "Waiting for a guard to pass (isAvailable).", waitsFor: [] });
    expect(ask(rollingOut({ message: "0 of 1 replicas are ready" }))).toMatchObject({
      why: "0 of 1 replicas are ready.",
      waitsFor: ["a change of a dependent"],
    });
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
    const harness = live();
    harness.status.conditions = [{ type: "ReconcileFailed", status: "True", message: "spec.size: is unlucky" }];
    expect(ask(harness)).toMatchObject({
      health: "stalled",
      why: "spec.size: is unlucky. The resource is stalled (ReconcileFailed) until someone fixes the cause.",
    });
  });

  test("points out a task with no onDone", () => {
    const harness = started(chart({ Working: { invoke: { src: "work" } } }));
    harness.finish();
    expect(ask(harness)).toMatchObject({
      why: "The task Working/work has ended, but no onDone or onError left its state.",
      waitsFor: [],
    });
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
    ["generation 2", (harness: StepHarness) => harness.edit()],
    ["the command Go", (harness: StepHarness) => harness.post("Go")],
    [
      "the deletion",
      (harness: StepHarness) => (harness.markDeleted().object.metadata.finalizers = [harness.controller.finalizer]),
    ],
    ["the new resource", (harness: StepHarness) => (harness.object.status = {})],
  ] as const)("when %s has waited long, and not before", ([what, change]) => {
    const harness = started(machine);
    change(harness);
    expect(ask(harness, 5000).health).toBe("waiting");
    expect(ask(harness, 5 * MINUTE)).toMatchObject({
      health: "unanswered",
      why: `No controller has responded to ${what} for 5m. Check that the controller is running.`,
    });
  });

  test("is not said of a change that is held, paused or invalid, nor of a long task or a long rest", () => {
    const [busy, invalid] = [started(machine), started(machine)];
    busy.send("Go");
    invalid.edit({ size: "large" }).step();
    const harnesses = [started(machine), started(machine).edit().pause(), invalid, busy];
    expect(harnesses.map((harness) => ask(harness, 60 * MINUTE).health)).toEqual([
      "waiting",
      "paused",
      "stalled",
      "working",
    ]);
    expect(ask(busy.edit(), 60 * MINUTE).why).toBe(
      "The state Busy holds back the latest change (generation 2). Waiting for a state that takes it.",
    );
  });

  test("is said once the Lease has run out", () => {
    const harness = started(machine);
    expect(ask(harness, 10 * MINUTE, EPOCH + MINUTE).why).toContain("The controller's Lease expired 9m ago,");
    expect(ask(harness, 10 * MINUTE, EPOCH + MINUTE).health).toBe("unanswered");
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
    const harness = started(chart(states));
    expect(buildOutline(harness.controller).states[1]?.timers).toEqual([{ name: "60000", repeats }]);
    harness.tick(MINUTE);
    if (Object.keys(harness.checkpoint.tasks).length > 0) harness.finish();
    const armedAgain = Object.keys(harness.deadlines).length > 0;
    expect(
      armedAgain ? { changed: "stored", unchanged: "quietly", deferred: "deferred" }[harness.last.result] : undefined,
    ).toBe(repeats);
  });

  test("that repeats quietly is never overdue, and any other is", () => {
    const quiet = started(chart({ Resting: resting, Next: { ...task, tags: "idempotent" } }));
    expect(ask(quiet, 10.25 * MINUTE).why).toBe("Waiting for the timer Resting/60000, due in 45s and then every 1m.");
    expect(ask(started(chart({ Resting: resting, Next: task })), 10 * MINUTE).health).toBe("unanswered");
  });
});

test("commands are offered as the state would take them", () => {
  const inner = { on: { Go: { meta: { refusal: "not now." } }, Stop: { guard: "isLocked" } } };
  const outer = nest({ Inner: inner }, { on: { Go: "Done", Stop: "Done", Set: { guard: "isOpen", target: "Done" } } });
  const harness = started(
    chart({ Outer: outer, Done: {} }, {}, { guards: { isLocked: () => true, isOpen: () => true } }),
  );
  expect(ask(harness).commands).toEqual([
    { name: "Go", takes: false, refusal: "not now." },
    { name: "Stop", takes: true, guards: ["not isLocked"] },
    { name: "Set", takes: true, guards: ["isOpen"] },
  ]);
});

test("a chart too large for an annotation leaves word of that in its place", () => {
  const incompressible = (index: number) =>
    createHash("shake256", { outputLength: 120 }).update(String(index)).digest("base64");
  const states = Object.fromEntries(
    Array.from({ length: 1000 }, (_, index) => [`S${index}`, { description: incompressible(index) }]),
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
    "Waiting for the timer Resting/night, due in 20h and then after a newly computed delay.",
  );
  // A quiet timer stores no new deadline, so once the stored one has passed, the next is not known.
  expect(ask(nightly(["idempotent"]), 30 * HOUR).why).toBe(
    "Waiting for the timer Resting/night, whose delay is computed each time, and was 19h 54m when last stored.",
  );
});
