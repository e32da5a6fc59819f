import { defineController, defineResource, Lease } from "kubactor";
import { expect, test, vi } from "vitest";
import { setup } from "xstate";
import { z } from "zod";
import { readHolders } from "../../../src/kube/client/permit-lease.ts";
import { Permits } from "../../../src/runtime/permits/permits.ts";
import { findShard } from "../../../src/runtime/scope.ts";
import type { Seen } from "../../support/proxy.ts";
import { createWorld, gate, unique, untilAborted } from "../../support/world.ts";

const isDeletion = ({ method }: Seen) => method === "DELETE";

/** A Host works under the permit until its task ends, or it is told to finish. */
async function createFleet(
  limit: number,
  work: (name: string, signal: AbortSignal) => unknown = (_, signal) => untilAborted(signal),
) {
  const Host = defineResource({
    group: `${unique("permits")}.example.com`,
    version: "v1",
    kind: "Host",
    spec: z.object({ zone: z.string().optional() }),
    commands: { Finish: z.undefined() },
  });
  const machine = setup({
    types: Host.types(),
    actors: {
      turn: Host.permit({ name: "upgrades", limit, key: ({ spec }) => spec.zone }),
      upgrade: Host.task(async ({ resource, signal }) => {
        await work(resource.metadata.name, signal);
      }),
    },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Upgrading",
    states: {
      Upgrading: {
        invoke: { src: "turn", onDone: ".Working" },
        on: { Finish: "Done" },
        onDone: "Done",
        initial: "Queued",
        states: { Queued: {}, Working: { invoke: { src: "upgrade", onDone: "Over" } }, Over: { type: "final" } },
      },
      Done: { tags: "ready" },
    },
  });
  const controller = defineController({ resource: Host, machine });
  const world = await createWorld();
  await world.install(controller);
  const namespaces = [world.namespace];
  const leases = () => world.admin.list({ kind: Lease, namespace: world.namespace });
  return {
    Host,
    world,
    leases,
    launch: ({ scope, ...options }: NonNullable<Parameters<typeof world.launch>[1]> = {}) =>
      world.launch(controller, { ...options, scope: { namespaces, ...scope } }),
    /** Resolves once the object's request is stored, so that the order of the queue is known. */
    add: async (name: string, spec: object = {}, labels: object = {}) => {
      await world.create(Host, name, { spec, metadata: { labels } });
      await world.until(Host, name, { status: { machine: {} } });
    },
    holders: async () => (await leases()).flatMap((lease) => readHolders(lease).map(({ name }) => name)).sort(),
    working: async () =>
      (await world.admin.list({ kind: Host, namespace: world.namespace }))
        .filter(({ status }: any) => status.machine?.state.Upgrading === "Working")
        .map(({ metadata }) => metadata.name),
  };
}

test("a holder that is deleted and one that is reset while the controller is down free their permits", async () => {
  const { Host, world, launch, add, holders, working } = await createFleet(3);
  const first = await launch();
  for (const name of ["a", "b", "c", "d", "e", "f"]) await add(name);
  await expect.poll(working).toEqual(["a", "b", "c"]);
  await first.runtime.abort("The test has cut it off.");
  await world.delete(Host, "a");
  await world.patchStatus(Host, "b", { machine: null });
  await (await launch()).started;
  await world.settled();
  expect([await working(), await holders(), world.errors()]).toEqual([["c", "d", "e"], ["c", "d", "e"], []]);
});

test.for([undefined, "x"])("two shards share one pool, and leave nothing in it (key %s)", async (zone) => {
  const active = new Set<string>();
  const full = gate();
  let most = 0;
  const { Host, world, launch, holders, leases } = await createFleet(2, async (name) => {
    most = Math.max(most, active.add(name).size);
    await full.passed;
    await world.get(Host, name);
    active.delete(name);
  });
  const hosts: any[] = [];
  const countIn = (shard: number) => hosts.filter(({ metadata }) => findShard(metadata.uid, 2) === shard).length;
  while (Math.min(countIn(0), countIn(1)) < 6) {
    hosts.push(await world.create(Host, `h${hosts.length}`, { spec: { zone } }));
  }
  const shards = await Promise.all([0, 1].map((index) => launch({ scope: { shard: { index, count: 2 } } })));
  await Promise.all(shards.map(({ started }) => started));
  await world.settled();
  expect([...active].sort()).toEqual(await holders());
  full.open();
  for (const { metadata } of hosts) await world.untilPhase(Host, metadata.name, "Done");
  await world.settled();
  expect([most, await holders(), (await leases()).length, world.errors()]).toEqual([2, [], zone ? 0 : 1, []]);
});

