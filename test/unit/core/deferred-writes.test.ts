import { describe, expect, it, vi } from "vitest";
import { assign, emit, log, raise } from "xstate";
import { Bench, CHANGED, chart, DEPENDENTS, nest, started } from "./harness.ts";

const keep = assign({ url: ({ event }: any) => event.output });

function website(live: object = {}, publishing: object = {}) {
  return chart({
    Publishing: {
      tags: "idempotent",
      invoke: { src: "work", onDone: { target: "Live", actions: keep } },
      ...publishing,
    },
    Live: { on: { [CHANGED]: "Publishing", [DEPENDENTS]: "Publishing" }, ...live },
    Rotating: { invoke: { src: "other" } },
  });
}

function live(...parts: Parameters<typeof website>): Bench {
  const bench = started(website(...parts));
  bench.finish();
  return bench;
}

describe("Guarantee 2, a task starts only after its state is stored", () => {
  it("stores an untagged state with its run, which a restart keeps", () => {
    const bench = started(chart({ Busy: { invoke: { src: "work" } } }));
    const { tasks } = bench.checkpoint;
    expect([bench.last.result, Object.keys(tasks)]).toEqual(["changed", ["Busy/work"]]);
    expect(bench.restart().checkpoint.tasks).toEqual(tasks);
  });

  it("stores a new run when a state is re-entered, and ignores what the old one reports", () => {
    const on = { [DEPENDENTS]: { target: "Busy", reenter: true } };
    const bench = started(chart({ Busy: { invoke: { src: "work", onDone: "Idle" }, on }, Idle: {} }));
    const stale = bench.report("work", { type: "done", output: 1 });
    expect(bench.poke().result).toBe("changed");
    expect(bench.step({}, [stale])).toMatchObject({ result: "unchanged", kept: [] });
  });

  it("remembers that a task is done although the machine stayed in its state", () => {
    const bench = started(chart({ Busy: { invoke: { src: "work" } } }));
    bench.finish();
    expect(bench.restart().checkpoint.tasks["Busy/work"]?.done).toBe(true);
  });

  it("puts the write off while only idempotent states are entered, or those inside one", () => {
    const inner = {
      One: { invoke: { src: "work", onDone: "Two" } },
      Two: { invoke: { src: "other", onDone: "#idle" } },
    };
    const bench = started(chart({ Busy: nest(inner, { tags: "idempotent" }), Idle: { id: "idle" } }));
    expect([bench.last.result, bench.finish().result, bench.finish("other").result]).toEqual(["lap", "lap", "changed"]);
  });

  it("stores an untagged task's result at once, although an idempotent state follows", () => {
    const bench = started(
      chart({
        First: { invoke: { src: "other", onDone: "Second" } },
        Second: { tags: "idempotent", invoke: { src: "work" } },
      }),
    );
    expect(bench.finish("other").result).toBe("changed");
  });

  it("stores an untagged task that starts in another region during a lap", () => {
    const Checks = nest({
      Idle: { on: { [DEPENDENTS]: "Busy" } },
      Busy: { tags: "idempotent", invoke: { src: "work" } },
    });
    const Work = nest({ Idle: { after: { 10: "Busy" } }, Busy: { invoke: { src: "other" } } });
    const bench = started(chart({ Checks, Work }, { type: "parallel" }));
    expect([bench.poke().result, bench.tick(10).result]).toEqual(["lap", "changed"]);
  });

  it.each<[string, (bench: Bench) => unknown]>([
    ["its task fails", (bench) => bench.fail(new Error("down"))],
    ["its task asks to run again", (bench) => bench.step({}, [bench.report("work", { type: "alive" })])],
    ["it is paused", (bench) => bench.pause().step()],
    ["it stalls", (bench) => bench.edit({ size: "" }).step()],
  ])("stores an idempotent state once when %s", (_, cause) => {
    const bench = started(website());
    cause(bench);
    expect([bench.last.result, bench.status.machine.state]).toEqual(["changed", "Publishing"]);
    cause(bench);
    expect(bench.last.result).toBe("unchanged");
  });

  it("gives the same step again when one is not committed", () => {
    const bench = started(website());
    const before = bench.progress;
    const copy = structuredClone(before.checkpoint);
    const reports = [bench.report("work", { type: "done", output: "a" })];
    const first = bench.step({}, reports);
    bench.progress = before;
    expect(bench.step({}, reports)).toEqual(first);
    expect(before.checkpoint).toEqual(copy);
  });
});

