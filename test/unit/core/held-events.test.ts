import { describe, expect, it } from "vitest";
import { assign } from "xstate";
import { isFinished } from "../../../src/core/step/advance.ts";
import { StepHarness, boom, CHANGED, chart, DELETING, DEPENDENTS, nest, note, started } from "./harness.ts";

const working = (onDone: string, rest: object = {}) => ({ invoke: { src: "work", onDone }, ...rest });
const noting = (event: string, word = event) => ({ on: { [event]: { actions: note(word) } } });

describe("Guarantee 1, events come from the difference between the object and its checkpoint", () => {
  it("takes the generation on entering the initial state", () => {
    const harness = new StepHarness(chart({ Idle: noting(CHANGED) })).edit().edit();
    harness.step();
    expect([harness.status.observedGeneration, harness.context]).toEqual([3, {}]);
  });

  it("holds a change, across a restart, until a state takes it", () => {
    const harness = started(chart({ Busy: working("Idle"), Idle: noting(CHANGED) }));
    expect(harness.edit().step().result).toBe("unchanged");
    expect(harness.status.observedGeneration).toBe(1);
    harness.restart().finish();
    expect([harness.status.observedGeneration, harness.context.notes]).toEqual([2, [CHANGED]]);
  });

  it("takes several missed changes as one", () => {
    const harness = started(chart({ Idle: noting(CHANGED) }));
    harness.edit().edit().step();
    harness.step();
    expect(harness.context.notes).toEqual([CHANGED]);
  });

  it.each([
    [CHANGED, (harness: StepHarness) => harness.edit().step()],
    [DELETING, (harness: StepHarness) => harness.markDeleted().step()],
    [DEPENDENTS, (harness: StepHarness) => harness.changeDependent()],
  ])("offers %s to a state before its task starts", (event, cause) => {
    const harness = started(
      chart({ First: working("Second"), Second: { invoke: { src: "other" }, on: { [event]: "Third" } }, Third: {} }),
    );
    cause(harness);
    harness.finish();
    expect([harness.state, harness.checkpoint.tasks]).toEqual(["Third", {}]);
  });

  it("keeps an event held while its guard fails", () => {
    const guard = ({ context }: any) => context.notes !== undefined;
    const harness = started(
      chart({ Idle: { on: { [CHANGED]: { guard, target: "Next" }, ...noting("Go").on } }, Next: {} }),
    );
    harness.edit().step();
    expect(harness.state).toBe("Idle");
    harness.send("Go", { ifGeneration: 2 });
    expect(harness.state).toBe("Next");
  });

  it("lets {} shield a state from its parent's handler, and keeps the event held", () => {
    const harness = started(
      chart(
        { Busy: working("Idle", { on: { [DELETING]: {} } }), Idle: {}, Cleaning: {} },
        { on: { [DELETING]: ".Cleaning" } },
      ),
    );
    harness.markDeleted().step();
    expect(harness.state).toBe("Busy");
    harness.finish();
    expect(harness.state).toBe("Cleaning");
  });

  it.each(["*", "resource.*", "dependents.*"])("never gives a held event to the wildcard %s", (wildcard) => {
    const harness = started(chart({ Idle: { on: { [wildcard]: "Wrong" } }, Wrong: {} }));
    harness.edit().markDeleted().changeDependent();
    expect([harness.state, harness.status.observedGeneration]).toEqual(["Idle", 1]);
  });

  it("does not let a wildcard hide a parent's handler", () => {
    const harness = started(chart({ Idle: { on: { "*": {} } } }, noting(CHANGED)));
    harness.edit().step();
    expect(harness.context.notes).toEqual([CHANGED]);
  });

  it("re-evaluates always when the object changes, without taking the change or waking a wildcard", () => {
    const always = { guard: ({ context }: any) => context.resource.spec.size > 1, target: "Large" };
    const harness = started(chart({ Small: { always, on: { "*": "Wrong" } }, Large: {}, Wrong: {} }));
    harness.step();
    expect(harness.state).toBe("Small");
    harness.edit({ size: 2 }).step();
    expect([harness.state, harness.status.observedGeneration]).toEqual(["Large", 1]);
  });

  it("goes by the controller's fingerprint in place of the generation, and stores only its hash", () => {
    const fingerprint = (resource: any) => resource.metadata.labels;
    const harness = started(chart({ Idle: noting(CHANGED) }), { fingerprint });
    expect(harness.edit().step().result).toBe("unchanged");
    harness.object.metadata.labels = { a: "private", b: "2" };
    harness.step();
    harness.object.metadata.labels = { b: "2", a: "private" };
    harness.step();
    expect(harness.context.notes).toEqual([CHANGED]);
    expect(JSON.stringify(harness.status)).not.toContain("private");
  });

  it("offers deletion, change, command, timers and dependents in that order", () => {
    const on = {
      [DEPENDENTS]: { actions: note("dependents") },
      Go: { actions: note("command") },
      ...noting(CHANGED, "change").on,
    };
    const harness = started(chart({ Idle: { after: { 10: { actions: note("timer") } }, on } }));
    harness.now += 10;
    harness.edit().post("Go", { ifGeneration: 2 }).changeDependent();
    expect(harness.context.notes).toEqual(["change", "command", "timer", "dependents"]);

    const doomed = started(
      chart({ Idle: { on: { [CHANGED]: "Changed", [DELETING]: "Cleaning" } }, Changed: {}, Cleaning: {} }),
    );
    doomed.edit().markDeleted().step();
    expect(doomed.state).toBe("Cleaning");
  });

  it("stalls on an invalid spec, and takes the corrected one", () => {
    const harness = started(chart({ Idle: noting(CHANGED) }));
    const { stall } = harness.edit({ size: "large" }).step();
    expect(stall).toMatchObject({ reason: "InvalidSpec", message: expect.stringContaining("spec.size") });
    expect(harness.edit({ size: 2 }).step().stall).toBeUndefined();
    expect(harness.context.notes).toEqual([CHANGED]);
  });

  it("keeps everything held while paused", () => {
    const harness = started(chart({ Idle: { on: { ...noting(CHANGED).on, ...noting(DEPENDENTS).on } } }));
    expect(harness.pause().edit().changeDependent().result).toBe("unchanged");
    harness.pause(false).step();
    expect(harness.context.notes).toEqual([CHANGED, DEPENDENTS]);
  });
});

