import { describe, expect, test } from "vitest";
import { assign, enqueueActions, raise } from "xstate";
import { CHANGED, chart, DELETING, DEPENDENTS, nest, note, started } from "../core/harness.ts";
import { check, found, takesEveryChange, maybe, task } from "./support.ts";

describe("unreachable", () => {
  test("a state that nothing leads to is one finding, with all that lies in and behind it", () => {
    const machine = chart(
      { A: {}, Behind: {}, Lost: nest({ X: {}, Y: {} }, { on: { Go: "Behind" } }) },
      takesEveryChange,
    );
    expect(check(machine)).toMatchObject([
      { rule: "unreachable", state: "Lost", route: undefined, problem: expect.stringContaining("So Behind cannot") },
    ]);
  });

  test("states that lead only to each other are one finding", () => {
    expect(found(chart({ A: {}, B: { on: { Go: "C" } }, C: { on: { Go: "B" } } }, takesEveryChange))).toEqual([
      "unreachable B",
    ]);
  });

  test("a transition behind one with no guard leads nowhere, and behind a guard it does", () => {
    const machine = (guard?: unknown) =>
      chart({ A: { on: { Go: [{ guard, target: "B" }, { target: "C" }] } }, B: {}, C: {} }, takesEveryChange);
    expect(check(machine())).toMatchObject([{ state: "C", problem: expect.stringContaining("never fires") }]);
    expect(found(machine(maybe))).toEqual([]);
  });

  test("a handler that every inner state shields leads nowhere", () => {
    const machine = (Y: object) =>
      chart({ A: nest({ X: { on: { Go: {}, Stop: "Y" } }, Y }, { on: { Go: "B" } }), B: {} }, takesEveryChange);
    expect(found(machine({ on: { Go: {} } }))).toEqual(["unreachable B"]);
    expect(found(machine({}))).toEqual([]);
  });

  test("a state that an always passes through takes no event", () => {
    const machine = (guard?: unknown) =>
      chart({ A: { always: { guard, target: "B" }, on: { Go: "C" } }, B: {}, C: {} }, takesEveryChange);
    expect(found(machine())).toEqual(["unreachable C"]);
    expect(found(machine(maybe))).toEqual([]);
  });

  test("a parallel state is done only if every region can be", () => {
    const machine = (on: object) => {
      const region = (on: object) => nest({ Busy: { on }, Done: { type: "final" } });
      const states = { L: region({ Go: "Done" }), R: region(on) };
      return chart({ P: { type: "parallel", states, onDone: "After" }, After: {} }, takesEveryChange);
    };
    expect(found(machine({}))).toEqual(["unreachable P.R.Done"]);
    expect(found(machine({ Stop: "Done" }))).toEqual([]);
  });

  test("shallow history enters the initial state of a child that was entered elsewhere, and deep history does not", () => {
    const machine = (history: string) => {
      const Inner = nest({ First: {}, Second: {} });
      const Work = nest({ Idle: { on: { Go: "Inner.Second" } }, Inner, h: { type: "history", history } });
      return chart({ Work: { ...Work, on: { Stop: "Away" } }, Away: { on: { Go: "Work.h" } } }, takesEveryChange);
    };
    expect(found(machine("deep"))).toEqual(["unreachable Work.Inner.First"]);
    const harness = started(machine("shallow"));
    for (const command of ["Go", "Stop", "Go"]) harness.send(command);
    expect(harness.state).toBe("Work.Inner.First");
    expect(found(machine("shallow"))).toEqual([]);
  });
});

