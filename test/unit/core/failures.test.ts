import { describe, expect, it } from "vitest";
import { assign, enqueueActions, fromPromise, raise } from "xstate";
import { CONTEXT_LIMIT } from "../../../src/core/checkpoint/limits.ts";
import { resolveTaskInput } from "../../../src/core/step/advance.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { boom, CHANGED, chart, DELETING, note, started } from "./harness.ts";

const busy = (invoke: object = {}, rest: object = {}) =>
  started(chart({ Busy: { invoke: { src: "work", ...invoke }, ...rest }, Next: {} }));

describe("a task that fails", () => {
  it("goes to its onError, with the error", () => {
    const harness = busy({
      onError: { target: "Next", actions: assign({ why: ({ event }: any) => event.error.message }) },
    });
    harness.fail(new Error("down"));
    expect(harness.checkpoint).toMatchObject({ state: "Next", context: { why: "down" } });
  });

  it.each([
    ["has no onError", {}, {}],
    ["has an onError whose guard fails", { onError: { guard: () => false, target: "Next" } }, {}],
    ["has only wildcards", {}, { on: { "*": "Next", "xstate.error.*": "Next" } }],
  ])("keeps its run and records the message if it %s", (_, invoke, rest) => {
    const harness = busy(invoke, rest);
    const { runId } = harness.checkpoint.tasks["Busy/work"]!;
    harness.fail(new Error("down"));
    expect(harness.status.machine.tasks).toEqual({
      "Busy/work": { runId, error: "down", failedAt: "2030-01-01T00:00:00.000Z" },
    });
  });

  it("does not go to onError if the fault is the chart's own", () => {
    const harness = busy({ onError: "Next" });
    harness.step({}, [harness.report("work", { type: "failed", error: new TerminalError("input"), inChart: true })]);
    expect([harness.state, harness.condition("Stalled").message]).toEqual(["Busy", "input"]);
  });

  it("is recorded as terminal at once, however recent the last message", () => {
    const harness = busy();
    harness.fail(new Error("down"));
    harness.fail(new TerminalError("hopeless"));
    expect(harness.status.machine.tasks["Busy/work"]).toMatchObject({ error: "hopeless", terminal: true });
    harness.fail(new Error("down again"));
    expect(harness.status.machine.tasks["Busy/work"]).not.toHaveProperty("terminal");
  });

  it('is terminal if it has resume: "fail" and no onError takes the error', () => {
    const harness = busy({ src: "once", onError: { guard: () => false, target: "Next" } });
    harness.fail(new Error("down"), "once");
    expect(harness.checkpoint.tasks["Busy/once"]?.terminal).toBe(true);
  });

  it("loses the record when it recovers", () => {
    const harness = busy();
    harness.fail(new Error("down"));
    harness.step({}, [harness.report("work", { type: "alive" })]);
    expect(Object.keys(harness.status.machine.tasks["Busy/work"])).toEqual(["runId"]);
  });
});

describe("Guarantee 4, a task that keeps failing rewrites its message at most once a minute", () => {
  it("holds a new message back for a minute, also across a restart", () => {
    const harness = busy();
    harness.fail(new Error("first"));
    harness.restart().tick(59_999);
    expect(harness.fail(new Error("second")).result).toBe("unchanged");
    harness.tick(1);
    expect([harness.fail(new Error("third")).result, harness.condition("Ready").message]).toEqual(["changed", "third"]);
  });

  it.each(["down", ""])("never rewrites the same message %j", (message) => {
    const harness = busy();
    harness.fail(message);
    harness.tick(600_000);
    expect(harness.fail(message).result).toBe("unchanged");
  });

  it("stays quiet when an idempotent task is started again and fails as before", () => {
    const harness = busy({}, { tags: "idempotent", on: { "dependents.changed": { target: "Busy", reenter: true } } });
    harness.fail(new Error("first"));
    expect([harness.changeDependent().result, harness.fail(new Error("second")).result]).toEqual([
      "deferred",
      "unchanged",
    ]);
  });
});

