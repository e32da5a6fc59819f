import { describe, expect, test } from "vitest";
import { spawnChild } from "xstate";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { listRuns } from "../../../src/core/checkpoint/machine-tree.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { judgeState } from "../../../src/core/status/health.ts";
import type { TaskOutcome } from "../../../src/core/step/task-reports.ts";
import { StatefulSet } from "../../../src/resource/built-in.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { CHANGED, chart, compile, nest, started, type StepHarness, Widget } from "./harness.ts";

const child = chart({
  Copying: { invoke: { src: "work", onDone: "Cooling" } },
  Cooling: { after: { 60000: "Copied" }, on: { Go: "Copied" } },
  Copied: { type: "final" },
});
const db = Widget.child(StatefulSet, () => ({ metadata: { name: "diary-db" } }));
const parent = (states: object, root: object = {}) => chart(states, root, { actors: { child, db } });
const invoking = { Busy: { invoke: { id: "kid", src: "child", onDone: "Idle" } }, Idle: {} };
const DONE = { type: "done", output: undefined } as const;

const treeOf = ({ controller }: StepHarness) => indexOutline(parseOutline(JSON.stringify(buildOutline(controller))));

function ask(harness: StepHarness, later = 0) {
  const tree = treeOf(harness);
  const metadata = { ...harness.object.metadata, managedFields: [{ time: new Date(harness.now).toISOString() }] };
  return explainObject(summarizeObject({ ...harness.object, metadata }, tree), tree, { now: harness.now + later });
}

/** Lets the first `count` running tasks, of whichever machine, report this outcome. */
function report(harness: StepHarness, outcome: TaskOutcome, count = Infinity) {
  const runs = listRuns(harness.controller.chart, harness.checkpoint)
    .toSorted((a, b) => a.path.join().localeCompare(b.path.join(), "en", { numeric: true }))
    .slice(0, count);
  harness.step(
    {},
    runs.map(({ task, path, record }) => ({ ...outcome, task, path, runId: record.runId })),
  );
  return harness;
}

describe("the outline", () => {
  const outline = buildOutline(compile(parent({ ...invoking, Idle: { invoke: { src: "db" } } }), { sends: [Widget] }));

  test("has child machines, child resources and sends", () => {
    expect(parseOutline(JSON.stringify(outline))).toMatchObject({
      sends: [{ kind: "Widget" }],
      states: [
        {},
        { invokes: [{ id: "kid", src: "child" }], transitions: [{ on: "done", name: "kid", targets: ["Idle"] }] },
        { tasks: [{ name: "db", child: "StatefulSet" }] },
      ],
      machines: [{ names: ["child"], states: [{}, { path: "Copying" }, { path: "Cooling" }, { path: "Copied" }] }],
    });
  });

  test("of a chart with none of these has no key for them", () => {
    expect(JSON.stringify(buildOutline(compile(chart({ A: { invoke: { src: "work" } } }))))).not.toMatch(
      /sends|machines|invokes|child/,
    );
  });

  const many = Array.from({ length: 1000 }, (_, index) => ({ path: index ? `S${index}` : "" }));
  const machine = (name: string, states: object[] = [{ path: "" }]) => ({ names: name.split(">"), states });
  test.for([
    [[machine("a", many), machine("b", many)], "2003 states, over the limit"],
    [[machine("a", [{ path: "", initial: "Busy" }])], 'a state that it lacks, "Busy"'],
    [[machine("a", [{ path: "A" }])], "must begin with the root"],
    [[machine("a"), machine("a")], "no two may have one name"],
    [[machine("a>b")], "must come after its parent"],
    [Array.from({ length: 257 }, (_, index) => machine(`m${index}`)), "256"],
  ] as const)("with faulty child machines is refused (%#)", ([machines, message]) => {
    expect(() => parseOutline(JSON.stringify({ ...outline, machines }))).toThrow(message);
  });
});

