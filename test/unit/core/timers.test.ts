import { describe, expect, it } from "vitest";
import { assign, cancel, raise } from "xstate";
import { chart, DEPENDENTS, nest, note, started } from "./harness.ts";

const notesEvents = {
  on: { "*": { actions: assign(({ context, event }: any) => ({ notes: [...(context.notes ?? []), event.type] })) } },
};
const later = (type: string, delay: number, id?: string) => raise({ type }, { delay, id });

describe("Guarantee 3, time is durable", () => {
  it("stores a delay as a deadline under the state's path, and fires it no sooner", () => {
    const harness = started(chart({ Outer: nest({ Waiting: { after: { 1000: "Next" } }, Next: {} }) }));
    expect(harness.status.machine.timers).toEqual({
      "Outer.Waiting/1000": { at: "2030-01-01T00:00:01.000Z", delay: 1000 },
    });
    expect(harness.restart().tick(999).result).toBe("unchanged");
    harness.restart().tick(1);
    expect([harness.state, harness.deadlines]).toEqual(["Outer.Next", {}]);
  });

  it("fires a long overdue timer once, and counts the next period from then", () => {
    const harness = started(
      chart({ Idle: { after: { 10: { target: "Idle", reenter: true, actions: note("tick") } } } }),
    );
    harness.restart().tick(1000);
    expect([harness.context.notes, harness.deadlines]).toEqual([["tick"], { "Idle/10": 1010 }]);
  });

  it("does not fire a timer again, or arm it again, if the machine stayed in its state", () => {
    const harness = started(chart({ Idle: { after: { 10: { actions: note("tick") } } } }));
    harness.tick(10);
    expect([harness.restart().tick(100).result, harness.context.notes]).toEqual(["unchanged", ["tick"]]);
  });

  it("fires overdue timers by deadline, but not those of a state that has been left", () => {
    const after = {
      30: { actions: note("30") },
      20: { target: "Next", actions: note("20") },
      10: { actions: note("10") },
    };
    const harness = started(chart({ Idle: { after }, Next: {} }));
    harness.tick(100);
    expect(harness.context.notes).toEqual(["10", "20"]);
  });

  it("fires timers with one deadline in the order in which they were armed, also after a restart", () => {
    const harness = started(
      chart({ Idle: { entry: [later("z", 10), later("a", 10, "a"), later("m", 10)], ...notesEvents } }),
    );
    harness.restart().tick(10);
    expect(harness.context.notes).toEqual(["z", "a", "m"]);
  });

  it("leaves a delay of zero for the next step, so that a loop of them cannot hang one", () => {
    const harness = started(chart({ Ping: { after: { 0: "Pong" } }, Pong: { after: { 0: "Ping" } } }));
    const before = harness.state;
    expect(harness.step().stall).toBeUndefined();
    expect([before, harness.state].sort()).toEqual(["Ping", "Pong"]);
  });

  it("computes a delay once, from the context and the event on entry", () => {
    const delays = { wait: ({ context, event }: any) => context.resource.spec.size * event.data };
    const harness = started(
      chart({ Idle: { on: { Set: "Waiting" } }, Waiting: { after: { wait: "Idle" } } }, {}, { delays }),
    );
    harness.send("Set", { data: 500 });
    harness.edit({ size: 9 }).restart().step();
    expect(harness.deadlines).toEqual({ "Waiting/wait": 500 });
  });

  it("stores no deadline for Infinity, and arms the timer once its delay is finite", () => {
    const delays = { wait: ({ context }: any) => (context.resource.spec.size > 1 ? 50 : Infinity) };
    const harness = started(
      chart({ Idle: { entry: later("never", Infinity), after: { wait: "Next" } }, Next: {} }, {}, { delays }),
    );
    expect([harness.tick(100).result, harness.deadlines]).toEqual(["unchanged", {}]);
    harness.edit({ size: 2 }).step();
    expect(harness.deadlines).toEqual({ "Idle/wait": 150 });
  });

  it.each([Number.NaN, "5s", undefined, 1e300])("stalls on the delay %s", (delay) => {
    const harness = started(chart({ Idle: { after: { wait: "Idle" } } }, {}, { delays: { wait: () => delay } }));
    expect(harness.last.stall?.message).toContain(`the delay of "wait" is ${delay}`);
  });

  it("drops timers that a new machine does not know, and arms those that are missing", () => {
    const harness = started(chart({ Idle: { after: { 10: "Next" } }, Next: {} }));
    const { result } = harness.restart(chart({ Idle: { after: { 500: "Next" } }, Next: {} })).tick(100);
    expect([result, harness.state, harness.deadlines]).toEqual(["changed", "Idle", { "Idle/500": 600 }]);
  });

  it("drops, without firing, the timer of a state that a migration has left", () => {
    const states = { Old: { after: { 10: "New" } }, New: notesEvents };
    const harness = started(chart(states));
    harness.restart(chart(states, { version: "2" }), { migrate: () => ({ state: "New" }) }).tick(10);
    expect([harness.context, harness.deadlines]).toEqual([{}, {}]);
  });

  it("fires nothing while paused", () => {
    const harness = started(chart({ Idle: { after: { 10: "Next" } }, Next: {} }));
    expect(harness.pause().tick(10).result).toBe("unchanged");
    harness.pause(false).step();
    expect(harness.state).toBe("Next");
  });
});

describe("a delayed raise", () => {
  const raising = (entry: unknown[], onPoke: unknown[] = []) =>
    started(chart({ Idle: { entry, on: { [DEPENDENTS]: { target: "Next", actions: onPoke } } }, Next: notesEvents }));

  it("outlives its state and a restart, as many times as it was raised", () => {
    const harness = raising([later("due", 10), later("due", 20)]);
    harness.changeDependent();
    harness.restart().tick(20);
    expect([harness.context.notes, harness.checkpoint.timers]).toEqual([["due", "due"], {}]);
  });

  it("can be cancelled by its id after a restart", () => {
    const harness = raising([later("due", 10, "alarm")], [cancel("alarm")]);
    harness.restart().changeDependent();
    expect(harness.deadlines).toEqual({});
  });

  it("replaces a pending one with the same id", () => {
    const harness = raising([later("due", 10, "alarm")], [later("due", 20, "alarm")]);
    harness.changeDependent();
    expect(Object.values(harness.deadlines)).toEqual([20]);
  });

  it("is not cancelled by an id that is merely its event's type", () => {
    const harness = raising([later("due", 10)], [cancel("due")]);
    harness.changeDependent();
    expect(Object.values(harness.deadlines)).toEqual([10]);
  });
});
