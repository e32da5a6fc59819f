import { ConfigMap } from "kubactor";
import { type Cluster, explore, fuzz, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import controller from "./index.ts";
import { Widget } from "./resource.ts";

const hello = { metadata: { name: "hello" }, spec: { message: "Hello" } };

async function publishesAndRepairs(cluster: Cluster): Promise<void> {
  await cluster.create(Widget, hello);
  expect((await cluster.until(Widget, "hello", "Ready")).status?.configMap).toBe("hello");
  await cluster.edit(ConfigMap, "hello", { data: { message: "Defaced" } });
  expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ message: "Hello" });
}

test("it publishes its message, and repairs it", async () => {
  await (await simulate(controller)).play(publishesAndRepairs);
});

test("it does the same with a crash, a lost answer or a stale cache at any point", { timeout: 60_000 }, async () => {
  await explore(controller, publishesAndRepairs);
});

test("it settles, keeps its children right and goes cleanly in made-up lives", { timeout: 60_000 }, async () => {
  const bye = { metadata: { name: "bye" }, spec: { message: "Bye" } };
  const { unreached } = await fuzz(controller, { examples: [hello, bye] });
  expect(unreached.states).toEqual([]);
});

test("a change waits while it is suspended", async () => {
  await (await simulate(controller)).play(async (cluster) => {
    await cluster.create(Widget, hello);
    await cluster.send(Widget, "hello", "Suspend");
    await cluster.edit(Widget, "hello", { spec: { message: "Later" } });
    expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ message: "Hello" });
    await cluster.send(Widget, "hello", "Resume");
    expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ message: "Later" });
  });
});
