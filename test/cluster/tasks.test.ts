import { again, ConfigMap, type Kube, TerminalError } from "kubactor";
import { interval } from "rxjs";
import { describe, expect, test } from "vitest";
import { assign, emit } from "xstate";
import { defineWidget } from "../support/widget.ts";
import { conditionOf, createWorld, gate, untilAborted } from "../support/world.ts";

const { Widget, controllerOf, looping, guarded } = defineWidget();

const keepError = assign({ result: ({ event }: any) => `${event.error.name}: ${event.error.message}` });
const withResult = { status: ({ result }: any) => ({ result }) };
const single = (src: unknown, options: object = {}) =>
  controllerOf(
    {
      initial: "Working",
      states: {
        Working: { invoke: { src, onDone: "Done", onError: { target: "Failed", actions: keepError } } },
        Done: {},
        Failed: {},
      },
    },
    { ...withResult, ...options },
  );

describe("failure", () => {
  test("a task with no onError is retried under one runId, and its condition goes when it succeeds", async () => {
    const world = await createWorld();
    const runIds: string[] = [];
    let broken = true;
    await world.start(
      guarded(
        ({ runId }) => (runIds.push(runId), broken && Promise.reject(new Error("not yet"))),
        () => {},
      ),
    );
    await world.create(Widget, "a");
    await world.untilCondition(Widget, "a", "Ready", { status: "False", reason: "TaskFailed", message: "not yet" });
    await expect.poll(() => runIds.length).toBeGreaterThan(2);
    broken = false;
    const { status } = await world.untilPhase(Widget, "a", "Ready");
    expect(status.conditions.map(({ type }: any) => type)).toEqual(["Ready"]);
    expect(new Set(runIds).size).toBe(1);
  });

  test("TerminalError stops the retries until the resource or a dependent changes", async () => {
    const world = await createWorld();
    let runs = 0;
    const work = async ({ kube, resource }: any) => {
      runs++;
      await kube.apply(ConfigMap, { metadata: { name: "child" } });
      if (resource.spec.size === 1) throw new TerminalError("too small");
    };
    await world.start(looping(work, { owns: [ConfigMap] }));
    await world.create(Widget, "a");
    await world.untilCondition(Widget, "a", "Stalled", {
      status: "True",
      reason: "TerminalError",
      message: "too small",
    });
    await world.patch(Widget, "a", { metadata: { labels: { not: "a-change" } } });
    await world.settled();
    expect(runs).toBe(1);

    await world.delete(ConfigMap, "child");
    await expect.poll(() => runs).toBe(2);
    await world.patch(Widget, "a", { spec: { size: 2 } });
    const object = await world.until(Widget, "a", { status: { phase: "Ready", observedGeneration: 2 } });
    expect(conditionOf(object, "Stalled")).toBeUndefined();
  });

  test("a terminal failure on a spec that has changed meanwhile is tried again", async () => {
    const world = await createWorld();
    const slow = gate();
    await world.start(
      guarded(
        async ({ resource }) => {
          await slow.passed;
          if (resource.spec.size === 1) throw new TerminalError("too small");
        },
        () => {},
      ),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Working");
    await world.settled();
    await world.patch(Widget, "a", { spec: { size: 2 } });
    await world.settled();
    slow.open();
    await world.untilPhase(Widget, "a", "Ready");
  });

  test("a timeout aborts the attempt and fails it, and its kube stops working", async () => {
    const world = await createWorld();
    let kube!: Kube;
    await world.start(single(Widget.task((args) => ((kube = args.kube), untilAborted(args.signal)), { timeout: 100 })));
    await world.create(Widget, "a");
    await world.until(Widget, "a", {
      status: { phase: "Failed", result: expect.stringMatching(/^TimeoutError: .* within 0.1 s/) },
    });
    await expect(kube.create(ConfigMap, { metadata: { name: "late" } })).rejects.toThrow("did not finish");
  });
});

test('a task sees the latest resource while a change is held, unless it asks for spec: "taken"', async () => {
  const world = await createWorld();
  const slow = gate();
  const sizes: number[] = [];
  const record = ({ resource }: any) => void sizes.push(resource.spec.size);
  await world.start(
    controllerOf(
      {
        initial: "Busy",
        states: {
          Busy: { invoke: { src: Widget.task(() => slow.passed), onDone: "Latest" } },
          Latest: { invoke: { src: Widget.task(record), onDone: "Taken" } },
          Taken: {
            invoke: {
              src: Widget.task(record, { spec: "taken" }),
              onDone: "Done",
              onError: { target: "Failed", actions: keepError },
            },
          },
          Failed: { on: { Go: "Retaking" } },
          Retaking: { on: { "resource.changed": "Taken" } },
          Done: {},
        },
      },
      withResult,
    ),
  );
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Busy");
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.settled();
  slow.open();
  await world.until(Widget, "a", { status: { result: expect.stringMatching(/^Superseded/) } });
  expect(sizes).toEqual([2]);
  await world.command(Widget, "a", "Go");
  await world.untilPhase(Widget, "a", "Done");
  expect(sizes).toEqual([2, 2]);
});

test("tasks keep to the concurrency limit, while waiting polls and callbacks take no slot", async () => {
  const world = await createWorld();
  const finish = gate();
  let [running, listening, polled] = [0, 0, 0];
  const work = Widget.task(({ resource }) =>
    resource.spec.note ? (polled++, again(3_600_000)) : (running++, finish.passed),
  );
  await world.start(
    controllerOf(
      {
        invoke: { src: Widget.callback(() => listening++) },
        initial: "Working",
        states: { Working: { invoke: { src: work, onDone: "Done" } }, Done: {} },
      },
      { concurrency: 2 },
    ),
  );
  for (const name of ["p1", "p2"]) await world.create(Widget, name, { spec: { note: "polls" } });
  await expect.poll(() => polled).toBe(2);
  for (const name of ["a", "b", "c", "d"]) await world.create(Widget, name);
  await expect.poll(() => listening).toBe(6);
  await world.settled();
  expect(running).toBe(2);
  finish.open();
  for (const name of ["a", "b", "c", "d"]) await world.untilPhase(Widget, name, "Done");
});

describe("callbacks and observables", () => {
  test("they get a task's arguments, and events that change nothing write nothing", async () => {
    const world = await createWorld();
    let ticks = 0;
    const greet = Widget.callback(({ resource, sendBack }, input: string) =>
      sendBack({ type: "greeted", text: `${input} ${resource.metadata.name}` }),
    );
    await world.start(
      controllerOf(
        {
          initial: "Listening",
          states: {
            Listening: {
              invoke: [
                { src: greet, input: "hello" },
                { src: Widget.observable(() => interval(5)), onSnapshot: { actions: () => ticks++ } },
              ],
              on: { greeted: { actions: assign({ result: ({ event }: any) => event.text }) } },
            },
          },
        },
        withResult,
      ),
    );
    await world.create(Widget, "a");
    await expect.poll(() => ticks).toBeGreaterThan(20);
    expect((await world.get(Widget, "a")).status.result).toBe("hello a");
    expect(world.proxy.writes()).toHaveLength(2);
  });

  test("one that fails is started again, and its condition goes once it holds up", async () => {
    const world = await createWorld();
    let broken = true;
    const flaky = Widget.callback(() => {
      if (broken) throw new Error("no signal");
    });
    await world.start(
      controllerOf({ initial: "Listening", states: { Listening: { tags: "ready", invoke: { src: flaky } } } }),
    );
    await world.create(Widget, "a");
    await world.untilCondition(Widget, "a", "Reconciling", { message: "no signal" });
    broken = false;
    await expect.poll(async () => conditionOf(await world.get(Widget, "a"), "Reconciling")).toBeUndefined();
  });

  test("a flood of events fails its sender instead of filling memory", async () => {
    const world = await createWorld();
    const flood = Widget.callback(({ sendBack }) => {
      for (let count = 0; count < 50_000; count++) sendBack({ type: "noise" });
    });
    await world.start(single(flood));
    await world.create(Widget, "a");
    await world.until(Widget, "a", { status: { result: expect.stringContaining("faster than the machine can take") } });
  });
});

describe("shutdown", () => {
  const twoTasks = (first: any, second: any) =>
    controllerOf({
      initial: "One",
      states: {
        One: { invoke: { src: Widget.task(first), onDone: "Two" } },
        Two: { invoke: { src: Widget.task(second), onDone: "Done" } },
        Done: {},
      },
    });

  test("lets a running task finish, stores its result, and starts nothing new", async () => {
    const world = await createWorld();
    const finish = gate();
    const ran: string[] = [];
    const running = await world.start(
      twoTasks(
        () => (ran.push("one"), finish.passed),
        () => void ran.push("two"),
      ),
    );
    await world.create(Widget, "a");
    await expect.poll(() => ran).toEqual(["one"]);
    const stopped = running.stop(60_000);
    await world.create(Widget, "late");
    await world.settled();
    finish.open();
    await stopped;
    expect([(await world.get(Widget, "a")).status.phase, (await world.get(Widget, "late")).status.phase, ran]).toEqual([
      "Two",
      undefined,
      ["one"],
    ]);
  });

  test("aborts what outlasts the grace period, and records no failure for it", async () => {
    const world = await createWorld();
    let signal: AbortSignal | undefined;
    const running = await world.start(single(Widget.task((args) => untilAborted((signal = args.signal)))));
    await world.create(Widget, "a");
    await expect.poll(() => signal).toBeDefined();
    await running.stop(50);
    expect(signal?.aborted).toBe(true);
    await world.settled();
    expect((await world.get(Widget, "a")).status.phase).toBe("Working");
  });
});

test("emit and kube.event record Events, with repeats counted and a flood dropped", async () => {
  const world = await createWorld();
  const noisy = Widget.task(({ kube }) => {
    for (let count = 0; count < 1000; count++) {
      kube.event({ reason: "Noise", message: "the same again", type: "Warning" });
    }
  });
  const running = await world.start(
    controllerOf({
      initial: "Working",
      states: {
        Working: { entry: emit({ type: "Began", message: "Here we go" }), invoke: { src: noisy, onDone: "Done" } },
        Done: {},
      },
    }),
  );
  const { metadata } = await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Done");
  await running.stop(60_000);
  await world.settled();
  expect((await world.events()).sort((a, b) => a.count - b.count)).toMatchObject([
    { reason: "Began", message: "Here we go", type: "Normal", count: 1, involvedObject: { uid: metadata.uid } },
    { reason: "Noise", type: "Warning", count: 24 },
  ]);
});
