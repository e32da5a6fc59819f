import { describe, expect, it } from "vitest";
import { assign, enqueueActions, fromPromise, raise } from "xstate";
import { CONTEXT_LIMIT, resolveTaskInput } from "../../../src/core/step/advance.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { boom, CHANGED, chart, DELETING, note, started } from "./harness.ts";

const busy = (invoke: object = {}, rest: object = {}) =>
  started(chart({ Busy: { invoke: { src: "work", ...invoke }, ...rest }, Next: {} }));

describe("a task that fails", () => {
  it("goes to its onError, with the error", () => {
    const bench = busy({
      onError: { target: "Next", actions: assign({ why: ({ event }: any) => event.error.message }) },
    });
    bench.fail(new Error("down"));
    expect(bench.checkpoint).toMatchObject({ state: "Next", context: { why: "down" } });
  });

  it.each([
    ["has no onError", {}, {}],
    ["has an onError whose guard fails", { onError: { guard: () => false, target: "Next" } }, {}],
    ["has only wildcards", {}, { on: { "*": "Next", "xstate.error.*": "Next" } }],
  ])("keeps its run and records the message if it %s", (_, invoke, rest) => {
    const bench = busy(invoke, rest);
    const { runId } = bench.checkpoint.tasks["Busy/work"]!;
    bench.fail(new Error("down"));
    expect(bench.status.machine.tasks).toEqual({
      "Busy/work": { runId, error: "down", failedAt: "2030-01-01T00:00:00.000Z" },
    });
  });

  it("does not go to onError if the fault is the chart's own", () => {
    const bench = busy({ onError: "Next" });
    bench.step({}, [bench.report("work", { type: "failed", error: new TerminalError("input"), inChart: true })]);
    expect([bench.state, bench.condition("Stalled").message]).toEqual(["Busy", "input"]);
  });

  it("is recorded as terminal at once, however recent the last message", () => {
    const bench = busy();
    bench.fail(new Error("down"));
    bench.fail(new TerminalError("hopeless"));
    expect(bench.status.machine.tasks["Busy/work"]).toMatchObject({ error: "hopeless", terminal: true });
    bench.fail(new Error("down again"));
    expect(bench.status.machine.tasks["Busy/work"]).not.toHaveProperty("terminal");
  });

  it('is terminal if it has resume: "fail" and no onError takes the error', () => {
    const bench = busy({ src: "once", onError: { guard: () => false, target: "Next" } });
    bench.fail(new Error("down"), "once");
    expect(bench.checkpoint.tasks["Busy/once"]?.terminal).toBe(true);
  });

  it("loses the record when it recovers", () => {
    const bench = busy();
    bench.fail(new Error("down"));
    bench.step({}, [bench.report("work", { type: "alive" })]);
    expect(Object.keys(bench.status.machine.tasks["Busy/work"])).toEqual(["runId"]);
  });
});

describe("Guarantee 4, a task that keeps failing rewrites its message at most once a minute", () => {
  it("holds a new message back for a minute, also across a restart", () => {
    const bench = busy();
    bench.fail(new Error("first"));
    bench.restart().tick(59_999);
    expect(bench.fail(new Error("second")).result).toBe("unchanged");
    bench.tick(1);
    expect([bench.fail(new Error("third")).result, bench.condition("Ready").message]).toEqual(["changed", "third"]);
  });

  it.each(["down", ""])("never rewrites the same message %j", (message) => {
    const bench = busy();
    bench.fail(message);
    bench.tick(600_000);
    expect(bench.fail(message).result).toBe("unchanged");
  });

  it("stays quiet when a lap begins the task anew and it fails as before", () => {
    const bench = busy({}, { tags: "idempotent", on: { "dependents.changed": { target: "Busy", reenter: true } } });
    bench.fail(new Error("first"));
    expect([bench.poke().result, bench.fail(new Error("second")).result]).toEqual(["lap", "unchanged"]);
  });
});

describe("Guarantee 8, no secrets in status", () => {
  it("stores neither a task's input and output nor the resource", () => {
    const bench = busy({ input: "secret", onDone: "Next" });
    expect(JSON.stringify(bench.status)).not.toContain("secret");
    bench.finish("work", "secret");
    expect(JSON.stringify(bench.status)).not.toMatch(/secret|metadata/);
  });

  it("shortens messages, and does not show an object that is no error", () => {
    const bench = busy();
    bench.fail(new TerminalError("x".repeat(5000)));
    expect(bench.checkpoint.tasks["Busy/work"]?.error).toHaveLength(1024);
    bench.fail({ token: "secret" });
    expect(bench.checkpoint.tasks["Busy/work"]?.error).toBe("an object with no message was thrown");
  });
});

