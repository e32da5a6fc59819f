import { defineController, defineResource, type TaskArgs } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { assign, setup } from "xstate";
import { z } from "zod";
import { parseCheckpoint } from "../../../src/core/checkpoint/checkpoint.ts";
import { readTimeline } from "../../../src/core/checkpoint/history.ts";
import { Farm } from "./support.ts";

const Counter = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Counter",
  spec: z.object({}),
  status: z.object({ added: z.array(z.string()).optional() }),
  commands: { Add: z.string(), Close: z.undefined() },
});

const counters = defineController({
  resource: Counter,
  status: ({ added }) => ({ added }),
  machine: setup({ types: Counter.types<{ added: string[] }>() }).createMachine({
    context: ({ input }) => ({ ...input, added: [] }),
    initial: "Open",
    states: {
      Open: {
        on: {
          Add: { actions: assign({ added: ({ context, event }) => [...context.added, event.data] }) },
          Close: "Closed",
        },
      },
      Closed: {},
    },
  }),
});

type Send = (args: TaskArgs<any>) => Promise<unknown>;

function sendersOf(send: Send, { state = {}, task = {}, options = {} } = {}) {
  const machine = setup({ types: Farm.types<any>(), actors: { send: Farm.task(send, task) } }).createMachine({
    context: ({ input }) => input,
    initial: "Sending",
    on: { Stop: ".Sent" },
    states: {
      Sending: {
        invoke: { src: "send", onDone: { target: "Sent", actions: assign({ result: ({ event }) => event.output }) } },
        ...state,
      },
      Sent: { tags: "ready", on: { Go: "Sending" } },
    },
  });
  return defineController({ resource: Farm, machine, sends: [Counter], ...options });
}

const addName: Send = ({ kube, resource }) => kube.send(Counter, "c", "Add", resource.metadata.name);

async function start(subject: Parameters<typeof simulate>[0]) {
  const cluster = await simulate(subject);
  onTestFinished(() => cluster.stop());
  await cluster.create(Counter, { metadata: { name: "c" }, spec: {} });
  const addFarm = (name = "a") => cluster.create(Farm, { metadata: { name }, spec: {} });
  const counter = async (): Promise<any> => (await cluster.get(Counter, "c"))!.status;
  const farm = async (): Promise<any> => (await cluster.get(Farm, "a"))!.status;
  return { cluster, addFarm, counter, farm, message: async () => (await farm()).conditions[0].message };
}

test("a command is decided, the timeline names the sender, and the mailbox is empty afterwards", async () => {
  const { cluster, addFarm, counter, farm } = await start([
    counters,
    sendersOf(async ({ kube }) => [
      await kube.send(Counter, "c", "Add", "x"),
      await kube.send(Counter, "c", "Close"),
      await kube.send(Counter, "c", "Add", "y", { key: "second" }),
    ]),
  ]);
  await addFarm();
  expect((await farm()).machine.context.result).toEqual([
    { outcome: "accepted" },
    { outcome: "accepted" },
    { outcome: "refused", reason: "Closed does not accept Add." },
  ]);
  const { added, mailbox, machine } = await counter();
  expect([added, mailbox, machine.format, machine.lastCommand]).toEqual([["x"], undefined, 1, undefined]);
  expect(machine.history.at(-1)).toMatchObject({ event: "Close", by: "Farm default/a" });
  expect(readTimeline(parseCheckpoint(machine)).slice(1)).toMatchObject([
    { event: "Add", by: "Farm default/a", outcome: "accepted", stayed: true },
    { event: "Close", by: "Farm default/a", outcome: "accepted" },
    { event: "Add", by: "Farm default/a", outcome: "refused", reason: "Closed does not accept Add." },
  ]);
  expect((await cluster.events(Counter, "c"))[0]?.message).toBe("The command Add from Farm default/a was accepted.");
});

test("a retry gets the first outcome, although the receiver would refuse by then, and a new run sends again", async () => {
  let attempts = 0;
  const { cluster, addFarm, counter, farm } = await start([
    counters,
    sendersOf(async (args) => {
      const outcome = await addName(args);
      if (++attempts === 1) throw new Error("Afterwards it fails.");
      return outcome;
    }),
  ]);
  await addFarm();
  await cluster.send(Counter, "c", "Close");
  await cluster.crash();
  await cluster.until(Farm, "a", "Sent");
  expect([(await farm()).machine.context.result, (await counter()).added]).toEqual([{ outcome: "accepted" }, ["a"]]);
  await cluster.send(Farm, "a", "Go");
  expect((await farm()).machine.context.result.outcome).toBe("refused");
});

test("one sender's calls keep their order", async () => {
  const keys = ["3", "1", "2"];
  const send: Send = ({ kube }) => Promise.all(keys.map((key) => kube.send(Counter, "c", "Add", key, { key })));
  const { addFarm, counter } = await start([counters, sendersOf(send)]);
  await addFarm();
  expect((await counter()).added).toEqual(keys);
});

