import { describe, expect, test } from "vitest";
import { not, raise, stateIn } from "xstate";
import { CHANGED, chart, DELETING, DEPENDENTS, nest, note, started } from "../core/harness.ts";
import { check, cleanUp, found, takesEveryChange, live, maybe, task } from "./support.ts";

const HOUR = 3_600_000;
const withStart = (states: object) => chart({ ...states, Live: live, ...cleanUp }, takesEveryChange);

describe("deletion-can-wait", () => {
  test("behind a task that keeps failing", () => {
    const machine = withStart({ Working: task("Live") });
    expect(check(machine)).toMatchObject([
      { rule: "deletion-can-wait", state: "Working", problem: expect.stringContaining('"work" to succeed') },
    ]);
    const harness = started(machine).markDeleted();
    harness.fail(new Error("no"));
    harness.tick(HOUR);
    expect(harness.state).toBe("Working");
  });

  test.for<[string, object]>([
    ["an onError", task("Live", { onError: "Live" })],
    ["a deadline", { ...task("Live"), after: { 1000: "Live" } }],
    ["a handler", { ...task("Live"), on: live.on }],
  ])("not with %s", ([, Working]) => {
    const machine = withStart({ Working });
    expect(found(machine)).toEqual([]);
    const harness = started(machine);
    harness.fail(new Error("no"));
    harness.markDeleted().tick(HOUR);
    expect(harness.state).toBe("Closing");
  });

  test.for<[string, object, string]>([
    ["a command", { on: { Go: "Live" } }, 'the command "Go"'],
    ["a dependent", { on: { [DEPENDENTS]: "Live" } }, "a change of a dependent"],
    ["a guard", { always: { guard: maybe, target: "Live" } }, 'a guard on "always"'],
    ["a callback", { invoke: { src: "listen" }, on: { ping: "Live" } }, 'the event "ping"'],
    ["a guard on deletion", { on: { Go: "Live", [DELETING]: { guard: maybe, target: "Closing" } } }, DELETING],
    ["a guard on onError", task("Live", { onError: { guard: maybe, target: "Live" } }), "to succeed"],
  ])("for %s", ([, Waiting, words]) => {
    const machine = withStart({ Waiting });
    expect(check(machine)).toMatchObject([
      { rule: "deletion-can-wait", state: "Waiting", problem: expect.stringContaining(words) },
    ]);
    const harness = started(machine).markDeleted();
    harness.tick(HOUR);
    expect(harness.state).toBe("Waiting");
  });

  test("not for a guard that has its opposite beside it", () => {
    const always = [maybe, not(maybe)].map((guard) => ({ guard, target: "Live" }));
    expect(found(withStart({ Choosing: { always } }))).toEqual([]);
  });

  test("in a retry loop of which no state takes it", () => {
    const machine = (on: object) =>
      withStart({ Working: task("Live", { onError: "Pausing" }), Pausing: { after: { 1000: "Working" }, on } });
    expect(check(machine({}))).toMatchObject([{ problem: expect.stringContaining("in Working and Pausing") }]);
    expect(found(machine(live.on))).toEqual([]);
  });

  test("behind a shield, as one finding for all the states inside it", () => {
    const machine = (on: object) =>
      chart(
        { Busy: nest({ One: task("Two"), Two: task("#root.Live") }, { on }), Live: {}, ...cleanUp },
        { id: "root", on: { ...takesEveryChange.on, [DELETING]: ".Closing" } },
      );
    expect(check(machine({ [DELETING]: {} }))).toMatchObject([
      { state: "Busy", problem: expect.stringContaining("Busy.Two"), fix: expect.stringContaining("handler of Busy") },
    ]);
    expect(found(machine({}))).toEqual([]);
  });

  test("in a clean-up that waits for a person, but not for its own task or a dependent", () => {
    const machine = (Closing: object) => chart({ Live: live, ...cleanUp, Closing }, takesEveryChange);
    expect(found(machine({ on: { Go: "Gone" } }))).toEqual(["deletion-can-wait Closing"]);
    expect(found(machine(task("Gone")))).toEqual([]);
    expect(found(machine({ always: { guard: maybe, target: "Gone" } }))).toEqual([]);
  });

  test("not in an ordinary state that deletion passes through on purpose", () => {
    const states = {
      Live: { on: { Stop: "Draining", [DELETING]: "Draining" } },
      Draining: task("Drained"),
      Drained: { on: { Go: "Live", [DELETING]: "Gone" } },
      Gone: { type: "final" },
    };
    expect(found(chart(states, takesEveryChange))).toEqual([]);
  });

  test("not in a region whose neighbour takes it", () => {
    const states = { Main: nest({ Up: live }), Side: nest({ A: task("B"), B: { on: { Go: "A" } } }) };
    expect(found(chart({ P: { type: "parallel", states }, ...cleanUp }, takesEveryChange))).toEqual([]);
  });

  test("not in a machine with no finalizer", () => {
    expect(found(chart({ Working: task("Live"), Live: {} }, takesEveryChange))).toEqual([]);
  });
});

