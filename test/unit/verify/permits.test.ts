import { describe, expect, test } from "vitest";
import { spawnChild } from "xstate";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import { ConfigMap } from "../../../src/resource/built-in.ts";
import { CHANGED, chart, compile, DELETING, nest, Widget } from "../core/harness.ts";
import { check, cleanUp, found, live, maybe, task } from "./support.ts";

const permits = {
  a: Widget.permit({ name: "a", limit: 1 }),
  b: Widget.permit({ name: "b", limit: 1 }),
  c: Widget.permit({ name: "c", limit: 1 }),
  keyed: Widget.permit({ name: "a", limit: 1, key: () => "other" }),
  open: Widget.permit({ name: "open", limit: Infinity }),
  nightly: Widget.schedule(() => ({ cron: "@daily" })),
};
const machineOf = (states: object, actors: object = {}, root: object = {}) =>
  chart(states, { id: "root", ...root }, { actors: { ...permits, ...actors } });
const Idle = { tags: "ready", on: { [CHANGED]: "First" } };
const under = (src: string, Inner: object, rest: object = {}) => nest({ Inner }, { invoke: { src }, ...rest });
const nested = (outer: string, inner: string, next = "Idle") => under(outer, under(inner, task(`#root.${next}`)));

test("a roll-out with a schedule, a permit and a state that keeps it has no findings", () => {
  const backup = chart({ Copying: task("Copied"), Copied: { type: "final" } });
  const member = Widget.child(ConfigMap, () => ({ metadata: { name: "member" } }));
  const states = {
    Running: { tags: "ready", invoke: { src: "nightly", onDone: "BackingUp" }, on: { [CHANGED]: "Upgrading" } },
    BackingUp: { invoke: { src: "backup", onDone: "Running" } },
    Upgrading: nest(
      {
        Queued: {},
        HandingOver: task([{ guard: maybe, target: "Rolling" }, { target: "Halted" }]),
        Rolling: { invoke: { src: "member", onDone: "Next", onError: "Halted" } },
        Next: { always: [{ guard: maybe, target: "HandingOver" }, { target: "#root.Running" }] },
        Halted: { tags: "stalled", on: { [CHANGED]: "HandingOver" } },
      },
      { invoke: { src: "a", onDone: ".HandingOver" } },
    ),
  };
  expect(found(machineOf(states, { backup, member }))).toEqual([]);
  expect(found(machineOf({ ...states, ...cleanUp }, { backup, member }, { on: { [DELETING]: ".Closing" } }))).toEqual(
    [],
  );
});

describe("permit-order", () => {
  test("names both places of an opposite order, and passes one that agrees", () => {
    const findings = check(machineOf({ First: nested("a", "b", "Second"), Second: nested("b", "a"), Idle }));
    expect(findings.map(({ rule, state }) => `${rule} ${state}`)).toEqual([
      "permit-order First.Inner",
      "permit-order Second.Inner",
    ]);
    expect(findings[0]!.problem).toContain(
      "the permit b while it holds a, but state Second.Inner asks for a while it holds b.",
    );
    expect(found(machineOf({ First: nested("a", "b", "Second"), Second: nested("a", "b"), Idle }))).toEqual([]);
  });

  test("finds a cycle of three", () => {
    const states = {
      First: nested("a", "b", "Second"),
      Second: nested("b", "c", "Third"),
      Third: nested("c", "a"),
      Idle,
    };
    expect(found(machineOf(states))).toHaveLength(3);
  });

  test("follows an invoked machine, but not a spawned one", () => {
    const kid = machineOf({ Asking: under("b", task("#root.End")), End: { type: "final" } });
    const withKid = (Inner: object) => machineOf({ First: under("a", Inner), Second: nested("b", "a"), Idle }, { kid });
    expect(check(withKid({ invoke: { src: "kid", onDone: "#root.Second" } }))).toMatchObject([
      { state: "Second.Inner", problem: expect.stringContaining("state Asking of the child machine kid") },
      { state: "Asking", machine: "kid", rule: "permit-order" },
    ]);
    expect(found(withKid({ entry: spawnChild("kid", { id: "kid" }), ...task("#root.Second") }))).toEqual([]);
  });

  test("compares the controllers that are checked together, and a waiver for that is never unused", () => {
    const meta = { waive: { "permit-order": "They never run at once." } };
    const one = { ...compile(machineOf({ First: { ...nested("a", "b"), meta }, Idle })), commands: {} };
    const other = compile(machineOf({ First: nested("b", "a"), Idle }), { name: "others" });
    expect(verifyChart(one)).toEqual([]);
    expect(verifyChart(one, [other])).toMatchObject([
      { problem: expect.stringContaining("of the controller others"), waived: "They never run at once." },
    ]);
  });

  test("finds a permit inside itself, and takes the permits of one state in the order of their names", () => {
    expect(found(machineOf({ First: nested("a", "a"), Idle }))).toEqual(["permit-order First.Inner"]);
    expect(found(machineOf({ First: nested("a", "keyed"), Idle }))).toEqual([]);
    const both = (other: string) => ({ invoke: [{ src: "a" }, { src: other }, { src: "work", onDone: "Idle" }] });
    expect(found(machineOf({ First: both("b"), Idle }))).toEqual([]);
    expect(found(machineOf({ First: both("b"), Idle: { ...Idle, ...nested("b", "a") } }))).toContain(
      "permit-order First",
    );
    expect(found(machineOf({ First: both("open"), Idle }))).toEqual([]);
  });
});