describe("dependents.changed in parallel regions", () => {
  const regions = (states: object, root: object = {}) => started(chart(states, { type: "parallel", ...root }));

  it("is taken once by each region, each in its own time", () => {
    const harness = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS, "slow") }),
    });
    harness.changeDependent();
    harness.step();
    expect(harness.context.notes).toEqual(["quick"]);
    harness.finish();
    expect([harness.context.notes, harness.progress.dependents]).toEqual([["quick", "slow"], undefined]);
  });

  it("is offered again to a region that took it, after another change", () => {
    const harness = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS) }),
    });
    harness.changeDependent();
    harness.changeDependent();
    expect(harness.context.notes).toEqual(["quick", "quick"]);
  });

  it("stays held for a region that is busy in a parallel state of its own", () => {
    const Busy = working("Idle", { type: "parallel", states: { Left: {}, Right: {} } });
    const harness = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy, Idle: noting(DEPENDENTS, "slow") }),
    });
    harness.changeDependent();
    harness.finish();
    expect(harness.context.notes).toEqual(["quick", "slow"]);
  });

  it("does not reach the state around a region that took it", () => {
    const harness = regions(
      { Quick: noting(DEPENDENTS, "quick"), Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS) }) },
      noting(DEPENDENTS, "root"),
    );
    harness.changeDependent();
    harness.step();
    expect(harness.context.notes).toEqual(["quick"]);
  });
});

