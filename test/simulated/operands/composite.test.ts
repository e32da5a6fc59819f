import { ConfigMap, Deployment } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { addShop, config, namesIn, rollOut, Shop, shopCondition, workload } from "../../fixtures/operands/shop.ts";

const run = (operands: any[], more: object = {}, options: object = {}) =>
  simulate(defineComposite({ resource: Shop, operands, ...more }), options);

test("the initial condition is stored before any work, and stays until the resource is first ready", async () => {
  await (await run([workload("web")])).play(async (cluster) => {
    const ensuring = cluster.hold(Shop, "ensure-web");
    await addShop(cluster);
    const initial = { status: "True", reason: "Initializing", message: "Component initializing" };
    expect(await shopCondition(cluster, "Progressing")).toMatchObject(initial);
    await ensuring.release();
    expect(await shopCondition(cluster, "Progressing")).toMatchObject(initial);
    await rollOut(cluster, "web");
    expect((await cluster.get(Shop, "shop"))?.status).toMatchObject({
      phase: "Ready",
      conditions: [{ type: "Ready", status: "True" }],
    });
    expect((await cluster.get(Shop, "shop"))?.metadata.finalizers).toBeUndefined();
  });
});

test("defaults reach every hook and are never stored, and status sees the operands' states", async () => {
  const controller = defineComposite({
    resource: Shop,
    cleanUp: "finalizer",
    finalizer: { name: "example.com/shop" },
    initialCondition: { type: "Available", status: "Unknown", reason: "New" },
    defaults: ({ metadata, spec }) => ({ text: spec.text ?? `${metadata.name}.example.com` }),
    status: ({ resource, operands }) => ({ url: `${resource.spec.text} ${operands.a} ${operands.b}` }),
    operands: [
      { name: "a", kind: ConfigMap, objects: ({ spec }) => ({ metadata: { name: spec.text } }) },
      { name: "b", check: () => false },
    ],
  });
  await (await simulate(controller)).play(async (cluster) => {
    await addShop(cluster);
    const shop = await cluster.get(Shop, "shop");
    expect(await namesIn(cluster)).toEqual(["shop.example.com"]);
    expect(shop).toMatchObject({
      metadata: { generation: 1, finalizers: ["example.com/shop"] },
      status: { url: "shop.example.com Ready Starting" },
    });
    expect(shop?.spec.text).toBeUndefined();
    expect(await shopCondition(cluster, "Available")).toMatchObject({ status: "Unknown", reason: "New" });
  });
});

test("an invalid resource says why, is not retried, and changes nothing until it is fixed", async () => {
  let calls = 0;
  const validate = ({ spec }: any) => (calls++, spec.version === "0" ? "There is no version 0." : undefined);
  await (await run([config("a")], { validate })).play(async (cluster) => {
    await addShop(cluster);
    const edit = () => cluster.edit(Shop, "shop", { spec: { version: "0" } });
    await expect(edit()).rejects.toThrow("denied the request: There is no version 0.");
    await cluster.restart(edit);
    expect(await shopCondition(cluster, "Stalled")).toMatchObject({
      reason: "InvalidSpec",
      message: "There is no version 0.",
      observedGeneration: 2,
    });
    calls = 0;
    await cluster.advance(3_600_000);
    expect([calls, (await cluster.get(ConfigMap, "a"))?.data]).toEqual([0, { version: "1" }]);
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ version: "2" });
  });
});

test("a suspended resource is left alone, keeps its status up to date, and catches up when resumed", async () => {
  const suspended = ({ metadata }: any) => metadata.annotations?.suspend === "yes";
  const status = ({ resource }: any) => ({ url: resource.spec.version });
  await (await run([config("a")], { suspended, status })).play(async (cluster) => {
    await addShop(cluster);
    await cluster.edit(Shop, "shop", { metadata: { annotations: { suspend: "yes" } } });
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    await cluster.delete(ConfigMap, "a");
    expect(await namesIn(cluster)).toEqual([]);
    expect((await cluster.get(Shop, "shop"))?.status).toMatchObject({
      phase: "Suspended",
      url: "2",
      conditions: [{ type: "Ready", status: "False", reason: "Suspended" }],
    });
    await cluster.edit(Shop, "shop", { metadata: { annotations: null } });
    expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ version: "2" });
  });
});

test.for([
  ["suspended", "Suspended"],
  ["refused", "InvalidSpec"],
  ["beyond defaults", "InvalidSpec"],
  ["unfit", "InvalidSpec"],
])("a resource whose version is %s is still deleted, with its clean-up", async ([version, reason]) => {
  const deleted: string[] = [];
  const hooks = {
    suspended: ({ spec }: any) => spec.version === "suspended",
    validate: ({ spec }: any) => (spec.version === "refused" ? "No." : undefined),
    defaults: ({ spec }: any) => (spec.version === "beyond defaults" ? spec.no.such.field : {}),
    status: () => ({ url: "x" }),
  };
  const operand = (name: string, more = {}) => config(name, { delete: () => void deleted.push(name), ...more });
  await (await run([operand("a"), operand("b", { requires: ["a"] })], hooks, { webhooks: false })).play(
    async (cluster) => {
      await addShop(cluster);
      await cluster.edit(Shop, "shop", { spec: { version } });
      expect((await shopCondition(cluster)).reason).toBe(reason);
      await cluster.delete(Shop, "shop");
      expect([deleted, await cluster.get(Shop, "shop")]).toEqual([["b", "a"], undefined]);
    },
  );
});

test("a settled graph is checked again with no write, and a change of a child's status ensures nothing", async () => {
  let calls = 0;
  const operands = Array.from({ length: 20 }, (_, index) =>
    (index === 19 ? workload : config)(`p${index}`, {
      requires: index ? [`p${index >> 1}`] : [],
      ensure: () => void (calls += 1),
    }),
  );
  await (await run(operands)).play(async (cluster) => {
    await addShop(cluster);
    await rollOut(cluster, "p19");
    await cluster.edit(Deployment, "p19", { status: { collisionCount: 1 } });
    expect(calls).toBe(20);
    const { length } = cluster.trace();
    expect(cluster.trace()).toMatch(/ write /);
    await cluster.restart();
    expect(calls).toBe(40);
    expect(cluster.trace().slice(length)).not.toMatch(/ write /);
  });
});

test("a new release may add, drop and change operands while a resource is on its way up", async () => {
  let operands = [config("old"), workload("db", { check: () => false }), config("web", { requires: ["db"] })];
  await (await simulate(() => defineComposite({ resource: Shop, operands }))).play(async (cluster) => {
    await addShop(cluster);
    await rollOut(cluster, "db");
    operands = [config("new"), workload("db"), config("web", { requires: ["db", "new"] })];
    await cluster.restart();
    expect(await namesIn(cluster)).toEqual(["new", "web"]);
    expect((await shopCondition(cluster)).status).toBe("True");
  });
});