describe("why an object waits", () => {
  test("for a child machine's task, and then for its timer", () => {
    const harness = started(parent(invoking));
    expect(ask(harness)).toMatchObject({
      health: "working",
      why: expect.stringMatching(
        /^Waiting for the child machine kid in Copying, which waits for the task Copying\/work \(run id-\d\)\.$/,
      ),
    });
    expect(ask(report(harness, DONE))).toMatchObject({
      health: "waiting",
      why: "Waiting for the child machine kid in Cooling, which waits for an event (Go) or the timer Cooling/60000, due in 60s.",
    });
    expect(ask(harness, 120_000).why).toContain("No controller has responded to the timer kid>Cooling/60000 for 60s.");
  });

  test("for the innermost machine only", () => {
    const outer = chart(
      { Top: { invoke: { id: "mid", src: "middle" } } },
      {},
      { actors: { middle: parent(invoking) } },
    );
    expect(ask(report(started(outer), DONE))).toMatchObject({
      why: expect.stringContaining("for the child machine mid>kid in Cooling"),
      waitsFor: [],
    });
  });

  test("for a child machine's failing task", () => {
    const fail = (error: Error) => ask(report(started(parent(invoking)), { type: "failed", error }));
    expect(fail(new Error("No tape."))).toMatchObject({
      health: "failing",
      why: "The task Copying/work of the child machine kid failed and is being retried: No tape.",
      waitsFor: [],
    });
    expect(fail(new TerminalError("No tape."))).toMatchObject({
      health: "stalled",
      why: expect.stringContaining("of the child machine kid failed: No tape."),
    });
  });

  test("for 200 child machines, by state", () => {
    const entry = Array.from({ length: 200 }, (_, index) => spawnChild("child", { id: `i${index}` }));
    const harness = report(started(parent({ Idle: { entry } })), DONE, 150);
    expect(ask(report(harness, { type: "failed", error: new Error("No tape.") }, 10))).toMatchObject({
      why: "The task Copying/work of the child machine i150 (and of 9 more) failed and is being retried: No tape.",
      waitsFor: [
        expect.stringMatching(/^40 child machines in Copying, such as i160,/),
        expect.stringMatching(/^150 child machines in Cooling, such as i0,/),
      ],
    });
  });

  test("for an invoked machine before a spawned one, and not for a spawned one that rests", () => {
    const entry = [spawnChild("child", { id: "a" }), spawnChild("still", { id: "b" })];
    const actors = { child, other: child, still: chart({ Off: {} }) };
    const harness = started(chart({ Busy: { entry, invoke: { id: "kid", src: "other" } } }, {}, { actors }));
    expect(ask(report(harness, DONE)).why.match(/child machine \w+/g)).toEqual([
      "child machine kid",
      "child machine a",
    ]);
  });

  test("for a child resource", () => {
    const waiting = "StatefulSet diary-db has 0 of 1 replicas ready.";
    expect(ask(report(started(parent({ Busy: { invoke: { src: "db" } } })), { type: "alive", waiting }))).toMatchObject(
      {
        health: "working",
        why: "Waiting for StatefulSet diary-db: it has 0 of 1 replicas ready.",
      },
    );
  });

  test("for undecided messages, whatever else the mailbox holds", () => {
    const harness = started(chart({ Idle: {} }));
    const message = (id: string, rest: object = {}) => ({
      id,
      type: "Go",
      from: { kind: "Farm", namespace: "default", name: id },
      ...rest,
    });
    harness.status.mailbox = [
      null,
      message("x", { from: { name: { toString: 1 } } }),
      message("a", { outcome: "accepted" }),
    ];
    expect(ask(harness, 60_000).health).toBe("waiting");
    harness.status.mailbox.push(message("b"), message("c"));
    expect(ask(harness).why).toBe(
      "Waiting for the controller to accept or refuse the command Go from Farm default/b, and 1 more in the mailbox.",
    );
    expect(ask(harness, 60_000).why).toContain("No controller has responded to the command Go from Farm default/b");
  });

  test("for the regions that have yet to take a change", () => {
    const Idle = { on: { [CHANGED]: { actions: () => {} } } };
    const regions = {
      A: nest({ Idle }),
      B: nest({ Busy: { invoke: { src: "work", onDone: "Idle" } }, Idle }),
      C: nest({ Off: {} }),
    };
    const harness = started(chart(regions, { type: "parallel" }));
    harness.edit().step();
    expect(ask(harness, 60_000).why).toBe(
      "Waiting for the region B (in Busy) to take the latest change (generation 2).",
    );
    expect(ask(harness.edit(), 60_000).why).toContain("No controller has responded to generation 3");
  });
});

test("a region's health is that of the machine that it invokes, which is never a rest", () => {
  const harness = started(parent({ A: nest(invoking), B: nest({ Off: {} }) }, { type: "parallel" }));
  const judge = () => {
    const facts = { ...harness.checkpoint, leaves: ["A.Busy", "B.Off"], whole: undefined, isDeleting: false };
    return facts.leaves.map((leaf) => judgeState(facts, treeOf(harness), leaf));
  };
  expect(judge()).toEqual(["working", "resting"]);
  report(harness, { type: "failed", error: new Error("No tape.") });
  expect(judge()).toEqual(["failing", "resting"]);
  report(harness, DONE);
  expect(judge()).toEqual(["waiting", "resting"]);
});
