import { describe, expect, test } from "vitest";
import { enqueueActions, forwardTo, sendParent, sendTo, spawnChild } from "xstate";
import { formatOpenFindings, listOpenFindings } from "../../../src/cli/commands/verify.ts";
import { defineController } from "../../../src/core/controller.ts";
import { Deployment } from "../../../src/resource/built-in.ts";
import { CHANGED, chart, DELETING, nest, Widget } from "../core/harness.ts";
import { check, maybe, task } from "./support.ts";

const End = { type: "final" };
const Ready = { tags: "ready", on: { [CHANGED]: "Busy" } };
const member = Widget.child(Deployment, () => ({ metadata: { name: "web" } }));
const working = chart({ A: task("End"), End });
const asking = chart({ A: { on: { Go: "End" } }, End });
const forwardGo = { on: { Go: { actions: forwardTo("kid") } } };
const kid = (onDone: unknown, rest: object = {}) => ({ invoke: { id: "kid", src: "child", onDone, ...rest } });
const parent = (child: unknown, states: object, root: object = {}) =>
  chart(states, root, { actors: { child, member } });
const invoking = (child: unknown, state: object = {}) => parent(child, { Busy: { ...kid("Ready"), ...state }, Ready });
const found = (machine: Parameters<typeof check>[0]) =>
  check(machine).flatMap(({ rule, machine: name, state, waived }) =>
    waived ? [] : `${rule} ${name ? `${name}>` : ""}${state}`,
  );

describe("an invoked machine", () => {
  test("is a way out of its state only if it can finish", () => {
    expect(found(invoking(working))).toEqual([]);
    expect(check(invoking(chart({ A: {} })))).toMatchObject([
      { rule: "unreachable", state: "Ready", fix: expect.stringContaining('"child" never finishes') },
      { rule: "never-takes-change", state: "Busy" },
    ]);
  });

  test("needs an onDone, and is started again by a change only with reenter", () => {
    const states = { Busy: { ...kid(undefined), on: { [CHANGED]: "Ready" } }, Ready };
    expect(found(parent(working, states))).toEqual(["stuck-after-task Busy"]);
    expect(found(invoking(working, { on: { [CHANGED]: "Busy" } }))).toEqual(["task-not-restarted Busy"]);
  });

  test("makes a busy loop only if it never pauses", () => {
    const looping = (child: unknown) =>
      parent(child, { Busy: { ...kid({ target: "Busy", reenter: true }), on: { [CHANGED]: { actions: () => {} } } } });
    expect(found(looping(working))).toEqual(["never-rests Busy"]);
    expect(found(looping(chart({ A: { after: { 1000: "End" } }, End })))).toEqual([]);
  });

  test("is checked itself, at any depth", () => {
    const inner = chart({ A: task("End"), Lost: {}, End });
    expect(found(invoking(parent(inner, { Busy: kid("End"), End })))).toEqual(["unreachable child>child>Lost"]);
  });

  test("is named in the heading of its finding", () => {
    const machine = invoking(chart({ A: task("End"), Lost: {}, End }));
    expect(formatOpenFindings(listOpenFindings([defineController({ resource: Widget, machine })]))).toContain(
      "  unreachable in Lost of the child machine child",
    );
  });

  test("may rest unfinished, unless its parent waits for nothing else", () => {
    const failing = (meta?: object) => chart({ A: task("End", { onError: "Failed" }), Failed: { meta }, End });
    const escape = { on: { [CHANGED]: "Ready" } };
    expect(found(invoking(failing()))).toEqual(["dead-end child>Failed"]);
    expect(found(invoking(failing(), escape))).toEqual([]);
    const waived = failing({ waive: { "dead-end": "A person looks." } });
    expect([found(invoking(waived)), found(invoking(waived, escape))]).toEqual([[], []]);
  });
});