describe("permit-never-released", () => {
  const looping = (src: string) =>
    nest({ Working: task("Done"), Done: { ...live, on: { ...live.on, [CHANGED]: "Working" } } }, { invoke: { src } });
  const root = { on: { [DELETING]: ".Closing" } };

  test("finds a state that only a deletion leaves, unless the permit has no limit", () => {
    expect(found(machineOf({ First: looping("a"), ...cleanUp }, {}, root))).toEqual(["permit-never-released First"]);
    expect(found(machineOf({ First: looping("open"), ...cleanUp }, {}, root))).toEqual([]);
  });

  test("does not take the grant for a way out of a state that a holder ends up in", () => {
    const inner = { Queued: {}, Working: task("#root.Idle", { onError: "Halted" }), Halted: { tags: "stalled" } };
    const First = nest(inner, { invoke: { src: "a", onDone: ".Working" } });
    expect(found(machineOf({ First, Idle }))).toEqual(["permit-never-released First.Halted"]);
    expect(found(machineOf({ First: { ...First, on: { Stop: "Idle" } }, Idle }))).toEqual([]);
  });

  test("passes a permit that its grant, another region or the end of the clean-up releases", () => {
    expect(found(machineOf({ First: { invoke: { src: "a", onDone: "Idle" } }, Idle }))).toEqual([]);
    const regions = { Holding: under("a", {}), Working: nest({ Busy: task("#root.Idle") }) };
    expect(found(machineOf({ First: { type: "parallel", states: regions }, Idle }))).toEqual([]);
    const closing = { Closing: under("a", task("#root.Gone")), Gone: { type: "final" } };
    expect(found(machineOf({ First: Idle, ...closing }, {}, root))).toEqual([]);
  });

  test("finds one in a child machine only if its parent never stops it", () => {
    const kid = machineOf({ Holding: under("a", { after: { 1000: { target: "Inner", reenter: true } } }) });
    const parent = (target?: string) =>
      machineOf(
        {
          First: {
            tags: "ready",
            invoke: { src: "kid" },
            on: { [CHANGED]: { target, reenter: true, actions: () => {} } },
          },
        },
        { kid },
      );
    expect(found(parent())).toEqual(["permit-never-released Holding"]);
    expect(found(parent("First"))).toEqual([]);
  });
});

test("a permit need not be restarted for a change, and its onError never fires", () => {
  const First = under("a", task("#root.Idle"), { on: { [CHANGED]: { actions: () => {} } } });
  expect(found(machineOf({ First, Idle }))).toEqual([]);
  const failing = { ...First, invoke: { src: "a", onError: "Failed" } };
  expect(check(machineOf({ First: failing, Failed: Idle, Idle }))).toMatchObject([
    { rule: "unreachable", fix: expect.stringContaining("A permit never fails") },
  ]);
});

test.for([
  ["a", "the permit a to be granted"],
  ["nightly", 'the schedule "nightly" to be due'],
])("a deletion that waits for %s is told to use an after, not an onError", ([src, awaited]) => {
  const states = {
    First: { invoke: { src, onDone: "Live" } },
    Live: { ...live, on: { ...live.on, [CHANGED]: "First" } },
  };
  expect(check(machineOf({ ...states, ...cleanUp }))).toMatchObject([
    { problem: expect.stringContaining(awaited!), fix: expect.stringMatching(/with an after\.$/) },
  ]);
});
