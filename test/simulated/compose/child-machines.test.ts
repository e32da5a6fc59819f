import { AnyKind, defineChildMachine, defineController } from "kubactor";
import { expect, test } from "vitest";
import { assign, enqueueActions, forwardTo, sendParent, sendTo, setup, spawnChild, stopChild } from "xstate";
import { Farm, startFarm } from "./support.ts";

const types = Farm.types<any, any>();
const context = ({ input }: any) => input;
const machineOf = (actors: object, config: object): any =>
  setup({ types, actors: actors as any }).createMachine({ context, ...config });
const controllerOf = (actors: object, config: object) =>
  defineController({ resource: Farm, machine: machineOf(actors, config) });
const invoking = (child: unknown, invoke: object = {}, state: object = {}) =>
  controllerOf(
    { child },
    {
      initial: "Working",
      states: {
        Working: { invoke: { id: "kid", src: "child", onDone: "Done", ...invoke }, on: { Stop: "Done" }, ...state },
        Done: { tags: "ready", on: { Go: "Working" } },
      },
    },
  );
const resting = (state: object = {}, rest: object = {}) =>
  machineOf({}, { initial: "Idle", states: { Idle: state }, ...rest });

test("an invoked machine gets its input and the resource, keeps its task and timer over a crash, and gives its output", async () => {
  const calls: unknown[] = [];
  const backup = defineChildMachine(
    setup({
      types: AnyKind.types<{ target: string }, never, { target: string }, string>(),
      actors: {
        copy: AnyKind.task(({ resource }, target: string) => void calls.push([resource.metadata.name, target])),
      },
    }).createMachine({
      context: ({ input }) => input,
      initial: "Copying",
      states: {
        Copying: { invoke: { src: "copy", input: ({ context }) => context.target, onDone: "Cooling" } },
        Cooling: { meta: { message: "Cooling down." }, after: { 60_000: "Copied" } },
        Copied: { type: "final" },
      },
      output: ({ context }) => `${context.target} of ${context.resource.metadata.name}`,
    }),
  );
  const onDone = { target: "Done", actions: assign({ result: ({ event }: any) => event.output }) };
  const { cluster, status, condition } = await startFarm(invoking(backup, { input: { target: "tape" }, onDone }));
  expect((await status()).machine).toMatchObject({
    format: 2,
    children: { kid: { src: "child", state: "Cooling", context: { target: "tape" } } },
  });
  expect((await condition()).message).toBe("Cooling down.");
  await cluster.advance(30_000);
  await cluster.crash();
  await cluster.advance(30_000);
  const { machine } = await status();
  expect([machine.state, machine.context, machine.format, machine.children]).toEqual([
    "Done",
    { result: "tape of a" },
    1,
    undefined,
  ]);
  expect(calls).toEqual([["a", "tape"]]);
});

test("leaving the state stops the child and aborts its task", async () => {
  const signals: AbortSignal[] = [];
  const work = Farm.callback(({ signal }) => void signals.push(signal));
  const child = machineOf({ work }, { initial: "A", states: { A: { invoke: { src: "work" } } } });
  const { cluster, status } = await startFarm(invoking(child));
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
  await cluster.send(Farm, "a", "Stop");
  expect([signals[0]?.aborted, (await status()).machine.children]).toEqual([true, undefined]);
});