describe("Guarantee 8, no secrets in status", () => {
  it("stores neither a task's input and output nor the resource", () => {
    const harness = busy({ input: "secret", onDone: "Next" });
    expect(JSON.stringify(harness.status)).not.toContain("secret");
    harness.finish("work", "secret");
    expect(JSON.stringify(harness.status)).not.toMatch(/secret|metadata/);
  });

  it("shortens messages, and does not show an object that is no error", () => {
    const harness = busy();
    harness.fail(new TerminalError("x".repeat(5000)));
    expect(harness.checkpoint.tasks["Busy/work"]?.error).toHaveLength(1024);
    harness.fail({ token: "secret" });
    expect(harness.checkpoint.tasks["Busy/work"]?.error).toBe("an object with no message was thrown");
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
    const harness = keeping();
    expect(harness.finish("work", value)).toMatchObject({
      result: "unchanged",
      stall: { reason: "InvalidContext", message: expect.stringContaining(message) },
      kept: [{ type: "done" }],
    });
  });

  it("does not include one just under the limit", () => {
    expect(keeping().finish("work", "x".repeat(CONTEXT_LIMIT - 100)).stall).toBeUndefined();
  });

  it("does not keep the object from being deleted", () => {
    const harness = keeping();
    const { kept } = harness.finish("work", 1n);
    expect([harness.markDeleted().step({}, kept), harness.state]).toMatchObject([
      { stall: undefined, kept: [] },
      "Cleaning",
    ]);
  });

  it("includes the event of a delayed raise", () => {
    const harness = started(chart({ Idle: { entry: raise({ type: "due", at: new Date(0) }, { delay: 1 }) } }));
    expect(harness.last.stall?.message).toContain("event.at is of the class Date");
  });
});

describe("Guarantee 5, a machine's fault stalls its object and throws nothing", () => {
  it.each([
    ["an assign", { actions: assign(boom) }, "boom"],
    ["a guard", { guard: boom, target: "Next" }, "boom"],
    ["an endless loop", { target: "Loop" }, "Infinite loop"],
  ])("in %s, and drops the actions of the failed transition", (_, handler, message) => {
    const harness = started(
      chart({
        Idle: { exit: () => {}, on: { [CHANGED]: handler } },
        Next: {},
        Loop: { always: { actions: assign({}) } },
      }),
    );
    const { stall, ...rest } = harness.edit().step();
    expect(stall?.message).toContain("The machine failed on resource.changed in Idle");
    expect(stall?.message).toContain(message);
    expect(rest).toMatchObject({ result: "unchanged", effects: [] });
  });

  it("in the context's factory", () => {
    const harness = started(chart({ Idle: {} }, { context: boom }));
    expect([harness.last.stall?.message, harness.checkpoint]).toEqual([
      "The machine failed as it started: boom",
      undefined,
    ]);
  });

  it("keeps the later events of a callback, in order, behind one that stalls", () => {
    const harness = busy(
      { src: "listen" },
      { on: { bad: { actions: assign(boom) }, good: { actions: note("good") } } },
    );
    const reports = ["good", "bad", "good"].map((type) => harness.report("listen", { type: "event", event: { type } }));
    expect([harness.step({}, reports).kept, harness.context.notes]).toEqual([reports.slice(1), ["good"]]);
  });

  it("keeps the checkpoint from code that mutates the context", () => {
    const guard = ({ context }: any) => context.list.push(1) < 0;
    const harness = started(
      chart({ Idle: { on: { [CHANGED]: { guard, target: "Idle" } } } }, { context: { list: [] } }),
    );
    harness.edit().step();
    expect(harness.context).toEqual({ list: [] });
  });
});

describe("Guarantee 9, a feature of XState that only shows at run time is refused then", () => {
  const child = fromPromise(async () => {});
  const entering = (entry: unknown) => started(chart({ Idle: { entry } })).last.stall;

  it.each([
    [/uses spawn, .*would not survive a restart/, assign({ ref: ({ spawn }: any) => spawn(child) })],
    [/uses spawn, .*would not survive a restart/, assign(({ spawn }: any) => (spawn(child), {}))],
    [/uses spawnChild on an actor with no name/, enqueueActions(({ enqueue }) => enqueue.spawnChild(child))],
    [/uses stopChild, but no machine is among its actors/, enqueueActions(({ enqueue }) => enqueue.stopChild("child"))],
    [
      /sends an event to "a", which is not one of its child/,
      enqueueActions(({ enqueue }) => enqueue.sendTo("a", { type: "b" })),
    ],
    [/has no parent/, enqueueActions(({ enqueue }) => enqueue.sendParent({ type: "hello" }))],
  ])("stalls, saying that it %s (%#)", (message, entry) => {
    expect(entering(entry)?.message).toMatch(message);
  });

  it("stalls on spawn in the context's factory", () => {
    const harness = started(chart({ Idle: {} }, { context: ({ spawn }: any) => ({ ref: spawn(child) }) }));
    expect(harness.last.stall?.message).toContain("uses spawn");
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
      const harness = busy({ input }, { entry: note("entered") });
      return resolveTaskInput(harness.report("work", { type: "alive" }).task, harness.checkpoint, {
        resource: harness.object,
      } as any);
    };
    expect(inputFrom(({ context }: any) => [context.notes, context.resource.kind])).toEqual([["entered"], "Widget"]);
    expect(() => inputFrom(({ event }: any) => event)).toThrow("would not survive a restart");
  });
});
