import { ConfigMap, Deployment, TerminalError } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { addShop, config, namesIn, rollOut, Shop, shopCondition, workload } from "../../fixtures/operands/shop.ts";

const run = (operands: any[], more: object = {}) => simulate(defineComposite({ resource: Shop, operands, ...more }));

test("an operand starts as soon as its own requirements are ready, and not while one of them is still to come", async () => {
  const operands = [
    workload("c", { requires: ["a", "b"] }),
    workload("b", { requires: ["a"] }),
    workload("a"),
    workload("slow"),
  ];
  await (await run(operands)).play(async (cluster) => {
    await addShop(cluster);
    expect(await namesIn(cluster, Deployment)).toEqual(["a", "slow"]);
    await rollOut(cluster, "a");
    expect(await namesIn(cluster, Deployment)).toEqual(["a", "b", "slow"]);
    await rollOut(cluster, "b");
    expect(await namesIn(cluster, Deployment)).toEqual(["a", "b", "c", "slow"]);
  });
});

test("an operand that keeps failing is not tried again while its requirement is down", async () => {
  let tries = 0;
  const web = { name: "web", requires: ["db"], ensure: () => Promise.reject(new Error(`Try ${++tries}.`)) };
  await (await run([workload("db"), web])).play(async (cluster) => {
    await addShop(cluster);
    await rollOut(cluster, "db");
    await cluster.crash(() => rollOut(cluster, "db", Deployment, 0));
    await cluster.advance(60_000);
    expect([tries, (await shopCondition(cluster)).message]).toEqual([1, expect.stringContaining("Operand db is not")]);
    await rollOut(cluster, "db");
    expect(tries).toBe(2);
  });
});

test("a task that hangs holds back no other branch, nor the repair of drift there", async () => {
  await (await run([config("slow"), config("a"), config("b", { requires: ["a"] })])).play(async (cluster) => {
    const slow = cluster.hold(Shop, "ensure-slow");
    await addShop(cluster);
    await cluster.edit(ConfigMap, "b", { data: { version: "defaced" } });
    expect((await cluster.get(ConfigMap, "b"))?.data).toEqual({ version: "1" });
    expect(await namesIn(cluster)).toEqual(["a", "b"]);
    await slow.release();
    expect((await shopCondition(cluster)).status).toBe("True");
  });
});

test("each operand has a resource of its own to spoil", async () => {
  const spoil = ({ resource }: any) => void (resource.spec.version = "spoilt");
  await (await run([{ name: "a", ensure: spoil }, config("b"), config("c", { requires: ["a"] })])).play(
    async (cluster) => {
      await addShop(cluster);
      expect((await cluster.list(ConfigMap)).map(({ data }) => data?.version)).toEqual(["1", "1"]);
    },
  );
});

test("an operand that is not ready hides no error, and errors do not hide each other", async () => {
  const failing = (name: string, error: Error) => ({ name, ensure: () => Promise.reject(error) });
  const operands = [workload("a"), failing("b", new Error("no disk")), failing("c", new TerminalError("No licence."))];
  await (await run(operands)).play(async (cluster) => {
    await addShop(cluster);
    expect(await shopCondition(cluster, "Stalled")).toMatchObject({
      reason: "TerminalError",
      message: "Operand c: No licence. Operand b: no disk.",
    });
  });
});

test("serial execution does one thing at a time, also in a re-check and in clean-up, and stops at a failure", async () => {
  const calls: string[] = [];
  let [running, most, broken] = [0, 0, true];
  const work =
    (what: string) =>
    async ({ kube }: any) => {
      most = Math.max(most, ++running);
      await kube.get(ConfigMap, "anything").finally(() => running--);
      calls.push(what);
      if (broken && what === "+b") throw new Error("Not now.");
    };
  const operand = (name: string, more = {}) =>
    config(name, { ensure: work(`+${name}`), delete: work(`-${name}`), ...more });
  const operands = [operand("c", { requires: ["a"] }), operand("b"), operand("a"), operand("d")];
  await (await run(operands, { execution: "serial" })).play(async (cluster) => {
    await addShop(cluster);
    expect(calls.splice(0)).toEqual(["+a", "+c", "+b"]);
    broken = false;
    await cluster.delete(ConfigMap, "c");
    await cluster.until(Shop, "shop", "Ready");
    expect(calls.splice(0).slice(-4)).toEqual(["+a", "+c", "+b", "+d"]);
    await cluster.delete(Shop, "shop");
    expect(calls).toEqual(["-d", "-b", "-c", "-a"]);
    expect(most).toBe(1);
  });
});

test.for([1, 2, 3, 5])("clean-up of a chain of %i reaches every operand, in reverse", async (length) => {
  const names = "abcde".split("").slice(0, length);
  const deleted: string[] = [];
  const operands = names.map((name, index) => ({
    name,
    requires: names.slice(Math.max(0, index - 1), index),
    delete: () => void deleted.push(name),
  }));
  await (await run(operands)).play(async (cluster) => {
    await addShop(cluster);
    await cluster.delete(Shop, "shop");
    expect(deleted).toEqual(names.toReversed());
    expect(await cluster.get(Shop, "shop")).toBeUndefined();
  });
});

test("clean-up waits for a workload's Pods, and says for what", async () => {
  await (await run([config("a"), workload("b", { requires: ["a"] })], { cleanUp: "finalizer" })).play(
    async (cluster) => {
      await addShop(cluster);
      const { uid } = (await cluster.get(Deployment, "b"))!.metadata;
      const ownerReferences = [{ apiVersion: "apps/v1", kind: "Deployment", name: "b", uid, blockOwnerDeletion: true }];
      await cluster.create(ConfigMap, { metadata: { name: "pod", ownerReferences, finalizers: ["example.com/slow"] } });
      await cluster.delete(Shop, "shop");
      expect(await shopCondition(cluster)).toMatchObject({
        reason: "OperandNotGone",
        message: "Operand b is being deleted: Deployment b still exists, held by foregroundDeletion.",
      });
      expect(await namesIn(cluster)).toEqual(["a", "pod"]);
      await cluster.edit(ConfigMap, "pod", { metadata: { finalizers: null } });
      expect(await cluster.get(Shop, "shop")).toBeUndefined();
    },
  );
});

test("an operand that is not wanted goes with those that require it, once those that come after it have let go", async () => {
  const operands = [
    config("db", { wanted: ({ spec, metadata }: any) => !spec.off.includes("db") && !metadata.labels?.off }),
    config("backup", { requires: ["db"] }),
    workload("web", { after: ["db"] }),
  ];
  await (await run(operands)).play(async (cluster) => {
    await addShop(cluster);
    await rollOut(cluster, "web");
    await cluster.edit(Shop, "shop", { spec: { off: ["db"], version: "2" } });
    expect(await namesIn(cluster)).toEqual(["db"]);
    await rollOut(cluster, "web");
    expect(await namesIn(cluster)).toEqual([]);
    expect((await shopCondition(cluster)).status).toBe("True");

    await cluster.edit(Shop, "shop", { spec: { off: [] } });
    expect(await namesIn(cluster)).toEqual(["backup", "db"]);
    await cluster.edit(Shop, "shop", { metadata: { labels: { off: "yes" } } });
    expect(await namesIn(cluster)).toEqual([]);
  });
});
