import { describe, expect, it, vi } from "vitest";
import { assign, emit, log, raise } from "xstate";
import { StepHarness, CHANGED, chart, DEPENDENTS, nest, started } from "./harness.ts";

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

function live(...parts: Parameters<typeof website>): StepHarness {
  const harness = started(website(...parts));
  harness.finish();
  return harness;
}

describe("Guarantee 2, a task starts only after its state is stored", () => {
  it("stores an untagged state with its run, which a restart keeps", () => {
    const harness = started(chart({ Busy: { invoke: { src: "work" } } }));
    const { tasks } = harness.checkpoint;
    expect([harness.last.result, Object.keys(tasks)]).toEqual(["changed", ["Busy/work"]]);
    expect(harness.restart().checkpoint.tasks).toEqual(tasks);
  });

  it("stores a new run when a state is re-entered, and ignores what the old one reports", () => {
    const on = { [DEPENDENTS]: { target: "Busy", reenter: true } };
    const harness = started(chart({ Busy: { invoke: { src: "work", onDone: "Idle" }, on }, Idle: {} }));
    const stale = harness.report("work", { type: "done", output: 1 });
    expect(harness.changeDependent().result).toBe("changed");
    expect(harness.step({}, [stale])).toMatchObject({ result: "unchanged", kept: [] });
  });

  it("remembers that a task is done although the machine stayed in its state", () => {
    const harness = started(chart({ Busy: { invoke: { src: "work" } } }));
    harness.finish();
    expect(harness.restart().checkpoint.tasks["Busy/work"]?.done).toBe(true);
  });

  it("puts the write off while only idempotent states are entered, or those inside one", () => {
    const inner = {
      One: { invoke: { src: "work", onDone: "Two" } },
      Two: { invoke: { src: "other", onDone: "#idle" } },
    };
    const harness = started(chart({ Busy: nest(inner, { tags: "idempotent" }), Idle: { id: "idle" } }));
    expect([harness.last.result, harness.finish().result, harness.finish("other").result]).toEqual([
      "deferred",
      "deferred",
      "changed",
    ]);
  });

  it("stores an untagged task's result at once, although an idempotent state follows", () => {
    const harness = started(
      chart({
        First: { invoke: { src: "other", onDone: "Second" } },
        Second: { tags: "idempotent", invoke: { src: "work" } },
      }),
    );
    expect(harness.finish("other").result).toBe("changed");
  });

  it("stores an untagged task that starts in another region while a write is deferred", () => {
    const Checks = nest({
      Idle: { on: { [DEPENDENTS]: "Busy" } },
      Busy: { tags: "idempotent", invoke: { src: "work" } },
    });
    const Work = nest({ Idle: { after: { 10: "Busy" } }, Busy: { invoke: { src: "other" } } });
    const harness = started(chart({ Checks, Work }, { type: "parallel" }));
    expect([harness.changeDependent().result, harness.tick(10).result]).toEqual(["deferred", "changed"]);
  });

  it.each<[string, (harness: StepHarness) => unknown]>([
    ["its task fails", (harness) => harness.fail(new Error("down"))],
    ["its task asks to run again", (harness) => harness.step({}, [harness.report("work", { type: "alive" })])],
    ["it is paused", (harness) => harness.pause().step()],
    ["it stalls", (harness) => harness.edit({ size: "" }).step()],
  ])("stores an idempotent state once when %s", (_, cause) => {
    const harness = started(website());
    cause(harness);
    expect([harness.last.result, harness.status.machine.state]).toEqual(["changed", "Publishing"]);
    cause(harness);
    expect(harness.last.result).toBe("unchanged");
  });

  it("gives the same step again when one is not committed", () => {
    const harness = started(website());
    const before = harness.progress;
    const copy = structuredClone(before.checkpoint);
    const reports = [harness.report("work", { type: "done", output: "a" })];
    const first = harness.step({}, reports);
    harness.progress = before;
    expect(harness.step({}, reports)).toEqual(first);
    expect(before.checkpoint).toEqual(copy);
  });
});