describe("dead-end", () => {
  const machine = (Failed: object) =>
    chart({ Working: task("Live", { onError: "Failed" }), Live: { on: { [CHANGED]: "Working" } }, Failed });

  test("a state with no way out is found with the way there, and the machine does stay in it", () => {
    expect(check(machine({}))).toMatchObject([
      { rule: "dead-end", state: "Failed", route: [{ from: "Working", event: "work.error", to: "Failed" }] },
    ]);
    const harness = started(machine({}));
    harness.fail(new Error("no"));
    harness.edit().changeDependent();
    expect([harness.state, harness.status.observedGeneration]).toEqual(["Failed", 1]);
  });

  test("a timer is a way out", () => {
    expect(found(machine({ after: { 1000: "Working" } }))).toEqual([]);
  });

  test("a wildcard is a way out", () => {
    expect(found(machine({ on: { "*": "Working" } }))).toEqual([]);
  });

  test("regions that all finish, with no onDone, are one finding", () => {
    const region = nest({ Busy: task("Done"), Done: { type: "final" } });
    const P = { type: "parallel", states: { L: region, R: region } };
    expect(check(chart({ P }))).toMatchObject([
      { rule: "dead-end", state: "P", fix: expect.stringContaining("onDone") },
    ]);
    expect(found(chart({ P: { ...P, onDone: "Live" }, Live: { on: { [CHANGED]: "P" } } }))).toEqual([]);
  });

  test("a region may stand still while another works, or leads out", () => {
    const machine = (R: object) =>
      chart({ P: { type: "parallel", states: { L: {}, R } }, Live: { id: "live", on: { [CHANGED]: "P" } } });
    expect(found(machine(nest({ A: task("#live") })))).toEqual([]);
    const states = { L: {}, R: nest({ A: task("B"), B: { on: { [CHANGED]: "A" } } }) };
    expect(found(chart(states, { type: "parallel" }))).toEqual([]);
  });
});

describe("never-takes-change", () => {
  const machine = (on: object) =>
    chart({
      Setup: { on: { [CHANGED]: { actions: note("seen") }, Go: "On" } },
      On: { on: { Stop: "Off" } },
      Off: { on },
    });

  test("a loop with no handler is one finding, and the change does stay held", () => {
    expect(found(machine({ Go: "On" }))).toEqual(["never-takes-change On"]);
    const harness = started(machine({ Go: "On" }));
    harness.send("Go");
    harness.edit().step();
    for (const command of ["Stop", "Go"]) harness.send(command);
    expect([harness.state, harness.status.observedGeneration]).toEqual(["On", 1]);
  });

  test("states that hold the change for a later one are fine", () => {
    expect(found(machine({ Go: "Setup" }))).toEqual([]);
  });

  test("a wildcard takes no change, and a shield hides the handler above it", () => {
    expect(found(chart({ A: { on: { "*": { actions: note("any") } } } }))).toEqual(["never-takes-change A"]);
    const shielded = { on: { [CHANGED]: {}, Go: { actions: note("go") } } };
    expect(found(chart({ A: { on: { Go: "B" } }, B: shielded }, takesEveryChange))).toEqual(["never-takes-change B"]);
  });

  test("a handler in a state that an always passes through does not count", () => {
    const Check = { always: "Wait", on: { [CHANGED]: "Wait" } };
    expect(found(chart({ Check, Wait: { after: { 1000: "Check" } } }))).toEqual(["never-takes-change Check"]);
  });

  test("regions that all lack a handler are one finding", () => {
    const region = nest({ A: { on: { Go: "B" } }, B: { on: { Go: "A" } } });
    expect(found(chart({ L: region, R: region }, { type: "parallel" }))).toEqual(["never-takes-change"]);
  });
});

describe("task-not-restarted", () => {
  const machine = (handler: unknown, event = CHANGED) =>
    chart({ Working: { ...task("Live"), on: { [event]: handler } }, Live: { on: { [CHANGED]: "Working" } } });
  const restarts = (handler: unknown) => {
    const harness = started(machine(handler));
    const before = harness.checkpoint.tasks["Working/work"]!.runId;
    harness.edit().step();
    expect(harness.status.observedGeneration).toBe(2);
    return harness.checkpoint.tasks["Working/work"]!.runId !== before;
  };

  test.for([
    ["a self-target", "Working"],
    ["a handler that only logs", { actions: () => {} }],
  ])("%s uses up the change and leaves the old run", ([, handler]) => {
    expect(found(machine(handler))).toEqual(["task-not-restarted Working"]);
    expect(restarts(handler)).toBe(false);
  });

  test("reenter restarts it", () => {
    expect(found(machine({ target: "Working", reenter: true }))).toEqual([]);
    expect(restarts({ target: "Working", reenter: true })).toBe(true);
  });

  test("a dependent's change counts too", () => {
    expect(found(machine("Working", DEPENDENTS))).toEqual(["task-not-restarted Working"]);
  });

  test("a parent's handler restarts it, and a note in the context is taken to be deliberate", () => {
    expect(found(chart({ Working: task("Live"), Live: {} }, { on: { [CHANGED]: ".Working" } }))).toEqual([]);
    expect(found(machine({ actions: note("dirty") }))).toEqual([]);
  });
});