test("spawned children exchange events with their parent within one write, and outlive its state", async () => {
  const item = resting({
    on: { Ping: { actions: sendParent(({ context }: any) => ({ type: "Pong", n: context.n })) } },
  });
  const each = (act: (enqueue: any, n: number) => void) =>
    enqueueActions(({ enqueue }) => [0, 1, 2].forEach((n) => act(enqueue, n)));
  const { cluster, status, countWrites } = await startFarm(
    controllerOf(
      { item },
      {
        initial: "Spawning",
        on: { Pong: { actions: assign({ heard: ({ context, event }: any) => [...(context.heard ?? []), event.n] }) } },
        states: {
          Spawning: {
            entry: each((enqueue, n) => enqueue.spawnChild("item", { id: `i${n}`, input: { n } })),
            always: "Idle",
          },
          Idle: {
            on: {
              Go: { actions: each((enqueue, n) => enqueue.sendTo(`i${n}`, { type: "Ping" })) },
              Stop: { actions: stopChild("i1") },
            },
          },
        },
      },
    ),
  );
  await cluster.restart();
  expect(await countWrites(() => cluster.send(Farm, "a", "Go"))).toBe(1);
  expect((await status()).machine.context.heard).toEqual([0, 1, 2]);
  await cluster.send(Farm, "a", "Stop");
  expect(await cluster.send(Farm, "a", "Go")).toEqual({
    outcome: "refused",
    reason: expect.stringContaining(
      'sends an event to "i1", which is not one of its child machines. Its children are i0, i2',
    ),
  });
});

test("a held event reaches a child only if it is passed on, and always is evaluated in every machine", async () => {
  const child = machineOf(
    {},
    {
      initial: "Small",
      on: { "resource.changed": { actions: assign({ changes: ({ context }: any) => (context.changes ?? 0) + 1 }) } },
      states: {
        Small: { always: { guard: ({ context }: any) => context.resource.spec.size > 5, target: "Large" } },
        Large: {},
      },
    },
  );
  for (const [on, changes] of [
    [{}, undefined],
    [{ "resource.changed": { actions: forwardTo("kid") } }, 1],
  ]) {
    const { cluster, status } = await startFarm(invoking(child, {}, { on }));
    await cluster.edit(Farm, "a", { spec: { size: 6 } });
    const { kid } = (await status()).machine.children;
    expect([kid.state, kid.context?.changes]).toEqual(["Large", changes]);
  }
});

test("a delayed sendTo survives a restart, and does not reach a later child of the same id", async () => {
  const child = machineOf({}, { initial: "A", states: { A: { on: { Late: "B" } }, B: { type: "final" } } });
  const on = { Stop: "Done", Poke: { actions: sendTo("kid", { type: "Late" }, { delay: 1000 }) } };
  const { cluster, status } = await startFarm(invoking(child, {}, { on }));
  for (const command of ["Poke", "Stop", "Go"] as const) {
    await (cluster.send as any)(Farm, "a", command, command === "Poke" ? "" : undefined);
  }
  await cluster.advance(5000);
  expect((await status()).phase).toBe("Working");
  await cluster.send(Farm, "a", "Poke", "");
  await cluster.crash();
  await cluster.advance(1000);
  expect((await status()).phase).toBe("Done");
});

test("a re-check through an idempotent child machine writes nothing", async () => {
  let checks = 0;
  const child = machineOf(
    {
      check: Farm.task(() => {
        checks++;
      }),
    },
    {
      initial: "A",
      states: { A: { tags: "idempotent", invoke: { src: "check", onDone: "B" } }, B: { type: "final" } },
    },
  );
  const { cluster, countWrites } = await startFarm(
    controllerOf(
      { child },
      {
        initial: "Checking",
        states: {
          Checking: { tags: "idempotent", invoke: { src: "child", onDone: "Ready" } },
          Ready: { after: { 1000: "Checking" } },
        },
      },
    ),
  );
  expect([await countWrites(() => cluster.advance(5000)), checks]).toEqual([0, 6]);
});

test("what a child's code throws goes to onError, and with none it stalls the object", async () => {
  const child = resting({ after: { 1000: { actions: assign(() => JSON.parse("{")) } } });
  const handled = await startFarm(invoking(child, { onError: "Done" }));
  await handled.cluster.advance(1000);
  expect((await handled.status()).phase).toBe("Done");
  const unhandled = await startFarm(invoking(child));
  await unhandled.cluster.advance(1000);
  expect(await unhandled.condition("Stalled")).toMatchObject({
    reason: "MachineError",
    message: expect.stringContaining("The child machine kid failed on after.1000 in Idle"),
  });
});

