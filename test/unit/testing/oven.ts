import { ConfigMap, defineController, defineResource } from "kubactor";
import type { Cluster } from "kubactor/testing";
import { expect } from "vitest";
import { assign, emit, setup } from "xstate";
import { z } from "zod";

export const DAY = 86_400_000;

export const Oven = defineResource({
  group: "testing.example.com",
  version: "v1",
  kind: "Oven",
  spec: z.object({ degrees: z.int().default(180) }),
  status: z.object({ dish: z.string().optional(), note: z.string().optional() }),
  commands: { Bake: z.object({ dish: z.string() }) },
});

export const heat = Oven.task(async ({ resource, kube }) => {
  await kube.apply(ConfigMap, {
    metadata: { name: resource.metadata.name },
    data: { degrees: `${resource.spec.degrees}` },
  });
});
export const bake = Oven.task(async (_, dish: string) => `baked ${dish}`);

const machine = setup({
  types: Oven.types<{ dish?: string }>(),
  actors: { heat, bake, cool: Oven.task(() => {}) },
}).createMachine({
  context: ({ input }) => input,
  initial: "Heating",
  on: { "resource.deleting": ".Cooling" },
  states: {
    Heating: { tags: "idempotent", invoke: { src: "heat", onDone: "Hot" } },
    Hot: {
      tags: "ready",
      after: { [30 * DAY]: "Cold" },
      on: {
        "resource.changed": "Heating",
        "dependents.changed": "Heating",
        Bake: { target: "Baking", actions: assign({ dish: ({ event }) => event.data.dish }) },
      },
    },
    Baking: {
      invoke: {
        src: "bake",
        input: ({ context }) => context.dish ?? "",
        onDone: { target: "Hot", actions: [assign({ dish: ({ event }) => event.output }), emit({ type: "Baked" })] },
      },
    },
    Cold: {},
    Cooling: { invoke: { src: "cool", onDone: "Off" } },
    Off: { type: "final" },
  },
});

export const oven = defineController({ resource: Oven, machine, owns: [ConfigMap], status: ({ dish }) => ({ dish }) });
export const addOven = (cluster: Cluster, name = "a") => cluster.create(Oven, { metadata: { name }, spec: {} });

/** Calls every method of `Cluster`, and asserts what must be true straight after it. It runs on both servers. */
export async function everyVerb(cluster: Cluster) {
  await addOven(cluster);
  expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ degrees: "180" });
  await cluster.edit(Oven, "a", {
    metadata: { labels: { room: "kitchen" } },
    spec: { degrees: 200 },
    status: { note: "new" },
  });
  expect(await cluster.list(Oven, { selector: { matchLabels: { room: "kitchen" } } })).toMatchObject([
    { status: { phase: "Hot", observedGeneration: 2, note: "new" } },
  ]);
  await cluster.delete(ConfigMap, "a");
  expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ degrees: "200" });
  expect(await cluster.path(Oven, "a")).toEqual(["Heating", "Hot", "Heating", "Hot", "Heating", "Hot"]);

  const runs: [string, boolean][] = [];
  cluster.replace(Oven, bake, async ({ runId, resumed, sleep }, dish) => {
    runs.push([runId, resumed]);
    await sleep(60_000);
    return `slow ${dish}`;
  });
  expect(await cluster.send(Oven, "a", "Bake", { dish: "bread" })).toEqual({ outcome: "accepted" });
  expect(await cluster.send(Oven, "a", "Bake", { dish: "cake" })).toEqual({
    outcome: "refused",
    reason: "Baking does not accept Bake.",
  });
  await cluster.crash();
  await cluster.restart(() => cluster.edit(Oven, "a", { spec: { degrees: 220 } }));
  const before = cluster.now();
  expect((await cluster.until(Oven, "a", "Hot")).status).toMatchObject({ dish: "slow bread", observedGeneration: 3 });
  expect(cluster.now() - before).toBe(60_000);
  const runId = runs[0]?.[0];
  expect(runs).toEqual([
    [runId, false],
    [runId, true],
    [runId, true],
  ]);
  expect((await cluster.events(Oven, "a")).map(({ reason }) => reason)).toEqual([
    "CommandAccepted",
    "CommandRefused",
    "Baked",
  ]);

  await cluster.advance(30 * DAY - 1);
  expect((await cluster.get(Oven, "a"))?.status?.phase).toBe("Hot");
  await cluster.advance(1);
  expect((await cluster.get(Oven, "a"))?.status?.phase).toBe("Cold");

  const cool = cluster.hold(Oven, "cool");
  await cluster.delete(Oven, "a");
  await cool.reached();
  expect((await cluster.get(Oven, "a"))?.metadata.finalizers).toHaveLength(1);
  await cool.release();
  await cluster.untilGone(Oven, "a", { within: 0 });
}