describe("stuck-after-task", () => {
  const machine = (Working: object) =>
    chart({ Live: { tags: "ready", on: { Go: "Working" } }, Working }, { on: { [CHANGED]: ".Live" } });

  test("a task with no onDone leaves the resource Reconciling", () => {
    expect(found(machine(task()))).toEqual(["stuck-after-task Working"]);
    const harness = started(machine(task()));
    harness.send("Go");
    harness.finish();
    expect(harness.condition("Reconciling").status).toBe("True");
  });

  test("not in a state that rests, or that waits for something else", () => {
    expect(found(machine({ ...task(), tags: "stalled" }))).toEqual([]);
    expect(found(machine({ ...task(), always: { guard: maybe, target: "Live" } }))).toEqual([]);
  });
});

describe("never-rests", () => {
  const Done = { type: "final" };

  test.for<[string, (guard?: unknown) => object, string]>([
    ["always", (guard) => ({ A: { always: "B" }, B: { always: { guard, target: "A" } } }), "A"],
    ["an always that assigns", (guard) => ({ A: { always: { guard, actions: assign({ n: 1 }) } } }), "A"],
    [
      "raise",
      (guard) => ({ A: { entry: raise({ type: "x" }), on: { x: { guard, target: "A", reenter: true } } } }),
      "A",
    ],
    ["onDone", (guard) => ({ A: nest({ Done }, { onDone: { guard, target: "A", reenter: true } }) }), "A.Done"],
  ])("a cycle of %s stalls the machine, unless a guard may end it", ([, states, state]) => {
    expect(found(chart(states(), takesEveryChange))).toEqual([`never-rests ${state}`]);
    expect(started(chart(states(), takesEveryChange)).last.stall?.reason).toBe("MachineError");
    expect(found(chart(states(maybe), takesEveryChange))).toEqual([]);
  });

  test("an always that changes nothing comes to rest", () => {
    const machine = chart({ A: { always: { actions: () => {} } } }, takesEveryChange);
    expect(found(machine)).toEqual([]);
    expect(started(machine).last.stall).toBeUndefined();
  });

  test("tasks that start each other, unless there is a delay or a ready state among them", () => {
    const machine = (B: object) => chart({ A: task("B"), B }, takesEveryChange);
    expect(found(machine(task("A")))).toEqual(["never-rests A"]);
    expect(found(machine({ after: { 0: "A" } }))).toEqual(["never-rests A"]);
    expect(found(machine({ after: { 1000: "A" } }))).toEqual([]);
    expect(found(machine({ ...task("A"), tags: "ready" }))).toEqual([]);
  });

  test("an onError that starts the task again skips the backoff", () => {
    const machine = (onError: unknown) => chart({ A: task("B", { onError }), B: {} }, takesEveryChange);
    const retry = { target: "A", reenter: true };
    expect(check(machine(retry))).toMatchObject([{ rule: "never-rests", fix: expect.stringContaining("backoff") }]);
    const harness = started(machine(retry));
    const before = harness.checkpoint.tasks["A/work"]!.runId;
    harness.fail(new Error("no"));
    expect(harness.checkpoint.tasks["A/work"]).toEqual({ runId: expect.not.stringMatching(before) });
    expect(found(machine({ ...retry, guard: maybe }))).toEqual([]);
  });
});

