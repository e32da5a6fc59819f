import { ConfigMap, externalResource, Namespace, Secret } from "kubactor";
import { expect, test } from "vitest";
import { isWrite } from "../support/proxy.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, type World } from "../support/world.ts";

const { Widget, looping } = defineWidget();

async function settle(world: World, specs: Record<string, object>) {
  for (const [name, spec] of Object.entries(specs)) {
    await world.create(Widget, name, { spec });
    await world.untilPhase(Widget, name, "Ready");
  }
  await world.settled();
}

const named = ({ object }: any, primaries: any) =>
  primaries.list(object.metadata.namespace).filter(({ spec }: any) => spec.note === object.metadata.name);

test("a watch wakes only the resources that its map names, for creation, change and deletion", async () => {
  const world = await createWorld();
  const ran: string[] = [];
  const changes: unknown[] = [];
  const map = (change: any, primaries: any) => (
    changes.push([change.previous?.data, change.current?.data]), named(change, primaries)
  );
  await world.start(
    looping(({ resource }) => void ran.push(resource.metadata.name), {
      watches: [{ resource: ConfigMap, map }],
      status: ({ dependents }: any) => ({ result: dependents.get(ConfigMap, "settings")?.data.key }),
    }),
  );
  await settle(world, { user: { note: "settings" }, bystander: {} });
  ran.length = 0;

  await world.create(ConfigMap, "settings", { data: { key: "1" } });
  await world.until(Widget, "user", { status: { result: "1" } });
  await world.patch(ConfigMap, "settings", { data: { key: "2" } });
  await world.until(Widget, "user", { status: { result: "2" } });
  await world.delete(ConfigMap, "settings");
  await expect.poll(async () => (await world.get(Widget, "user")).status.result).toBeUndefined();
  expect(ran).toEqual(["user", "user", "user"]);
  expect(changes).toEqual([
    [undefined, { key: "1" }],
    [{ key: "1" }, { key: "2" }],
    [{ key: "2" }, undefined],
  ]);
});

test("a watch wakes the resources that refer to an object now, also to a cluster-scoped one", async () => {
  const world = await createWorld();
  const ran: string[] = [];
  const watches = [
    { resource: ConfigMap, refs: ({ spec }: any) => [spec.note] },
    {
      resource: externalResource("v1", "Namespace"),
      refs: ({ spec, metadata }: any) => [spec.size > 1 && metadata.namespace],
    },
  ];
  await world.start(looping(({ resource }) => void ran.push(resource.metadata.name), { watches }));
  await settle(world, { user: { note: "a" }, former: { note: "a" }, wide: { size: 2 } });
  await world.patch(Widget, "former", { spec: { note: "b" } });
  await world.until(Widget, "former", { status: { observedGeneration: 2 } });
  ran.length = 0;
  await world.create(ConfigMap, "a");
  await expect.poll(() => ran).toEqual(["user"]);
  await world.patch(Namespace, world.namespace, { metadata: { labels: { a: "b" } } });
  await world.settled();
  await expect.poll(() => ran).toEqual(["user", "wide"]);
  expect(() => looping(() => {}, { watches: [{ resource: Secret }] })).toThrow("its watch on Secret needs refs or map");
});

test("a task that one watch has woken does not read an older copy from another", async () => {
  const world = await createWorld();
  const read: unknown[] = [];
  const watches = [
    { resource: ConfigMap, selector: { matchLabels: { slow: "yes" } }, map: () => [] },
    { resource: ConfigMap, metadataOnly: true, refs: () => ["a"] },
  ];
  await world.create(ConfigMap, "a", { metadata: { labels: { slow: "yes" } }, data: { key: "old" } });
  await world.start(
    looping(async ({ kube }) => void read.push((await kube.get(ConfigMap, "a"))?.data?.key), { watches }),
  );
  await settle(world, { user: {} });
  world.proxy.silence("slow");
  await world.patch(ConfigMap, "a", { data: { key: "new" } });
  await expect.poll(() => read).toEqual(["old", "new"]);
  await world.delete(ConfigMap, "a");
  await expect.poll(() => read).toEqual(["old", "new", undefined]);
});

test("a watch can be limited by name or selector", async () => {
  const world = await createWorld();
  const seen: string[] = [];
  const map = ({ object }: any) => (seen.push(object.metadata.name), []);
  const watches = [
    { resource: ConfigMap, name: "named", map },
    { resource: Secret, selector: { matchExpressions: [{ key: "wanted", operator: "Exists" }] }, map },
  ];
  await world.start(looping(() => {}, { watches }));
  await world.create(ConfigMap, "other");
  await world.create(Secret, "other");
  await world.create(ConfigMap, "named");
  await world.create(Secret, "labelled", { metadata: { labels: { wanted: "" } } });
  await expect.poll(() => seen.sort()).toEqual(["labelled", "named"]);
});

test("a change that `when` turns down raises no event, but status still follows it", async () => {
  const world = await createWorld();
  let runs = 0;
  await world.start(
    looping(({ kube }) => (runs++, kube.apply(ConfigMap, { metadata: { name: "child" } })), {
      owns: [{ resource: ConfigMap, when: ({ current }: any) => !current }],
      status: ({ dependents }: any) => ({ result: dependents.get(ConfigMap, "child")?.data?.key }),
    }),
  );
  await settle(world, { a: {} });
  await world.patch(ConfigMap, "child", { data: { key: "seen" } });
  await world.until(Widget, "a", { status: { result: "seen" } });
  expect(runs).toBe(1);
  await world.delete(ConfigMap, "child");
  await expect.poll(() => runs).toBe(2);
});