test("a child's stalled state and its failing task show in the conditions", async () => {
  const stalled = await startFarm(invoking(resting({ tags: "stalled" })));
  expect(await stalled.condition("Stalled")).toMatchObject({
    reason: "Idle",
    message: "The child machine kid is in Idle.",
  });
  const work = Farm.task(() => Promise.reject(new Error("No tape.")));
  const failing = await startFarm(
    invoking(machineOf({ work }, { initial: "A", states: { A: { invoke: { src: "work" } } } })),
  );
  expect(await failing.condition("Reconciling")).toMatchObject({ reason: "TaskFailed", message: "No tape." });
});

test("a child whose machine has changed is unreadable, until it has a migrate", async () => {
  const renamed = machineOf({}, { version: "2", initial: "Other", states: { Other: {}, Resting: {} } });
  let child: unknown = resting();
  const { cluster, status, condition } = await startFarm(() => invoking(child));
  child = renamed;
  await cluster.restart();
  expect((await condition("Stalled")).message).toMatch(
    /in the child machine kid, the machine has no state Idle\. Add a migrate/,
  );
  child = defineChildMachine(renamed, { migrate: () => ({ state: "Resting" }) });
  await cluster.restart();
  expect([await condition("Stalled"), (await status()).machine.children.kid]).toEqual([
    undefined,
    { src: "child", version: 2, state: "Resting" },
  ]);
});

test("a machine that an active state has come to invoke is started after the upgrade", async () => {
  let controller = controllerOf({}, { initial: "Working", states: { Working: {} } });
  const { cluster, status } = await startFarm(() => controller);
  controller = invoking(resting());
  await cluster.restart();
  expect((await status()).machine.children.kid.state).toBe("Idle");
});

test.for([
  [500, undefined],
  [501, "501 child machines in Idle, over the limit of 500"],
] as const)("%i child machines", async ([size, message]) => {
  const entry = enqueueActions(({ enqueue }) => {
    for (let n = 0; n < size; n++) enqueue.spawnChild("item" as never, { id: `i${n}` });
  });
  const { condition } = await startFarm(
    controllerOf({ item: resting() }, { initial: "Idle", states: { Idle: { entry } } }),
  );
  expect((await condition("Stalled"))?.message).toEqual(message && expect.stringContaining(message));
});

test.for([
  [8, undefined],
  [9, "would be nested 9 deep, over the limit of 8"],
] as const)("child machines nested %i deep", async ([depth, message]) => {
  let child = resting();
  for (let level = 1; level < depth; level++) child = machineOf({ child }, { entry: spawnChild("child", { id: "c" }) });
  const { condition } = await startFarm(invoking(child));
  expect((await condition("Stalled"))?.message).toEqual(message && expect.stringContaining(message));
});

test("machines that send to each other for ever stall the object", async () => {
  const child = resting({
    entry: sendParent({ type: "Ball" }),
    on: { Ball: { actions: sendParent({ type: "Ball" }) } },
  });
  const { condition } = await startFarm(invoking(child, {}, { on: { Ball: { actions: forwardTo("kid") } } }));
  expect((await condition("Stalled")).message).toContain("The machines never rest");
});

test.for([
  [{ entry: spawnChild("child") }, 'spawns "child" with no id'],
  [{ entry: spawnChild("child", { id: "a>b" }) }, 'gives a child machine the id "a>b"'],
  [{ entry: spawnChild("child", { id: "a", systemId: "a" }) }, "systemId"],
  [{ invoke: { src: "child", onSnapshot: { actions: () => {} } } }, "emits no snapshots"],
  [{ invoke: { id: "t", src: "work" }, entry: sendTo("t", { type: "a" }) }, 'on the task "t"'],
] as const)("a mistake is refused when the controller is defined (%#)", ([state, message]) => {
  const actors = { child: resting(), work: Farm.task(() => {}) };
  expect(() => controllerOf(actors, { initial: "A", states: { A: state } })).toThrow(message);
});