describe("deletion-never-ends", () => {
  test("a clean-up with no final state", () => {
    const machine = chart({ Live: live, Closing: task("Closed"), Closed: {} }, takesEveryChange);
    expect(check(machine)).toMatchObject([
      {
        rule: "deletion-never-ends",
        state: "Closed",
        route: [{ event: DELETING }, { event: "work.done" }],
        fix: expect.stringContaining('type: "final"'),
      },
    ]);
    expect(found(chart({ Live: live, ...cleanUp }, takesEveryChange))).toEqual([]);
  });

  test("a final state that is not at the top level ends nothing", () => {
    const Closing = nest({ Removing: task("Done"), Done: { type: "final" } });
    expect(found(chart({ Live: live, Closing }, takesEveryChange))).toEqual(["deletion-never-ends Closing.Done"]);
    expect(found(chart({ Live: live, ...cleanUp, Closing: { ...Closing, onDone: "Gone" } }, takesEveryChange))).toEqual(
      [],
    );
  });

  test("a failed clean-up with no way on", () => {
    const machine = (Failed: object) =>
      chart({ Live: live, ...cleanUp, Closing: task("Gone", { onError: "Failed" }), Failed }, takesEveryChange);
    expect(found(machine({}))).toEqual(["deletion-never-ends Failed"]);
    const harness = started(machine({})).markDeleted();
    harness.step();
    harness.fail(new Error("no"));
    harness.edit().tick(HOUR);
    expect(harness.state).toBe("Failed");
    expect(found(machine({ after: { 1000: "Closing" } }))).toEqual([]);
  });

  test("an ordinary state that leads to no handler", () => {
    const machine = chart({ Live: { on: { ...live.on, Stop: "Off" } }, Off: {}, ...cleanUp }, takesEveryChange);
    expect(found(machine)).toEqual(["deletion-never-ends Off"]);
  });

  test("a dead end is reported as that alone, until it is waived", () => {
    const machine = (meta?: object) =>
      chart({ Live: { on: { [DELETING]: "Closing", [CHANGED]: "Off" } }, Off: { meta }, ...cleanUp });
    expect(found(machine())).toEqual(["dead-end Off"]);
    expect(found(machine({ waive: { "dead-end": "It is off for good." } }))).toEqual(["deletion-never-ends Off"]);
  });

  test("states that hand the deletion to each other, though a command would lead out", () => {
    const states = {
      A: { on: { [DELETING]: "B", Go: "B" } },
      B: { on: { [DELETING]: "A", Go: "Live" } },
    };
    expect(found(withStart(states))).toEqual(["deletion-never-ends A"]);
    expect(started(withStart(states)).markDeleted().step().stall?.message).toContain("never rests");
  });

  test("a handler that only acts", () => {
    const machine = chart({ Live: { on: { [DELETING]: { actions: note("bye") } } } }, takesEveryChange);
    expect(found(machine)).toEqual(["deletion-never-ends Live"]);
  });

  test("a parallel root blames the region that cannot finish", () => {
    const Gone = { id: "gone", type: "final", entry: raise({ type: "gone" }) };
    const machine = (Side: object) =>
      chart(
        { Main: nest({ Up: { on: { [DELETING]: "Gone" } }, Gone }), Side },
        { ...takesEveryChange, type: "parallel" },
      );
    const following = (On: object) => machine(nest({ On, Off: { type: "final" } }));
    expect(found(machine(nest({ On: {} })))).toEqual(["deletion-never-ends Side.On"]);
    expect(found(following({ on: { gone: "Off" } }))).toEqual([]);
    expect(found(following({ always: { guard: stateIn("#gone"), target: "Off" } }))).toEqual([]);
  });
});