describe("a context that cannot be stored", () => {
  const circular: any = {};
  circular.self = circular;
  const keeping = () =>
    started(
      chart({
        Busy: {
          invoke: {
            src: "work",
            onDone: { target: "Next", actions: assign({ value: ({ event }: any) => event.output }) },
          },
          on: { [DELETING]: "Cleaning" },
        },
        Next: {},
        Cleaning: {},
      }),
    );

  it.each([
    [new Date(0), "context.value is of the class Date"],
    [{ list: [1, new Map()] }, "context.value.list[1] is of the class Map"],
    [[undefined], "context.value[0] is undefined"],
    [Number.NaN, "context.value is NaN"],
    [Infinity, "context.value is Infinity"],
    [1n, "context.value is a bigint"],
    [boom, "context.value is a function"],
    [circular, "is circular"],
    ["é".repeat(CONTEXT_LIMIT / 2), `over the limit of ${CONTEXT_LIMIT}`],
  ])("stalls the machine where it was, naming the fault (%#)", (value, message) => {
    const bench = keeping();
    expect(bench.finish("work", value)).toMatchObject({
      result: "unchanged",
      stall: { reason: "InvalidContext", message: expect.stringContaining(message) },
      kept: [{ type: "done" }],
    });
  });

  it("does not include one just under the limit", () => {
    expect(keeping().finish("work", "x".repeat(CONTEXT_LIMIT - 100)).stall).toBeUndefined();
  });

  it("does not keep the object from being deleted", () => {
    const bench = keeping();
    const { kept } = bench.finish("work", 1n);
    expect([bench.doom().step({}, kept), bench.state]).toMatchObject([{ stall: undefined, kept: [] }, "Cleaning"]);
  });

  it("includes the event of a delayed raise", () => {
    const bench = started(chart({ Idle: { entry: raise({ type: "due", at: new Date(0) }, { delay: 1 }) } }));
    expect(bench.last.stall?.message).toContain("event.at is of the class Date");
  });
});

describe("Guarantee 5, a machine's fault stalls its object and throws nothing", () => {
  it.each([
    ["an assign", { actions: assign(boom) }, "boom"],
    ["a guard", { guard: boom, target: "Next" }, "boom"],
    ["an endless loop", { target: "Loop" }, "Infinite loop"],
  ])("in %s, and drops the actions of the failed transition", (_, handler, message) => {
    const bench = started(
      chart({
        Idle: { exit: () => {}, on: { [CHANGED]: handler } },
        Next: {},
        Loop: { always: { actions: assign({}) } },
      }),
    );
    const { stall, ...rest } = bench.edit().step();
    expect(stall?.message).toContain("The machine failed on resource.changed in Idle");
    expect(stall?.message).toContain(message);
    expect(rest).toMatchObject({ result: "unchanged", effects: [] });
  });

  it("in the context's factory", () => {
    const bench = started(chart({ Idle: {} }, { context: boom }));
    expect([bench.last.stall?.message, bench.checkpoint]).toEqual([
      "The machine failed as it started: boom",
      undefined,
    ]);
  });

  it("keeps the later events of a callback, in order, behind one that stalls", () => {
    const bench = busy({ src: "listen" }, { on: { bad: { actions: assign(boom) }, good: { actions: note("good") } } });
    const reports = ["good", "bad", "good"].map((type) => bench.report("listen", { type: "event", event: { type } }));
    expect([bench.step({}, reports).kept, bench.context.notes]).toEqual([reports.slice(1), ["good"]]);
  });

  it("keeps the checkpoint from code that mutates the context", () => {
    const guard = ({ context }: any) => context.list.push(1) < 0;
    const bench = started(chart({ Idle: { on: { [CHANGED]: { guard, target: "Idle" } } } }, { context: { list: [] } }));
    bench.edit().step();
    expect(bench.context).toEqual({ list: [] });
  });
});

describe("Guarantee 9, a feature of XState that only shows at run time is refused then", () => {
  const child = fromPromise(async () => {});
  const entering = (entry: unknown) => started(chart({ Idle: { entry } })).last.stall;

  it.each([
    ["spawn", assign({ ref: ({ spawn }: any) => spawn(child) })],
    ["spawn", assign(({ spawn }: any) => (spawn(child), {}))],
    ["spawnChild", enqueueActions(({ enqueue }) => enqueue.spawnChild(child))],
    ["stopChild", enqueueActions(({ enqueue }) => enqueue.stopChild("child"))],
    ["sendTo", enqueueActions(({ enqueue, self }) => enqueue.sendTo(self, { type: "hello" }))],
  ])("stalls on %s (%#)", (feature, entry) => {
    expect(entering(entry)?.message).toMatch(new RegExp(`uses ${feature}\\b.*would not survive a restart`));
  });

  it("stalls on spawn in the context's factory", () => {
    const bench = started(chart({ Idle: {} }, { context: ({ spawn }: any) => ({ ref: spawn(child) }) }));
    expect(bench.last.stall?.message).toContain("uses spawn");
  });

  it("runs enqueueActions that keeps to what survives", () => {
    const entry = enqueueActions(({ enqueue }) => {
      enqueue.assign({ count: 1 });
      enqueue.raise({ type: "next" });
    });
    expect(started(chart({ Idle: { entry, on: { next: "Next" } }, Next: {} })).checkpoint).toMatchObject({
      state: "Next",
      context: { count: 1 },
    });
  });

  it("computes a task's input from the context, and refuses it the event", () => {
    const inputFrom = (input: unknown) => {
      const bench = busy({ input }, { entry: note("entered") });
      return resolveTaskInput(bench.report("work", { type: "alive" }).task, bench.checkpoint, {
        resource: bench.object,
      } as any);
    };
    expect(inputFrom(({ context }: any) => [context.notes, context.resource.kind])).toEqual([["entered"], "Widget"]);
    expect(() => inputFrom(({ event }: any) => event)).toThrow("would not survive a restart");
  });
});
