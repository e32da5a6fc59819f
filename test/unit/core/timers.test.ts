import { describe, expect, it } from "vitest";
import { assign, cancel, raise } from "xstate";
import { chart, DEPENDENTS, nest, note, started } from "./harness.ts";

const notesEvents = {
  on: { "*": { actions: assign(({ context, event }: any) => ({ notes: [...(context.notes ?? []), event.type] })) } },
};
const later = (type: string, delay: number, id?: string) => raise({ type }, { delay, id });

describe("Guarantee 3, time is durable", () => {
  it("stores a delay as a deadline under the state's path, and fires it no sooner", () => {
    const bench = started(chart({ Outer: nest({ Waiting: { after: { 1000: "Next" } }, Next: {} }) }));
    expect(bench.status.machine.timers).toEqual({
      "Outer.Waiting/1000": { at: "2030-01-01T00:00:01.000Z", delay: 1000 },
    });
    expect(bench.restart().tick(999).result).toBe("unchanged");
    bench.restart().tick(1);
    expect([bench.state, bench.deadlines]).toEqual(["Outer.Next", {}]);
  });

  it("fires a long overdue timer once, and counts the next period from then", () => {
    const bench = started(chart({ Idle: { after: { 10: { target: "Idle", reenter: true, actions: note("tick") } } } }));
    bench.restart().tick(1000);
    expect([bench.context.notes, bench.deadlines]).toEqual([["tick"], { "Idle/10": 1010 }]);
  });

  it("does not fire a timer again, or arm it again, if the machine stayed in its state", () => {
    const bench = started(chart({ Idle: { after: { 10: { actions: note("tick") } } } }));
    bench.tick(10);
    expect([bench.restart().tick(100).result, bench.context.notes]).toEqual(["unchanged", ["tick"]]);
  });

  it("fires overdue timers by deadline, but not those of a state that has been left", () => {
    const after = {
      30: { actions: note("30") },
      20: { target: "Next", actions: note("20") },
      10: { actions: note("10") },
    };
    const bench = started(chart({ Idle: { after }, Next: {} }));
    bench.tick(100);
    expect(bench.context.notes).toEqual(["10", "20"]);
  });

  it("fires timers with one deadline in the order in which they were armed, also after a restart", () => {
    const bench = started(
      chart({ Idle: { entry: [later("z", 10), later("a", 10, "a"), later("m", 10)], ...notesEvents } }),
    );
    bench.restart().tick(10);
    expect(bench.context.notes).toEqual(["z", "a", "m"]);
  });

  it("leaves a delay of zero for the next step, so that a loop of them cannot hang one", () => {
    const bench = started(chart({ Ping: { after: { 0: "Pong" } }, Pong: { after: { 0: "Ping" } } }));
    const before = bench.state;
    expect(bench.step().stall).toBeUndefined();
    expect([before, bench.state].sort()).toEqual(["Ping", "Pong"]);
  });

  it("computes a delay once, from the context and the event on entry", () => {
    const delays = { wait: ({ context, event }: any) => context.resource.spec.size * event.data };
    const bench = started(
      chart({ Idle: { on: { Set: "Waiting" } }, Waiting: { after: { wait: "Idle" } } }, {}, { delays }),
    );
    bench.send("Set", { data: 500 });
    bench.edit({ size: 9 }).restart().step();
    expect(bench.deadlines).toEqual({ "Waiting/wait": 500 });
  });

  it("stores no deadline for Infinity, and arms the timer once its delay is finite", () => {
    const delays = { wait: ({ context }: any) => (context.resource.spec.size > 1 ? 50 : Infinity) };
    const bench = started(
      chart({ Idle: { entry: later("never", Infinity), after: { wait: "Next" } }, Next: {} }, {}, { delays }),
    );
    expect([bench.tick(100).result, bench.deadlines]).toEqual(["unchanged", {}]);
    bench.edit({ size: 2 }).step();
    expect(bench.deadlines).toEqual({ "Idle/wait": 150 });
  });

  it.each([Number.NaN, "5s", undefined, 1e300])("stalls on the delay %s", (delay) => {
    const bench = started(chart({ Idle: { after: { wait: "Idle" } } }, {}, { delays: { wait: () => delay } }));
    expect(bench.last.stall?.message).toContain(`the delay of "wait" is ${delay}`);
  });

  it("drops timers that a new machine does not know, and arms those that are missing", () => {
    const bench = started(chart({ Idle: { after: { 10: "Next" } }, Next: {} }));
    const { result } = bench.restart(chart({ Idle: { after: { 500: "Next" } }, Next: {} })).tick(100);
    expect([result, bench.state, bench.deadlines]).toEqual(["changed", "Idle", { "Idle/500": 600 }]);
  });

  it("drops, without firing, the timer of a state that a migration has left", () => {
    const states = { Old: { after: { 10: "New" } }, New: notesEvents };
    const bench = started(chart(states));
    bench.restart(chart(states, { version: "2" }), { migrate: () => ({ state: "New" }) }).tick(10);
    expect([bench.context, bench.deadlines]).toEqual([{}, {}]);
  });

  it("fires nothing while paused", () => {
    const bench = started(chart({ Idle: { after: { 10: "Next" } }, Next: {} }));
    expect(bench.pause().tick(10).result).toBe("unchanged");
    bench.pause(false).step();
    expect(bench.state).toBe("Next");
  });
});

describe("a delayed raise", () => {
  const raising = (entry: unknown[], onPoke: unknown[] = []) =>
    started(chart({ Idle: { entry, on: { [DEPENDENTS]: { target: "Next", actions: onPoke } } }, Next: notesEvents }));

  it("outlives its state and a restart, as many times as it was raised", () => {
    const bench = raising([later("due", 10), later("due", 20)]);
    bench.poke();
    bench.restart().tick(20);
    expect([bench.context.notes, bench.checkpoint.timers]).toEqual([["due", "due"], {}]);
  });

  it("can be cancelled by its id after a restart", () => {
    const bench = raising([later("due", 10, "alarm")], [cancel("alarm")]);
    bench.restart().poke();
    expect(bench.deadlines).toEqual({});
  });

  it("replaces a pending one with the same id", () => {
    const bench = raising([later("due", 10, "alarm")], [later("due", 20, "alarm")]);
    bench.poke();
    expect(Object.values(bench.deadlines)).toEqual([20]);
  });

  it("is not cancelled by an id that is merely its event's type", () => {
    const bench = raising([later("due", 10)], [cancel("due")]);
    bench.poke();
    expect(Object.values(bench.deadlines)).toEqual([10]);
  });
});
