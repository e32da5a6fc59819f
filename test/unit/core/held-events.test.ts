import { describe, expect, it } from "vitest";
import { assign } from "xstate";
import { isFinished } from "../../../src/core/step/advance.ts";
import { Bench, boom, CHANGED, chart, DELETING, DEPENDENTS, nest, note, started } from "./harness.ts";

const working = (onDone: string, rest: object = {}) => ({ invoke: { src: "work", onDone }, ...rest });
const noting = (event: string, word = event) => ({ on: { [event]: { actions: note(word) } } });

describe("Guarantee 1, events come from the difference between the object and its checkpoint", () => {
  it("takes the generation on entering the initial state", () => {
    const bench = new Bench(chart({ Idle: noting(CHANGED) })).edit().edit();
    bench.step();
    expect([bench.status.observedGeneration, bench.context]).toEqual([3, {}]);
  });

  it("holds a change, across a restart, until a state takes it", () => {
    const bench = started(chart({ Busy: working("Idle"), Idle: noting(CHANGED) }));
    expect(bench.edit().step().result).toBe("unchanged");
    expect(bench.status.observedGeneration).toBe(1);
    bench.restart().finish();
    expect([bench.status.observedGeneration, bench.context.notes]).toEqual([2, [CHANGED]]);
  });

  it("takes several missed changes as one", () => {
    const bench = started(chart({ Idle: noting(CHANGED) }));
    bench.edit().edit().step();
    bench.step();
    expect(bench.context.notes).toEqual([CHANGED]);
  });

  it.each([
    [CHANGED, (bench: Bench) => bench.edit().step()],
    [DELETING, (bench: Bench) => bench.doom().step()],
    [DEPENDENTS, (bench: Bench) => bench.poke()],
  ])("offers %s to a state before its task starts", (event, cause) => {
    const bench = started(
      chart({ First: working("Second"), Second: { invoke: { src: "other" }, on: { [event]: "Third" } }, Third: {} }),
    );
    cause(bench);
    bench.finish();
    expect([bench.state, bench.checkpoint.tasks]).toEqual(["Third", {}]);
  });

  it("keeps an event held while its guard fails", () => {
    const guard = ({ context }: any) => context.notes !== undefined;
    const bench = started(
      chart({ Idle: { on: { [CHANGED]: { guard, target: "Next" }, ...noting("Go").on } }, Next: {} }),
    );
    bench.edit().step();
    expect(bench.state).toBe("Idle");
    bench.send("Go", { ifGeneration: 2 });
    expect(bench.state).toBe("Next");
  });

  it("lets {} shield a state from its parent's handler, and keeps the event held", () => {
    const bench = started(
      chart(
        { Busy: working("Idle", { on: { [DELETING]: {} } }), Idle: {}, Cleaning: {} },
        { on: { [DELETING]: ".Cleaning" } },
      ),
    );
    bench.doom().step();
    expect(bench.state).toBe("Busy");
    bench.finish();
    expect(bench.state).toBe("Cleaning");
  });

  it.each(["*", "resource.*", "dependents.*"])("never gives a held event to the wildcard %s", (wildcard) => {
    const bench = started(chart({ Idle: { on: { [wildcard]: "Wrong" } }, Wrong: {} }));
    bench.edit().doom().poke();
    expect([bench.state, bench.status.observedGeneration]).toEqual(["Idle", 1]);
  });

  it("does not let a wildcard hide a parent's handler", () => {
    const bench = started(chart({ Idle: { on: { "*": {} } } }, noting(CHANGED)));
    bench.edit().step();
    expect(bench.context.notes).toEqual([CHANGED]);
  });

  it("re-evaluates always when the object changes, without taking the change or waking a wildcard", () => {
    const always = { guard: ({ context }: any) => context.resource.spec.size > 1, target: "Large" };
    const bench = started(chart({ Small: { always, on: { "*": "Wrong" } }, Large: {}, Wrong: {} }));
    bench.step();
    expect(bench.state).toBe("Small");
    bench.edit({ size: 2 }).step();
    expect([bench.state, bench.status.observedGeneration]).toEqual(["Large", 1]);
  });

  it("goes by the controller's fingerprint in place of the generation, and stores only its hash", () => {
    const fingerprint = (resource: any) => resource.metadata.labels;
    const bench = started(chart({ Idle: noting(CHANGED) }), { fingerprint });
    expect(bench.edit().step().result).toBe("unchanged");
    bench.object.metadata.labels = { a: "private", b: "2" };
    bench.step();
    bench.object.metadata.labels = { b: "2", a: "private" };
    bench.step();
    expect(bench.context.notes).toEqual([CHANGED]);
    expect(JSON.stringify(bench.status)).not.toContain("private");
  });

  it("offers deletion, change, command, timers and dependents in that order", () => {
    const on = {
      [DEPENDENTS]: { actions: note("dependents") },
      Go: { actions: note("command") },
      ...noting(CHANGED, "change").on,
    };
    const bench = started(chart({ Idle: { after: { 10: { actions: note("timer") } }, on } }));
    bench.now += 10;
    bench.edit().post("Go", { ifGeneration: 2 }).poke();
    expect(bench.context.notes).toEqual(["change", "command", "timer", "dependents"]);

    const doomed = started(
      chart({ Idle: { on: { [CHANGED]: "Changed", [DELETING]: "Cleaning" } }, Changed: {}, Cleaning: {} }),
    );
    doomed.edit().doom().step();
    expect(doomed.state).toBe("Cleaning");
  });

  it("stalls on an invalid spec, and takes the corrected one", () => {
    const bench = started(chart({ Idle: noting(CHANGED) }));
    const { stall } = bench.edit({ size: "large" }).step();
    expect(stall).toMatchObject({ reason: "InvalidSpec", message: expect.stringContaining("spec.size") });
    expect(bench.edit({ size: 2 }).step().stall).toBeUndefined();
    expect(bench.context.notes).toEqual([CHANGED]);
  });

  it("keeps everything held while paused", () => {
    const bench = started(chart({ Idle: { on: { ...noting(CHANGED).on, ...noting(DEPENDENTS).on } } }));
    expect(bench.pause().edit().poke().result).toBe("unchanged");
    bench.pause(false).step();
    expect(bench.context.notes).toEqual([CHANGED, DEPENDENTS]);
  });
});