describe("Guarantee 4, a step that changes nothing writes nothing", () => {
  it("says so of a step with no news, before and after a restart", () => {
    const bench = live({ after: { 1000: "Publishing" } });
    expect([bench.step().result, bench.restart().step().result]).toEqual(["unchanged", "unchanged"]);
  });

  it("says so of a lap that ends where it began, and keeps it out of the history", () => {
    const bench = live();
    const { history } = bench.checkpoint;
    expect([bench.restart().poke().result, bench.finish().result]).toEqual(["lap", "unchanged"]);
    expect(bench.checkpoint.history).toEqual(history);
  });

  it("does not count the order of keys, or undefined members, as a change", () => {
    const bench = started(website());
    bench.finish("work", { b: 1, a: -0, c: undefined });
    bench.restart().poke();
    expect(bench.finish("work", { a: -0, c: undefined, b: 1 }).result).toBe("unchanged");
  });

  it("stores a lap that changed the context, or took a change", () => {
    const bench = live();
    bench.poke();
    expect(bench.finish("work", "new").result).toBe("changed");
    bench.edit().step();
    expect(bench.finish("work", "new").result).toBe("changed");
  });

  it("keeps an unexpired deadline through a lap", () => {
    const bench = live({ after: { 1000: "Rotating" } });
    bench.tick(600);
    bench.poke();
    expect([bench.finish().result, bench.deadlines]).toEqual(["unchanged", { "Live/1000": 1000 }]);
  });

  it("still fires a timer whose deadline passed during a lap", () => {
    const bench = live({ after: { 1000: "Rotating" } });
    bench.tick(990);
    bench.poke();
    bench.tick(20);
    bench.finish();
    bench.step();
    expect(bench.state).toBe("Rotating");
  });

  it("still fires an overdue timer when an earlier one began a lap", () => {
    const bench = live({ after: { 100: "Publishing", 1000: "Rotating" } });
    bench.restart().tick(5000);
    bench.finish();
    bench.step();
    expect(bench.state).toBe("Rotating");
  });

  it("re-arms the timer that began a lap in memory only", () => {
    const bench = live({ after: { 1000: "Publishing" } });
    for (const next of [2000, 3000]) {
      expect([bench.tick(1000).result, bench.finish().result]).toEqual(["lap", "unchanged"]);
      expect(bench.deadlines).toEqual({ "Live/1000": next });
    }
    expect(bench.restart().deadlines).toEqual({ "Live/1000": 1000 });
  });

  it("re-arms a delayed raise that began a lap in the same way", () => {
    const bench = live({ entry: raise({ type: "due" }, { delay: 1000 }), on: { due: "Publishing" } });
    expect([bench.tick(1000).result, bench.finish().result]).toEqual(["lap", "unchanged"]);
    expect(Object.values(bench.deadlines)).toEqual([2000]);
  });

  it("keeps the run of a resting state's callback through a lap", () => {
    const bench = live({ invoke: { src: "listen" } });
    const { tasks } = bench.checkpoint;
    bench.poke();
    expect([bench.finish().result, bench.checkpoint.tasks]).toEqual(["unchanged", tasks]);
  });

  it("holds a lap's actions back until it ends, and then gives them in order", () => {
    const action = vi.fn();
    const bench = live({}, { entry: [action, log("publishing")], exit: emit({ type: "Published" }) });
    action.mockClear();
    expect(bench.poke().effects).toEqual([]);
    expect(bench.finish().effects.map(({ type }) => type)).toEqual([
      "transition",
      "action",
      "log",
      "transition",
      "emit",
    ]);
    bench.step();
    expect(action).toHaveBeenCalledOnce();
  });

  it("stores an ended lap before a dependent begins the next", () => {
    const bench = started(website());
    bench.poke();
    expect([bench.finish(), bench.state]).toMatchObject([{ result: "changed", more: true }, "Live"]);
    expect([bench.step().result, bench.state]).toEqual(["lap", "Publishing"]);
  });

  it("ends a lap that never rests before its actions pile up without limit", () => {
    const invoke = { src: "work", onDone: { target: "Busy", reenter: true } };
    const bench = started(chart({ Busy: { tags: "idempotent", invoke } }));
    const results = Array.from({ length: 1000 }, () => bench.finish().result);
    expect(results.filter((result) => result !== "lap")).toEqual(["changed"]);
  });
});