describe("clean-up", () => {
  const machine = chart(
    {
      Live: {},
      Cleaning: working("Gone", { on: { ...noting(CHANGED).on, ...noting("Go").on, Stop: "Live" } }),
      Gone: { type: "final" },
    },
    { on: { [DELETING]: { target: ".Cleaning", actions: note("deleting") } } },
  );
  const cleanUpOf = (states: object, root?: object) =>
    [...new StepHarness(chart(states, root)).controller.chart.cleanUp].map(({ path }) => path.join(".")).sort();

  it("consists of the states that only resource.deleting leads to", () => {
    expect(
      cleanUpOf({
        Live: { on: { [DELETING]: "Cleaning", Go: "Failed" } },
        Cleaning: nest(
          { Draining: working("Drained"), Drained: { type: "final" } },
          { onDone: "Gone", on: { Go: "Failed" } },
        ),
        Failed: {},
        Gone: { type: "final" },
      }),
    ).toEqual(["Cleaning", "Cleaning.Drained", "Cleaning.Draining", "Gone"]);
  });

  it("leaves out a region's initial state that a transition in a sibling region enters anew", () => {
    const Left = nest({ Fresh: {}, Resumed: { id: "resumed", on: { Go: "#two" } } });
    const Both = { type: "parallel", states: { Left, Right: nest({ One: {}, Two: { id: "two" } }) } };
    expect(cleanUpOf({ Idle: { on: { Go: "#resumed", [DELETING]: "Both" } }, Both })).toEqual([]);
  });

  it("leaves out an initial state that shallow history enters", () => {
    const Inner = nest({ Fresh: {}, Resumed: { id: "resumed" } });
    const Outer = nest({ Other: {}, Inner, Back: { type: "history" } }, { on: { Stop: "Idle" } });
    const on = { Go: "#resumed", Set: "Outer.Back", [DELETING]: "Outer.Inner" };
    expect(cleanUpOf({ Idle: { on }, Outer })).toEqual([]);
  });

  it("begins once, also across a restart, and ends in a finished machine", () => {
    const harness = started(machine);
    harness.markDeleted().step();
    expect(harness.restart().step().result).toBe("unchanged");
    harness.finish();
    expect(harness.context.notes).toEqual(["deleting"]);
    expect(isFinished(harness.controller.chart, harness.checkpoint)).toBe(true);
    expect(harness.step()).toMatchObject({ result: "unchanged", more: false });
  });

  it("takes the current fingerprint, and is still offered later changes and commands", () => {
    const harness = started(machine);
    harness.edit().markDeleted().step();
    expect([harness.status.observedGeneration, harness.context.notes]).toEqual([2, ["deleting"]]);
    harness.edit().step();
    harness.send("Go");
    expect(harness.context.notes).toEqual(["deleting", CHANGED, "Go"]);
  });

  it("begins again if the machine leaves it", () => {
    const harness = started(machine);
    harness.markDeleted().step();
    harness.send("Stop");
    expect([harness.state, harness.context.notes]).toEqual(["Cleaning", ["deleting", "deleting"]]);
  });

  it("runs on an invalid spec, and for an object that lost its status", () => {
    const harness = new StepHarness(machine).edit({ size: "large" }).markDeleted();
    expect([harness.step().stall, harness.state]).toEqual([undefined, "Cleaning"]);
  });

  it("rescues a machine that is stalled on a change", () => {
    const harness = started(
      chart({ Live: { on: { [CHANGED]: { actions: assign(boom) }, [DELETING]: "Cleaning" } }, Cleaning: {} }),
    );
    expect(harness.edit().step().stall?.reason).toBe("MachineError");
    expect([harness.markDeleted().step().stall, harness.state]).toEqual([undefined, "Cleaning"]);
  });

  it.each([
    ["a state", chart({ Live: noting(DELETING) })],
    ["a machine with no states", chart({}, noting(DELETING))],
  ])("is offered once to %s that takes it without moving", (_, stays) => {
    const harness = started(stays);
    harness.markDeleted().step();
    expect([harness.step().stall, harness.context.notes]).toEqual([undefined, [DELETING]]);
  });

  it("asks for another step, which starts afresh, if it ends on an object that matches again", () => {
    const harness = started(machine, { filter: (resource: any) => resource.spec.size === 1, cleanUpUnmatched: true });
    harness.edit({ size: 2 }).step();
    expect(harness.state).toBe("Cleaning");
    expect(harness.edit({ size: 1 }).finish().more).toBe(true);
    expect([harness.step().more, harness.state, harness.context]).toEqual([false, "Live", {}]);
  });

  it("is not set off by a filter that throws", () => {
    const harness = started(machine, { filter: (resource: any) => resource.spec.size === 1 || boom() });
    expect([harness.edit({ size: 2 }).step().stall?.message, harness.state]).toEqual([
      "The controller's filter failed: boom",
      "Live",
    ]);
  });

  it("stalls, and writes nothing more, if deletion only sends the machine round in circles", () => {
    const harness = started(
      chart({ Ping: { on: { [DELETING]: "Pong", Go: "Pong" } }, Pong: { on: { [DELETING]: "Ping" } } }),
    );
    expect(harness.markDeleted().step().stall?.message).toContain("never rests");
    expect(harness.step()).toMatchObject({ result: "unchanged", effects: [] });
  });
});