describe("events between machines", () => {
  test("a parent knows what its child sends", () => {
    const child = chart({ A: { entry: sendParent({ type: "Half" }), ...task("End") }, End });
    expect(found(invoking(child, { on: { Half: "Ready" } }))).toEqual([]);
    expect(found(invoking(child, { on: { Whole: "Ready" } }))).toEqual(["unknown-event Busy"]);
  });

  test.for([
    [forwardGo, []],
    [{ entry: sendTo("kid", { type: "Go" }) }, []],
    [{ entry: sendTo("kid", () => ({ type: "Go" })) }, []],
    [{ on: { Stop: { actions: forwardTo("kid") } } }, ["unknown-event child>A"]],
    [{}, ["unknown-event child>A"]],
  ] as const)("a child knows what its parent sends (%#)", ([state, expected]) => {
    expect(found(invoking(asking, state))).toEqual(expected);
  });

  test("a child gets a held event only if it is forwarded", () => {
    const child = chart({ A: { on: { [CHANGED]: "End" } }, End });
    expect(found(invoking(child))).toEqual(["unknown-event child>A"]);
    expect(found(invoking(child, { on: { [CHANGED]: { actions: forwardTo("kid") } } }))).toEqual([]);
  });

  test.for([
    [spawnChild("child", { id: "one" }), []],
    [spawnChild("child", { id: () => "one" }), []],
    [enqueueActions(() => {}), []],
    [spawnChild("child", { id: "two" }), ["unknown-event Busy", "unknown-event Busy"]],
  ] as const)("sendTo and a done event need an id that a child can have (%#)", ([entry, expected]) => {
    const on = {
      [CHANGED]: { actions: sendTo("one", { type: "Go" }) },
      "xstate.done.actor.one": { actions: () => {} },
    };
    expect(found(parent(working, { Busy: { entry, on } }))).toEqual(expected);
  });
});

describe("deletion", () => {
  const Live = { tags: "ready", on: { [CHANGED]: { actions: () => {} }, [DELETING]: "Closing" } };

  test.for([
    [working, kid("End"), []],
    [working, { invoke: { src: "member", onDone: "End" } }, []],
    [asking, { ...kid("End", { onError: "End" }), ...forwardGo }, ["deletion-can-wait Closing"]],
    [asking, { ...kid("End"), ...forwardGo, after: { 1000: "End" } }, []],
    [chart({ A: {} }), kid("End"), ["unreachable End", "deletion-never-ends Closing"]],
  ] as const)("a clean-up that waits for a child (%#)", ([child, Closing, expected]) => {
    expect(found(parent(child, { Live, Closing, End }))).toEqual(expected);
  });

  test.for([
    [working, kid("Live", { onError: "Live" }), 'the child machine "kid" to finish'],
    [chart({ A: task("End", { onError: "End" }), End }), kid("Live"), undefined],
    [working, { invoke: { src: "member", onDone: "Live", onError: "Live" } }, 'the Deployment of "member" to be ready'],
  ] as const)("a state that holds a deletion back for a child (%#)", ([child, Busy, awaited]) => {
    expect(check(parent(child, { Busy, Live, Closing: task("End"), End })).map(({ problem }) => problem)).toEqual(
      awaited ? [`A deletion can wait for ever in Busy: it needs ${awaited}.`] : [],
    );
  });
});

test.for([
  [{ on: { [CHANGED]: "Idle" } }, []],
  [{ after: { 1000: "Idle" } }, []],
  [End, []],
  [{}, ["never-takes-change B.Off"]],
] as const)("every region that handles a change must be able to take it (%#)", ([Off, expected]) => {
  const regions = {
    A: nest({ Idle: { on: { [CHANGED]: { actions: () => {} } } } }),
    B: nest({ Idle: { on: { [CHANGED]: { actions: () => {} }, Stop: "Off" } }, Off }),
    C: nest({ Idle: {} }),
  };
  expect(found(chart(regions, { type: "parallel" }))).toEqual(expected);
});

test("a rolling upgrade with a backup machine and a child resource has no finding", () => {
  const upgrade = nest({
    HandingOver: task([{ guard: maybe, target: "Rolling" }, { target: "Halted" }]),
    Rolling: { invoke: { src: "member", onDone: "Next", onError: "Halted" } },
    Next: { always: [{ guard: maybe, target: "HandingOver" }, { target: "#root.Running" }] },
    Halted: { tags: "stalled", on: { [CHANGED]: "HandingOver" } },
  });
  const states = {
    Running: { tags: "ready", after: { 86_400_000: "BackingUp" }, on: { [CHANGED]: "Upgrading" } },
    BackingUp: { invoke: { src: "child", onDone: "Running" } },
    Upgrading: upgrade,
  };
  expect(found(parent(working, states, { id: "root" }))).toEqual([]);
});
