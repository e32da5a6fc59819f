import { ConfigMap, defineChildMachine, defineController, Job } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { assign, sendParent, setup, spawnChild } from "xstate";
import { CONTROLLERS, Counter, Sender } from "../../../bench/composition-operator.ts";
import { composeIn } from "../../fixtures/composed.ts";
import { Farm } from "../compose/support.ts";

const farm = { metadata: { name: "a" }, spec: {} };

test("spawned children run their tasks and timers, and their parent hears of each once, under every fault", async () => {
  type Item = { name: string };
  const mark = Farm.task(({ kube }, name: string) => kube.apply(ConfigMap, { metadata: { name } }).then(() => {}));
  const item = setup({ types: Farm.types<Item, never, Item>(), actors: { mark } }).createMachine({
    context: ({ input }) => input,
    initial: "Opening",
    states: {
      Opening: { invoke: { src: "mark", input: ({ context }) => `${context.name}-opened`, onDone: "Cooling" } },
      Cooling: { after: { 5000: "Closing" } },
      Closing: { invoke: { src: "mark", input: ({ context }) => `${context.name}-closed`, onDone: "Closed" } },
      Closed: { type: "final", entry: sendParent(({ context }) => ({ type: "Closed", name: context.name })) },
    },
  });
  const names = ["x", "y", "z"];
  const machine = setup({ types: Farm.types<any, any>(), actors: { item: defineChildMachine(item) } }).createMachine({
    context: ({ input }) => ({ ...input, heard: [] }),
    entry: names.map((name) => spawnChild("item", { id: name, input: { name } })),
    on: {
      Closed: {
        actions: assign({ heard: ({ context, event }) => ([...context.heard, event.name] as string[]).sort() }),
      },
    },
    initial: "Working",
    states: {
      Working: { always: { guard: ({ context }) => context.heard.length >= names.length, target: "Done" } },
      Done: { tags: "ready" },
    },
  });
  const { schedules } = await explore(
    defineController({ resource: Farm, machine, owns: [ConfigMap] }),
    async (cluster) => {
      await cluster.create(Farm, farm);
      const { status }: any = await cluster.until(Farm, "a", "Done");
      expect(status.machine.context.heard).toEqual(names);
      expect(await cluster.list(ConfigMap)).toHaveLength(6);
    },
    { combined: 30 },
  );
  expect(schedules).toBeGreaterThan(80);
});

test('a child with onExit: "delete" is made anew for each visit, and is never left behind, under every fault', async () => {
  const template = { spec: { containers: [{ name: "a", image: "a" }] } };
  const job = Farm.child(Job, () => ({ metadata: { name: "job" }, spec: { template } }), { onExit: "delete" });
  const machine = setup({ types: Farm.types(), actors: { job } }).createMachine({
    context: ({ input }) => input,
    initial: "Running",
    states: {
      Running: {
        // A spec and no commands drive it, since a machine that loses its status forgets those.
        always: { guard: ({ context }) => context.resource.spec.size === 0, target: "Idle" },
        invoke: { src: "job", onDone: "Idle" },
        on: { "resource.changed": { target: "Running", reenter: true } },
      },
      Idle: { tags: "ready", on: { "resource.changed": "Running" } },
    },
  });
  const complete = { status: { conditions: [{ type: "Complete", status: "True" }] } };
  const { schedules } = await explore(
    defineController({ resource: Farm, machine }),
    async (cluster) => {
      const untilNewJob = async (old?: string) =>
        (await cluster.until(Job, "job", ({ metadata }) => metadata.uid !== old)).metadata.uid;
      await cluster.create(Farm, farm);
      const first = await untilNewJob();
      await cluster.edit(Farm, "a", { spec: { size: 2 } });
      await untilNewJob(first);
      // After a lost status the state is visited again, with a Job that has to complete in its turn.
      while (await cluster.get(Job, "job")) await cluster.edit(Job, "job", complete);
      await cluster.until(Farm, "a", "Idle");

      await cluster.edit(Farm, "a", { spec: { size: 3 } });
      await untilNewJob();
      await cluster.edit(Farm, "a", { spec: { size: 0 } });
      await cluster.until(Farm, "a", "Idle");
      expect(await cluster.list(Job)).toEqual([]);
    },
    { combined: 30 },
  );
  expect(schedules).toBeGreaterThan(80);
});

test("each message of several senders is counted once, under every fault on both sides that loses no status", async () => {
  const messages = { a: 2, b: 1, c: 1 };
  const { schedules } = await explore(
    [CONTROLLERS.counters, CONTROLLERS.senders],
    async (cluster) => {
      await cluster.create(Counter, { metadata: { name: "shared" }, spec: {} });
      // They all start at once, so that their messages meet in the mailbox.
      await cluster.crash(async () => {
        for (const [name, count] of Object.entries(messages)) {
          await cluster.create(Sender, { metadata: { name }, spec: { counter: "shared", messages: count } });
        }
      });
      for (const name of Object.keys(messages)) await cluster.until(Sender, name, "Sent");
      const { status }: any = await cluster.until(Counter, "shared", (found: any) => !found.status.mailbox);
      expect(status.machine.context.counts).toEqual({ a: [1, 1], b: [1], c: [1] });
    },
    { skip: ["lost-status"], combined: 30 },
  );
  expect(schedules).toBeGreaterThan(150);
});

// A sender that loses its status sends again from new runs, and a receiver that loses it forgets what it has counted.
test("where a status is lost, every sender still finishes, and no message is left in the mailbox", async () => {
  const seen = new Set<number>();
  await explore(
    [CONTROLLERS.counters, CONTROLLERS.senders],
    async (cluster) => {
      await cluster.create(Counter, { metadata: { name: "shared" }, spec: {} });
      for (const name of ["a", "b"]) {
        await cluster.create(Sender, { metadata: { name }, spec: { counter: "shared", messages: 1 } });
        await cluster.until(Sender, name, "Sent");
      }
      const { status }: any = await cluster.until(Counter, "shared", (found: any) => !found.status.mailbox);
      for (const name of ["a", "b"]) seen.add(status.machine.context.counts[name]?.[0] ?? 0);
    },
    {
      combined: 0,
      allow: ({ faults, fields }) =>
        faults.some((fault) => fault.startsWith("lost-status")) &&
        fields.every((field) => field.startsWith("Counter.status.machine.context.counts")),
    },
  );
  expect(seen).toEqual(new Set([0, 1, 2]));
});

test("child machines that wait for a child resource and then send a message do each once, under every fault", async () => {
  const { Ledger, Order, ledgers, orders } = composeIn("example.com");
  const items = ["tea", "jam"];
  const { schedules } = await explore(
    [ledgers, orders],
    async (cluster) => {
      await cluster.create(Ledger, { metadata: { name: "main" }, spec: {} });
      await cluster.create(Order, { metadata: { name: "a" }, spec: { items } });
      for (const item of items) {
        await cluster.until(ConfigMap, item, () => true);
        await cluster.edit(ConfigMap, item, { data: { approved: "yes" } });
      }
      await cluster.until(Order, "a", "Done");
      const { status } = await cluster.until(Ledger, "main", (found: any) => !found.status.mailbox);
      expect([status?.booked, await cluster.list(ConfigMap)]).toEqual([["jam", "tea"], []]);
    },
    { skip: ["lost-status"], combined: 30 },
  );
  expect(schedules).toBeGreaterThan(100);
});
