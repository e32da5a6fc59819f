import { ClusterRole, ConfigMap, Deployment, Secret } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { addShop, config, namesIn, rollOut, Shop, shopCondition, workload } from "../../fixtures/operands/shop.ts";

const run = (operands: any[], more: object = {}) => simulate(defineComposite({ resource: Shop, operands, ...more }));
const named = (name: string) => ({ metadata: { name } });

test("what is no longer wanted is pruned once its successor is in use, and nothing else is", async () => {
  const operands = [
    { name: "a", kind: ConfigMap, objects: ({ spec }: any) => named(`a-${spec.version}`) },
    { name: "role", kind: ClusterRole, objects: ({ spec }: any) => named(`role-${spec.version}`) },
    { name: "by-hand", ensure: ({ kube }: any) => kube.apply(ConfigMap, named("by-hand")) },
    workload("web", { requires: ["a"] }),
  ];
  await (await run(operands)).play(async (cluster) => {
    await cluster.create(ConfigMap, { metadata: { name: "stranger", labels: { "kubactor.dev/operand": "a" } } });
    await addShop(cluster);
    await rollOut(cluster, "web");
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    expect(await namesIn(cluster)).toEqual(["a-1", "a-2", "by-hand", "stranger"]);
    await cluster.restart(() => cluster.edit(Shop, "shop", { status: { machine: null } as object }));
    await rollOut(cluster, "web");
    expect(await namesIn(cluster)).toEqual(["a-2", "by-hand", "stranger"]);
    expect(await namesIn(cluster, ClusterRole)).toEqual(["role-2"]);
  });
});

test("an object that moves to another operand is kept, and one that two operands make is a fault", async () => {
  const maker = (name: string, requires: string[] = []) =>
    config(name, { requires, objects: ({ spec }: any) => (spec.version.includes(name) ? named("data") : []) });
  await (await run([maker("a"), maker("b", ["a"])])).play(async (cluster) => {
    await addShop(cluster, { version: "a" });
    const { uid } = (await cluster.get(ConfigMap, "data"))!.metadata;
    await cluster.edit(Shop, "shop", { spec: { version: "b" } });
    expect((await cluster.get(ConfigMap, "data"))?.metadata).toMatchObject({
      uid,
      labels: { "kubactor.dev/operand": "b" },
    });
    await cluster.edit(Shop, "shop", { spec: { version: "ab" } });
    expect((await shopCondition(cluster, "Stalled")).message).toContain("a and b both make ConfigMap/data");
  });
});

test.for(["apply", "never"])("an object that both sides of a switch make is kept, with update: %s", async (update) => {
  const side = (name: string, requires: string[]) =>
    config(name, { requires, update, wanted: ({ spec }: any) => spec.version === name, objects: () => named("data") });
  await (await run([config("base"), side("one", []), side("many", ["base"])])).play(async (cluster) => {
    await addShop(cluster, { version: "one" });
    const { uid } = (await cluster.get(ConfigMap, "data"))!.metadata;
    for (const version of ["many", "one"]) {
      await cluster.edit(Shop, "shop", { spec: { version } });
      await cluster.until(Shop, "shop", "Operating.Ready");
      const labels = { "kubactor.dev/operand": version };
      expect((await cluster.get(ConfigMap, "data"))?.metadata).toMatchObject({ uid, labels });
    }
  });
});

test("the watched children of another resource are neither pruned nor waited for", async () => {
  const operands = [config("a", { objects: ({ metadata }: any) => named(metadata.name) })];
  const watches = [{ resource: ConfigMap, map: () => [] }];
  await (await run(operands, { watches, cleanUp: "finalizer" })).play(async (cluster) => {
    await cluster.create(Shop, { ...named("other"), spec: {} });
    await addShop(cluster);
    await cluster.delete(Shop, "shop");
    expect([await namesIn(cluster, Shop), await namesIn(cluster)]).toEqual([["other"], ["other"]]);
  });
});

test("an object that is never updated keeps its first value, and a stranger's is not taken for it", async () => {
  let count = 0;
  const objects = () => ({ ...named("key"), stringData: { key: `value-${++count}` } });
  await (await run([{ name: "key", kind: Secret, update: "never", objects }])).play(async (cluster) => {
    await cluster.create(Secret, named("key"));
    await addShop(cluster);
    expect((await shopCondition(cluster)).message).toContain("Operand key: Secret default/key exists and is not ours.");
    await cluster.delete(Secret, "key");
    await cluster.until(Shop, "shop", "Operating.Ready");
    const made = await cluster.get(Secret, "key");
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    expect(await cluster.get(Secret, "key")).toEqual(made);
    expect(JSON.stringify(await cluster.get(Shop, "shop"))).not.toMatch(/value-|dmFsdWU/);
  });
});

test.for<[string, any, string]>([
  ["nothing", undefined, "Each of its objects needs a metadata.name. For no objects, return []."],
  ["no kind", named("x"), 'It has several kinds, so "x" needs an apiVersion and a kind.'],
  ["another kind", { apiVersion: "v1", kind: "Secret", ...named("x") }, "of the kind v1 Secret. Add that to"],
  ["one object twice", [1, 2].map(() => ({ kind: "ConfigMap", ...named("x") })), "It has ConfigMap default/x twice."],
])("objects that returns %s stalls, and loses nothing", async ([, wrong, message]) => {
  const objects = ({ spec }: any) => (spec.version === "1" ? { kind: "ConfigMap", ...named("kept") } : wrong);
  await (await run([{ name: "a", kind: [ConfigMap, Deployment], objects }])).play(async (cluster) => {
    await addShop(cluster);
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    expect((await shopCondition(cluster, "Stalled")).message).toContain(message);
    expect(await namesIn(cluster)).toEqual(["kept"]);
  });
});