describe("unhandled-command", () => {
  const reported = (states: object) => found(chart(states, takesEveryChange), ["Go", "Stop"], "reported");

  test("a command with no handler, or only an empty one, is always refused", () => {
    const states = { A: { on: { Go: { actions: note("go") }, Stop: {} } } };
    expect(reported(states)).toEqual(["unhandled-command"]);
    const harness = started(chart(states, takesEveryChange));
    harness.send("Stop");
    expect(harness.checkpoint.lastCommand?.outcome).toBe("refused");
  });

  test("so is one whose handler is always shielded", () => {
    const on = { Go: { actions: note("go") }, Stop: { actions: note("stop") } };
    expect(reported({ A: nest({ X: { on: { Stop: {} } } }, { on }) })).toEqual(["unhandled-command A"]);
  });

  test("a wildcard handles it, and a handler in an unreachable state is that state's finding", () => {
    expect(reported({ A: { on: { "*": { actions: note("any") } } } })).toEqual([]);
    expect(reported({ A: {}, B: { on: { Go: "A", Stop: "A" } } })).toEqual(["unreachable B"]);
  });
});

describe("unknown-event", () => {
  const machine = (A: object, B: object = {}) => chart({ A: { ...A, on: { Aprove: "B" } }, B }, takesEveryChange);

  test("an event that nothing sends is the only finding, not its target too", () => {
    expect(found(machine({}))).toEqual(["unknown-event A"]);
  });

  test("a callback can send it only while it runs", () => {
    expect(found(machine({ invoke: { src: "listen" } }))).toEqual([]);
    expect(found(machine({}, { invoke: { src: "listen" } }))).toEqual(["unknown-event A"]);
  });

  test("a raise may send it, and one that is computed may send anything", () => {
    expect(found(machine({ entry: raise({ type: "Aprove" }, { delay: 5 }) }))).toEqual([]);
    expect(found(machine({ entry: enqueueActions(() => {}) }))).toEqual([]);
  });
});

describe("a route", () => {
  test("is the shortest, and uses deletion only where nothing else leads there", () => {
    const states = {
      A: { on: { Go: "B", Stop: "C", [DELETING]: "Gone" } },
      B: { on: { Go: "C", [DELETING]: "Gone" } },
      C: { after: { 50: "End" } },
      End: { on: { [DELETING]: "Gone" } },
      Gone: { type: "final" },
    };
    expect(check(chart(states)).map(({ route }) => route?.map(({ event }) => event))).toEqual([["Stop", "after.50"]]);
  });
});

describe("a waiver", () => {
  const machine = (inner: unknown, outer?: unknown) =>
    chart({ A: nest({ Stuck: { meta: { waive: inner } } }, { meta: { waive: outer } }) });

  test("on the state or around it keeps the finding, with the reason", () => {
    const waive = { "dead-end": "It runs once." };
    expect(check(machine(waive))).toMatchObject([{ rule: "dead-end", waived: "It runs once." }]);
    expect(check(machine(undefined, waive))).toMatchObject([{ rule: "dead-end", waived: "It runs once." }]);
  });

  test.for<[unknown, string]>([
    [{ "dead-end": " " }, "without a reason"],
    [{ "dead-end": true }, "without a reason"],
    [["dead-end"], "without a reason"],
    [{ deadend: "Why not." }, "not a rule"],
    [{ "never-rests": "Why not." }, "no such finding"],
  ])("%j waives nothing, and is a finding itself", ([waive, problem]) => {
    expect(check(machine(waive))).toMatchObject([
      { rule: "dead-end", waived: undefined },
      { rule: "bad-waiver", state: "A.Stuck", problem: expect.stringContaining(problem) },
    ]);
  });

  test("that an inner one makes needless is a finding", () => {
    expect(found(machine({ "dead-end": "Inner." }, { "dead-end": "Outer." }))).toEqual(["bad-waiver A"]);
  });

  test("on one state does not hide the same fault beside it", () => {
    const states = { L: { meta: { waive: { "dead-end": "Idle." } } }, R: {} };
    expect(found(chart(states, { type: "parallel" }))).toEqual(["dead-end R"]);
  });
});