describe("dependents.changed in parallel regions", () => {
  const regions = (states: object, root: object = {}) => started(chart(states, { type: "parallel", ...root }));

  it("is taken once by each region, each in its own time", () => {
    const bench = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS, "slow") }),
    });
    bench.poke();
    bench.step();
    expect(bench.context.notes).toEqual(["quick"]);
    bench.finish();
    expect([bench.context.notes, bench.progress.dependents]).toEqual([["quick", "slow"], undefined]);
  });

  it("is offered again to a region that took it, after another change", () => {
    const bench = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS) }),
    });
    bench.poke();
    bench.poke();
    expect(bench.context.notes).toEqual(["quick", "quick"]);
  });

  it("stays held for a region that is busy in a parallel state of its own", () => {
    const Busy = working("Idle", { type: "parallel", states: { Left: {}, Right: {} } });
    const bench = regions({
      Quick: noting(DEPENDENTS, "quick"),
      Slow: nest({ Busy, Idle: noting(DEPENDENTS, "slow") }),
    });
    bench.poke();
    bench.finish();
    expect(bench.context.notes).toEqual(["quick", "slow"]);
  });

  it("does not reach the state around a region that took it", () => {
    const bench = regions(
      { Quick: noting(DEPENDENTS, "quick"), Slow: nest({ Busy: working("Idle"), Idle: noting(DEPENDENTS) }) },
      noting(DEPENDENTS, "root"),
    );
    bench.poke();
    bench.step();
    expect(bench.context.notes).toEqual(["quick"]);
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
    [...new Bench(chart(states, root)).controller.chart.cleanUp].map(({ path }) => path.join(".")).sort();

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
    const bench = started(machine);
    bench.doom().step();
    expect(bench.restart().step().result).toBe("unchanged");
    bench.finish();
    expect(bench.context.notes).toEqual(["deleting"]);
    expect(isFinished(bench.controller.chart, bench.checkpoint)).toBe(true);
    expect(bench.step()).toMatchObject({ result: "unchanged", more: false });
  });

  it("takes the current fingerprint, and is still offered later changes and commands", () => {
    const bench = started(machine);
    bench.edit().doom().step();
    expect([bench.status.observedGeneration, bench.context.notes]).toEqual([2, ["deleting"]]);
    bench.edit().step();
    bench.send("Go");
    expect(bench.context.notes).toEqual(["deleting", CHANGED, "Go"]);
  });

  it("begins again if the machine leaves it", () => {
    const bench = started(machine);
    bench.doom().step();
    bench.send("Stop");
    expect([bench.state, bench.context.notes]).toEqual(["Cleaning", ["deleting", "deleting"]]);
  });

  it("runs on an invalid spec, and for an object that lost its status", () => {
    const bench = new Bench(machine).edit({ size: "large" }).doom();
    expect([bench.step().stall, bench.state]).toEqual([undefined, "Cleaning"]);
  });

  it("rescues a machine that is stalled on a change", () => {
    const bench = started(
      chart({ Live: { on: { [CHANGED]: { actions: assign(boom) }, [DELETING]: "Cleaning" } }, Cleaning: {} }),
    );
    expect(bench.edit().step().stall?.reason).toBe("MachineError");
    expect([bench.doom().step().stall, bench.state]).toEqual([undefined, "Cleaning"]);
  });

  it.each([
    ["a state", chart({ Live: noting(DELETING) })],
    ["a machine with no states", chart({}, noting(DELETING))],
  ])("is offered once to %s that takes it without moving", (_, stays) => {
    const bench = started(stays);
    bench.doom().step();
    expect([bench.step().stall, bench.context.notes]).toEqual([undefined, [DELETING]]);
  });

  it("asks for another step, which starts afresh, if it ends on an object that matches again", () => {
    const bench = started(machine, { filter: (resource: any) => resource.spec.size === 1, cleanUpUnmatched: true });
    bench.edit({ size: 2 }).step();
    expect(bench.state).toBe("Cleaning");
    expect(bench.edit({ size: 1 }).finish().more).toBe(true);
    expect([bench.step().more, bench.state, bench.context]).toEqual([false, "Live", {}]);
  });

  it("is not set off by a filter that throws", () => {
    const bench = started(machine, { filter: (resource: any) => resource.spec.size === 1 || boom() });
    expect([bench.edit({ size: 2 }).step().stall?.message, bench.state]).toEqual([
      "The controller's filter failed: boom",
      "Live",
    ]);
  });

  it("stalls, and writes nothing more, if deletion only sends the machine round in circles", () => {
    const bench = started(
      chart({ Ping: { on: { [DELETING]: "Pong", Go: "Pong" } }, Pong: { on: { [DELETING]: "Ping" } } }),
    );
    expect(bench.doom().step().stall?.message).toContain("never rests");
    expect(bench.step()).toMatchObject({ result: "unchanged", effects: [] });
  });
});