test("a sender waits for a receiver that is not running, with no slot and no polling", async () => {
  const senders = sendersOf(addName, { options: { concurrency: 1 } });
  let running = [senders];
  const { cluster, addFarm, counter } = await start(() => running);
  for (const name of ["a", "b"]) await addFarm(name);
  expect((await counter()).mailbox).toHaveLength(2);
  const trace = cluster.trace();
  await cluster.advance(500_000);
  expect(cluster.trace().slice(trace.length)).not.toMatch(/counters|runs/);
  running = [senders, counters];
  await cluster.restart();
  expect(await counter()).toMatchObject({ added: ["a", "b"] });
});

test.for(["times out", "leaves its state", "is deleted"])("a call is withdrawn when its sender %s", async (how) => {
  const senders = sendersOf(addName, {
    task: { timeout: 1000, resume: "fail" },
    state: { on: { "xstate.error.actor.0.(machine).Sending": "Sent" } },
  });
  const { cluster, addFarm, counter } = await start(senders);
  await addFarm();
  expect((await counter()).mailbox).toHaveLength(1);
  if (how === "times out") await cluster.advance(1000);
  else if (how === "leaves its state") await cluster.send(Farm, "a", "Stop");
  else await cluster.crash(() => cluster.delete(Farm, "a"));
  expect((await counter()).mailbox).toBeUndefined();
});

test("a full mailbox refuses the next call, and forgets none", async () => {
  const send: Send = async ({ kube }) => {
    for (let index = 0; index < 20; index++) {
      await kube.send(Counter, "c", "Close", "x".repeat(16_000) as never, { key: `${index}` });
    }
  };
  const { addFarm, counter, message } = await start([counters, sendersOf(send)]);
  await addFarm();
  expect(await message()).toContain("The mailbox of Counter default/c is full: it holds 16 messages");
  expect((await counter()).mailbox).toHaveLength(16);
});

test.for<[string, Send, object?]>([
  ["Counter default/none does not exist", ({ kube }) => kube.send(Counter, "none", "Close")],
  ["Farm is not in the controller's sends", ({ kube }) => kube.send(Farm, "a", "Go")],
  [
    "Give each call its own key",
    async ({ kube }) => [await kube.send(Counter, "c", "Add", "x"), await kube.send(Counter, "c", "Add", "y")],
  ],
  ["over the limit of 16384", ({ kube }) => kube.send(Counter, "c", "Add", "x".repeat(17_000))],
  ["its state is tagged idempotent", addName, { state: { tags: "idempotent" } }],
])("the cause is named: %s", async ([cause, send, options]) => {
  const { addFarm, message } = await start([counters, sendersOf(send, options)]);
  await addFarm();
  expect(await message()).toContain(cause);
});

test("sends is refused with a checkpoint in memory", () => {
  expect(() => sendersOf(addName, { options: { checkpoint: "memory" } })).toThrow("sends needs a checkpoint in status");
});

test("two resources that send to each other do not deadlock on one task slot", async () => {
  const machine = setup({
    types: Farm.types(),
    actors: {
      check: Farm.task(() => {}),
      poke: Farm.task(({ kube, resource }) => kube.send(Farm, resource.spec.note!, "Poke", "hello")),
    },
  }).createMachine({
    context: ({ input }) => input,
    type: "parallel",
    on: { Poke: { actions: () => {} } },
    states: {
      Talk: {
        initial: "Idle",
        states: { Idle: { after: { 1000: "Poking" } }, Poking: { invoke: { src: "poke", onDone: "Done" } }, Done: {} },
      },
      // While this task waits for the slot, its resource decides no command.
      Check: {
        initial: "Idle",
        states: {
          Idle: { after: { 1000: "Checking" } },
          Checking: { tags: "idempotent", invoke: { src: "check", onDone: "Done" } },
          Done: {},
        },
      },
    },
  });
  const cluster = await simulate(defineController({ resource: Farm, machine, sends: [Farm], concurrency: 1 }));
  onTestFinished(() => cluster.stop());
  for (const [name, note] of ["ab", "ba"]) await cluster.create(Farm, { metadata: { name: name! }, spec: { note } });
  await cluster.advance(2000);
  const states = (await cluster.list(Farm)).map(({ status }: any) => status.machine.state);
  expect(states).toEqual(Array(2).fill({ Talk: "Done", Check: "Done" }));
});

test("a message waits while its receiver is paused, and a timeout names what was waited for", async () => {
  const { cluster, addFarm, counter, message } = await start([counters, sendersOf(addName)]);
  const pause = (value: string | null) =>
    cluster.edit(Counter, "c", { metadata: { annotations: { "kubactor.dev/paused": value } } });
  await pause("true");
  await addFarm();
  await cluster.advance(610_000);
  expect(await message()).toContain("It was waiting for Counter c to decide Add.");
  await pause(null);
  expect((await counter()).added).toEqual(["a"]);
});