test.for(["before", "after"])(
  "an actor's own write wakes others but not itself, when the watch reports it %s the answer",
  async (order) => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(
      looping(
        async ({ resource: { metadata }, kube }) => {
          ran.push(metadata.name);
          if (metadata.name === "writer") await kube.apply(ConfigMap, { metadata: { name: "shared" } });
        },
        { owns: [ConfigMap], watches: [{ resource: ConfigMap, map: () => [{ name: "writer" }, "reader"] }] },
      ),
    );
    await settle(world, { reader: {} });
    const resume = order === "after" ? world.proxy.silence("/configmaps") : () => {};
    if (order === "before") {
      const childWrite = (seen: any) => isWrite(seen) && seen.url.includes("/configmaps");
      world.proxy.intercept(childWrite, (request) => request.delayAnswer(() => world.settled()));
    }
    await settle(world, { writer: {} });
    resume();
    await world.settled();
    expect(ran).toEqual(["reader", "writer", "reader"]);
  },
);

test("a controller that watches its own kind is not woken by its own status", async () => {
  const world = await createWorld();
  let runs = 0;
  await world.start(
    looping(() => runs++, {
      watches: [{ resource: Widget, map: ({ current, previous }: any) => (previous ? [current] : []) }],
    }),
  );
  await settle(world, { a: {} });
  expect(runs).toBe(1);
});

test("a task can add a watch, which ends with its resource", async () => {
  const world = await createWorld();
  const seen: unknown[] = [];
  await world.start(
    looping(async ({ kube }) => {
      await kube.watch(Secret, { name: "input" });
      seen.push((await kube.get(Secret, "input"))?.data);
    }),
  );
  await settle(world, { a: {} });
  await world.create(Secret, "unrelated");
  await world.create(Secret, "input", { data: { key: "AA==" } });
  await expect.poll(() => seen).toEqual([undefined, { key: "AA==" }]);
  expect(world.proxy.watching("/secrets")).toBe(1);
  await world.delete(Widget, "a");
  await expect.poll(() => world.proxy.watching("/secrets")).toBe(0);
});

test("a cache can hold metadata alone, or be filtered and trimmed, and get then asks the server", async () => {
  const world = await createWorld();
  await world.create(Secret, "secret", { stringData: { key: "value" } });
  await world.create(ConfigMap, "wanted", { data: { small: "1", large: "2" } });
  await world.create(ConfigMap, "unwanted");
  let cached: any[] = [];
  let read: any[] = [];
  await world.start(
    looping(async ({ kube }) => void (read = [await kube.get(Secret, "secret"), await kube.get(ConfigMap, "wanted")]), {
      watches: [
        { resource: Secret, metadataOnly: true, map: () => [] },
        {
          resource: ConfigMap,
          filter: ({ data }: any) => data,
          trim: (one: any) => ({ ...one, data: { small: one.data.small } }),
          map: () => [],
        },
      ],
      status: ({ dependents }: any) => void (cached = [...dependents.list(Secret), ...dependents.list(ConfigMap)]),
    }),
  );
  await settle(world, { a: {} });
  expect(cached.map(({ kind, data, metadata }) => [kind, data, metadata.managedFields])).toEqual([
    ["Secret", undefined, undefined],
    ["ConfigMap", { small: "1" }, undefined],
  ]);
  expect(read.map(({ data }) => data)).toEqual([{ key: btoa("value") }, { small: "1", large: "2" }]);
});

test("a map that throws is reported, and the watch goes on", async () => {
  const world = await createWorld();
  let runs = 0;
  const map = ({ object }: any) => [{ name: object.data.owner }];
  await world.start(looping(() => runs++, { watches: [{ resource: ConfigMap, map }] }));
  await settle(world, { a: {} });
  await world.create(ConfigMap, "malformed");
  await world.create(ConfigMap, "sound", { data: { owner: "a" } });
  await expect.poll(() => runs).toBe(2);
  expect(world.errors()).toEqual([expect.stringMatching(/map failed on ConfigMap .*malformed/)]);
});

test("reading a kind that is neither owned nor watched says so", async () => {
  const world = await createWorld();
  await world.start(
    looping(() => {}, { status: ({ dependents }: any) => ({ count: dependents.list(Secret).length }) }),
  );
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Stalled", {
    message: expect.stringContaining("Add it to the controller's owns or watches"),
  });
});

test("no actor starts before every cache has synced, and a long list is paged", async () => {
  const world = await createWorld();
  for (let batch = 0; batch < 13; batch++) {
    await Promise.all(Array.from({ length: 40 }, (_, index) => world.create(ConfigMap, `c${batch}-${index}`)));
  }
  const controller = looping(() => {}, {
    watches: [{ resource: ConfigMap, map: () => [] }],
    status: ({ dependents }: any) => ({ count: dependents.list(ConfigMap).length }),
  });
  await world.install(controller);
  await world.create(Widget, "a");
  world.proxy.intercept(
    ({ url }) => url.includes("continue="),
    (request) => request.delayAnswer(() => world.settled()),
  );
  await world.start(controller);
  await world.until(Widget, "a", { status: { count: 520 } });
  expect(world.proxy.writes()).toHaveLength(1);
  expect(world.proxy.requests.filter(({ url }) => url.includes("continue="))).toHaveLength(1);
});