describe("Guarantee 4, a step that changes nothing writes nothing", () => {
  it("says so of a step with no news, before and after a restart", () => {
    const harness = live({ after: { 1000: "Publishing" } });
    expect([harness.step().result, harness.restart().step().result]).toEqual(["unchanged", "unchanged"]);
  });

  it("says so of a trip through idempotent states that ends where it began, and keeps it out of the history", () => {
    const harness = live();
    const { history } = harness.checkpoint;
    expect([harness.restart().changeDependent().result, harness.finish().result]).toEqual(["deferred", "unchanged"]);
    expect(harness.checkpoint.history).toEqual(history);
  });

  it("does not count the order of keys, or undefined members, as a change", () => {
    const harness = started(website());
    harness.finish("work", { b: 1, a: -0, c: undefined });
    harness.restart().changeDependent();
    expect(harness.finish("work", { a: -0, c: undefined, b: 1 }).result).toBe("unchanged");
  });

  it("stores a trip through idempotent states that changed the context, or took a change", () => {
    const harness = live();
    harness.changeDependent();
    expect(harness.finish("work", "new").result).toBe("changed");
    harness.edit().step();
    expect(harness.finish("work", "new").result).toBe("changed");
  });

  it("keeps an unexpired deadline through a deferred write", () => {
    const harness = live({ after: { 1000: "Rotating" } });
    harness.tick(600);
    harness.changeDependent();
    expect([harness.finish().result, harness.deadlines]).toEqual(["unchanged", { "Live/1000": 1000 }]);
  });

  it("still fires a timer whose deadline passed while a write is deferred", () => {
    const harness = live({ after: { 1000: "Rotating" } });
    harness.tick(990);
    harness.changeDependent();
    harness.tick(20);
    harness.finish();
    harness.step();
    expect(harness.state).toBe("Rotating");
  });

  it("still fires an overdue timer when an earlier one led to an idempotent state", () => {
    const harness = live({ after: { 100: "Publishing", 1000: "Rotating" } });
    harness.restart().tick(5000);
    harness.finish();
    harness.step();
    expect(harness.state).toBe("Rotating");
  });

  it("re-arms the timer that led to an idempotent state in memory only", () => {
    const harness = live({ after: { 1000: "Publishing" } });
    for (const next of [2000, 3000]) {
      expect([harness.tick(1000).result, harness.finish().result]).toEqual(["deferred", "unchanged"]);
      expect(harness.deadlines).toEqual({ "Live/1000": next });
    }
    expect(harness.restart().deadlines).toEqual({ "Live/1000": 1000 });
  });

  it("re-arms a delayed raise that led to an idempotent state in the same way", () => {
    const harness = live({ entry: raise({ type: "due" }, { delay: 1000 }), on: { due: "Publishing" } });
    expect([harness.tick(1000).result, harness.finish().result]).toEqual(["deferred", "unchanged"]);
    expect(Object.values(harness.deadlines)).toEqual([2000]);
  });

  it("keeps the run of a resting state's callback through a deferred write", () => {
    const harness = live({ invoke: { src: "listen" } });
    const { tasks } = harness.checkpoint;
    harness.changeDependent();
    expect([harness.finish().result, harness.checkpoint.tasks]).toEqual(["unchanged", tasks]);
  });

  it("holds actions back while a write is deferred, and then gives them in order", () => {
    const action = vi.fn();
    const harness = live({}, { entry: [action, log("publishing")], exit: emit({ type: "Published" }) });
    action.mockClear();
    expect(harness.changeDependent().effects).toEqual([]);
    expect(harness.finish().effects.map(({ type }) => type)).toEqual([
      "transition",
      "action",
      "log",
      "transition",
      "emit",
    ]);
    harness.step();
    expect(action).toHaveBeenCalledOnce();
  });

  it("makes a deferred write before a dependent can defer it again", () => {
    const harness = started(website());
    harness.changeDependent();
    expect([harness.finish(), harness.state]).toMatchObject([{ result: "changed", more: true }, "Live"]);
    expect([harness.step().result, harness.state]).toEqual(["deferred", "Publishing"]);
  });

  it("stops deferring the write of a machine that never rests before its actions pile up without limit", () => {
    const invoke = { src: "work", onDone: { target: "Busy", reenter: true } };
    const harness = started(chart({ Busy: { tags: "idempotent", invoke } }));
    const results = Array.from({ length: 1000 }, () => harness.finish().result);
    expect(results.filter((result) => result !== "deferred")).toEqual(["changed"]);
  });
});