test("a standby frees and grants nothing, and carries on with the holders when it takes over", async () => {
  const { Host, world, launch, add, holders, working } = await createFleet(2);
  const elected = gate();
  const leader = await launch();
  const standby = await launch({ lease: { begun: elected.passed, isOver: () => false } });
  for (const name of ["a", "b", "c", "d"]) await add(name);
  await expect.poll(working).toEqual(["a", "b"]);
  await standby.runtime.synced;
  await leader.stop();
  await world.delete(Host, "a");
  await world.settled();
  expect(await holders()).toEqual(["a", "b"]);
  elected.open();
  await expect.poll(working).toEqual(["b", "c"]);
  await world.settled();
  expect(await holders()).toEqual(["b", "c"]);
});

test("neither a leader nor a standby keeps the pool of a key that nobody asks for", async () => {
  const findPool = vi.spyOn(Permits.prototype, "findPool");
  const { Host, world, launch, add, leases } = await createFleet(1);
  const standby = await launch({ lease: { begun: gate().passed, isOver: () => false } });
  const leader = await launch();
  await Promise.all([standby.runtime.synced, leader.started]);
  for (const name of ["a", "b", "c"]) await add(name, { zone: name });
  await world.command(Host, "a", "Finish");
  await world.delete(Host, "b");
  await world.settled();
  const processes = [...new Set(findPool.mock.contexts as Permits[])];
  findPool.mockRestore();
  expect(processes.map(({ pools }) => [...pools].map(({ name }) => name.key))).toEqual([["c"], ["c"]]);
  expect(await leases()).toHaveLength(1);
});

test("the Lease of a key is not deleted if another process has just added a holder", async () => {
  const { Host, world, launch, add, holders, leases } = await createFleet(2);
  await launch();
  await add("a", { zone: "x" });
  await expect.poll(holders).toEqual(["a"]);
  const [lease] = await leases();
  const listed = [...readHolders(lease), { ...readHolders(lease)[0], controller: "other", name: "other", uid: "1" }];
  world.proxy.intercept(isDeletion, async (exchange) => {
    const annotations = { "kubactor.dev/permit-holders": JSON.stringify(listed) };
    await world.patch(Lease, lease!.metadata.name, { metadata: { annotations } });
    await exchange.pass();
  });
  await world.command(Host, "a", "Finish");
  await expect.poll(holders).toEqual(["other"]);
});

test("with no right to delete the Lease of a key, the permit is freed all the same", async () => {
  const { Host, world, launch, add, holders, leases } = await createFleet(1);
  world.proxy.intercept(isDeletion, (exchange) => exchange.answer(403));
  await launch();
  await add("a", { zone: "x" });
  await expect.poll(holders).toEqual(["a"]);
  await world.command(Host, "a", "Finish");
  await expect.poll(holders).toEqual([]);
  expect(await leases()).toHaveLength(1);
});

test.for(["leaves the state", "is deleted", "is reset"])(
  "the permit of a holder that %s is free only when its aborted task has settled",
  async (how) => {
    const settled = gate();
    const signals: AbortSignal[] = [];
    const { Host, world, launch, add, working } = await createFleet(1, (_, signal) =>
      signals.push(signal) === 1 ? settled.passed : untilAborted(signal),
    );
    await launch();
    for (const name of ["a", "b"]) await add(name);
    await expect.poll(() => signals).toHaveLength(1);
    if (how === "is deleted") await world.delete(Host, "a");
    else if (how === "is reset") await world.patchStatus(Host, "a", { machine: null });
    else await world.command(Host, "a", "Finish");
    await world.settled();
    expect([signals.map(({ aborted }) => aborted), await working()]).toEqual([[true], []]);
    settled.open();
    await expect.poll(working).toEqual(["b"]);
  },
);

test("with selectors, a process that once served a holder does not free it while another's task is at work", async () => {
  const settled = gate();
  let runs = 0;
  const { Host, world, launch, add, holders } = await createFleet(1, (_, signal) =>
    ++runs === 2 ? settled.passed : untilAborted(signal),
  );
  for (const track of ["stable", "canary"]) await launch({ scope: { selector: { matchLabels: { track } } } });
  await add("a", {}, { track: "stable" });
  await expect.poll(() => runs).toBe(1);
  await add("b", {}, { track: "stable" });
  await world.patch(Host, "a", { metadata: { labels: { track: "canary" } } });
  await expect.poll(() => runs).toBe(2);
  await world.delete(Host, "a");
  await world.settled();
  expect(await holders()).toEqual(["a"]);
  settled.open();
  await expect.poll(holders).toEqual(["b"]);
});
