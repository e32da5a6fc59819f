import { ConfigMap, externalResource, Secret } from "kubactor";
import { expect, test } from "vitest";
import { findShard } from "../../../src/runtime/scope.ts";
import { defineWidget } from "../../support/widget.ts";
import { createWorld, gate } from "../../support/world.ts";

const { Widget, looping, guarded } = defineWidget();
const child = ({ kube, resource }: any) => kube.apply(ConfigMap, { metadata: { name: resource.metadata.name } });
const namesIn = (objects: any[]) => objects.map(({ metadata }) => metadata.name as string).sort();

test("a list of namespaces is served as one, with no request beyond them but for cluster-scoped kinds", async () => {
  const world = await createWorld();
  const [second, outside] = [await world.addNamespace(), await world.addNamespace()];
  const namespaces: string[] = [];
  const watches = [
    { resource: Secret, refs: () => [{ name: "shared", namespace: second }] },
    { resource: externalResource("v1", "Namespace"), name: second, map: () => (namespaces.push(second), []) },
  ];
  const status = ({ dependents }: any) => ({ count: dependents.list(Secret, { namespace: "*" }).length });
  await world.start(looping(child, { owns: [ConfigMap], watches, status }), {
    scope: { namespaces: [world.namespace, second] },
  });
  for (const where of [outside, second, world.namespace]) await world.create(Widget, "a", {}, where);
  for (const where of [outside, second]) await world.create(Secret, "shared", {}, where);
  await world.until(Widget, "a", { status: { phase: "Ready", count: 1 } });
  await expect.poll(() => world.get(ConfigMap, "a", second)).toBeDefined();
  const { metadata } = await world.delete(ConfigMap, "a", second).then(() => world.get(Widget, "a", second));
  await expect
    .poll(() => world.get(ConfigMap, "a", second))
    .toMatchObject({ metadata: { ownerReferences: [{ uid: metadata.uid }] } });

  await world.kubectl("label", "namespace", second, "a=b");
  await expect.poll(() => namespaces).toEqual([second]);
  await world.settled();
  expect([namespaces, (await world.get(Widget, "a", outside)).status]).toEqual([[second], { observedGeneration: -1 }]);
  const served = new RegExp(`/namespaces/(${world.namespace}|${second})/|^/api/v1(/namespaces\\?|$)`);
  expect(world.proxy.requests.map(({ url }) => url).filter((url) => !served.test(url))).toEqual([]);
});

test("an object that leaves the selector is let go with no clean-up, and another process carries on with it", async () => {
  const world = await createWorld();
  const ran: string[] = [];
  const serve = (track: string) =>
    world.start(
      guarded(
        () => void ran.push(`${track} work`),
        () => void ran.push(`${track} clean-up`),
      ),
      {
        scope: { namespaces: [world.namespace], selector: { matchLabels: { track } } },
      },
    );
  await Promise.all([serve("stable"), serve("canary")]);
  await world.create(Widget, "a", { metadata: { labels: { track: "stable" } } });
  await world.untilPhase(Widget, "a", "Ready");
  await world.patch(Widget, "a", { metadata: { labels: { track: "canary" } } });
  await world.settled();
  await world.delete(Widget, "a");
  await world.untilGone(Widget, "a");
  expect(ran).toEqual(["stable work", "canary clean-up"]);
});

test("a shard keeps its own objects and their children, and all that it watches", async () => {
  const world = await createWorld();
  const controller = looping(child, { owns: [ConfigMap], watches: [{ resource: Secret, refs: () => [] }] });
  const shard = (index: number) =>
    world.start(controller, { scope: { namespaces: [world.namespace], shard: { index, count: 2 } } });
  const shards = await Promise.all([shard(0), shard(1)]);
  const widgets: any[] = [];
  await world.create(Secret, "watched");
  for (let index = 0; index < 16; index++) widgets.push(await world.create(Widget, `w${index}`));
  for (const name of namesIn(widgets)) await world.untilPhase(Widget, name, "Ready");
  await world.settled();
  for (const [index, { runtime }] of shards.entries()) {
    const own = namesIn(widgets.filter(({ metadata }) => findShard(metadata.uid, 2) === index));
    const cached = runtime.caches().map(({ spec, objects }) => [spec.kind.kind, namesIn(objects.list())]);
    expect(Object.fromEntries(cached)).toEqual({ Widget: own, ConfigMap: own, Secret: ["watched"] });
  }
});

test("a controller whose tasks and writes are all stuck keeps no other waiting", async () => {
  const world = await createWorld();
  const other = defineWidget();
  const stuck = gate();
  await world.start([looping(() => stuck.passed), other.looping(() => {})]);
  const isStuck = ({ url, method }: any) =>
    method === "PUT" && url.includes(Widget.apiVersion) && !url.includes("dryRun");
  world.proxy.intercept(isStuck, () => {});
  await Promise.all(
    Array.from({ length: 80 }, (_, index) => world.create(Widget, `w${index}`, { spec: { size: index % 2 ? 13 : 1 } })),
  );
  await expect.poll(() => world.proxy.requests.filter(isStuck).length).toBe(16);
  await world.create(other.Widget, "a");
  await world.untilPhase(other.Widget, "a", "Ready");
  expect(world.proxy.requests.filter(isStuck)).toHaveLength(16);
  stuck.open();
});
