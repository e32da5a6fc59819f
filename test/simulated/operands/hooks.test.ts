import { again, ConfigMap, Deployment, Job } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import {
  addShop,
  config,
  finishJob,
  namesIn,
  rollOut,
  Shop,
  shopCondition,
  workload,
} from "../../fixtures/operands/shop.ts";

const run = (operands: any[], more: object = {}) => simulate(defineComposite({ resource: Shop, operands, ...more }));
const MINUTE = 60_000;

test("status names the operand that blocks and why, stalls at its deadline, and recovers", async () => {
  await (await run([workload("db", { deadline: 5 * MINUTE }), config("web", { requires: ["db"] })])).play(
    async (cluster) => {
      await addShop(cluster);
      await rollOut(cluster, "db", Deployment, 0);
      expect(await shopCondition(cluster)).toMatchObject({
        status: "False",
        reason: "OperandNotReady",
        message: "Operand db is not ready: Deployment db has 0 of 1 replicas available.",
      });

      // Neither a restart nor a re-check that changes something puts the deadline off.
      await cluster.advance(3 * MINUTE);
      await cluster.restart(() => cluster.delete(Deployment, "db"));
      await rollOut(cluster, "db", Deployment, 0);
      await cluster.advance(2 * MINUTE - 1);
      expect(await shopCondition(cluster, "Stalled")).toBeUndefined();
      await cluster.advance(1);
      const message = "Operand db has missed its deadline: Deployment db has 0 of 1 replicas available.";
      expect(await shopCondition(cluster, "Stalled")).toMatchObject({ reason: "OperandStalled", message });
      const stalled = await cluster.get(Shop, "shop");
      await cluster.restart();
      expect(await cluster.get(Shop, "shop")).toEqual(stalled);
      expect(await cluster.events(Shop, "shop")).toEqual([
        { type: "Warning", reason: "OperandStalled", message, count: 1 },
      ]);

      await cluster.edit(Shop, "shop", { spec: { version: "2" } });
      expect(await shopCondition(cluster, "Stalled")).toBeUndefined();
      await cluster.advance(5 * MINUTE);
      await rollOut(cluster, "db");
      expect((await shopCondition(cluster)).status).toBe("True");
      await rollOut(cluster, "db", Deployment, 0);
      expect(await shopCondition(cluster)).toMatchObject({ status: "False", reason: "OperandNotReady" });
    },
  );
});

test("a failed Job stalls at once, and runs again when it is deleted", async () => {
  const job = { name: "job", kind: Job, objects: () => ({ metadata: { name: "job" }, spec: { template: {} } }) };
  await (await run([job])).play(async (cluster) => {
    await addShop(cluster);
    await finishJob(cluster, "job", "It ran out of tries");
    expect((await shopCondition(cluster, "Stalled")).message).toBe(
      "Operand job is not ready: Job job has failed: It ran out of tries.",
    );
    await cluster.delete(Job, "job");
    expect((await shopCondition(cluster, "Reconciling")).message).toContain("has not finished");
    await finishJob(cluster, "job");
    expect((await shopCondition(cluster)).status).toBe("True");
  });
});

test("a check is polled with no write, its Event is recorded at once, and postReady runs on every reconcile", async () => {
  const calls: string[] = [];
  let verdict: string | boolean = "it refuses connections";
  const db = {
    name: "db",
    deadline: MINUTE,
    ensure: () => (calls.push("ensure") === 1 ? { reason: "Created", message: "Made the database." } : undefined),
    check: () => (calls.push("check"), verdict),
    postReady: () => void calls.push("postReady"),
  };
  const web = config("web", { requires: ["db"], ensure: () => void calls.push("web") });
  await (await run([db, web])).play(async (cluster) => {
    await addShop(cluster);
    expect(await cluster.events(Shop, "shop")).toMatchObject([{ type: "Normal", reason: "Created" }]);
    expect((await shopCondition(cluster)).message).toBe("Operand db is not ready: it refuses connections.");
    const waiting = await cluster.get(Shop, "shop");
    await cluster.advance(10_000);
    expect(calls).toEqual(["ensure", "check", "ensure", "check", "ensure", "check"]);
    expect(await cluster.get(Shop, "shop")).toEqual(waiting);

    await cluster.advance(50_000);
    expect((await shopCondition(cluster, "Stalled")).message).toContain("missed its deadline");
    expect(await cluster.events(Shop, "shop")).toMatchObject([{}, { reason: "OperandStalled", count: 1 }]);
    verdict = true;
    await cluster.until(Shop, "shop", "Operating.Ready");
    await cluster.restart();
    expect(calls.slice(-8).join(" ")).toBe("ensure check postReady web ensure check postReady web");
  });
});

test("ready replaces the built-in rule for the objects that it decides, and its own error is reported", async () => {
  const ready = ({ metadata }: any) => {
    if (metadata.labels.throws) throw new Error("Oops.");
    return metadata.labels.approved ? undefined : "nobody has approved it";
  };
  await (await run([workload("web", { ready })])).play(async (cluster) => {
    const message = async (labels: object) => {
      await cluster.edit(Deployment, "web", { metadata: { labels } });
      return (await shopCondition(cluster)).message;
    };
    await addShop(cluster);
    expect(await message({})).toContain("Deployment web is not ready: nobody has approved it.");
    expect(await message({ approved: "yes" })).toContain("has a change that its controller has not seen");
    expect(await message({ throws: "yes" })).toContain("Deployment web cannot be judged: Oops.");
  });
});

test("with requeue always, nothing goes on until a call changes nothing: neither the next operand nor the finalizer", async () => {
  const left = { ensure: 2, delete: 2 };
  const step = (hook: keyof typeof left) => () =>
    left[hook]-- > 0 ? { reason: hook, message: "One more." } : undefined;
  const eager = { name: "eager", requires: ["a"], requeue: "always", ensure: step("ensure"), delete: step("delete") };
  await (await run([config("a"), eager, config("z", { requires: ["eager"] })])).play(async (cluster) => {
    await addShop(cluster);
    await cluster.advance(1000);
    expect(await namesIn(cluster)).toEqual(["a"]);
    await cluster.advance(1000);
    expect(await namesIn(cluster)).toEqual(["a", "z"]);

    await cluster.delete(Shop, "shop");
    await cluster.advance(1000);
    expect(await namesIn(cluster)).toEqual(["a"]);
    expect((await shopCondition(cluster)).message).toBe("Operand eager is being deleted.");
    await cluster.advance(1000);
    expect(await cluster.get(Shop, "shop")).toBeUndefined();
    expect((await cluster.events(Shop, "shop")).map(({ reason, count }) => `${reason} ${count}`).sort()).toEqual([
      "delete 2",
      "ensure 2",
    ]);
  });
});

test("applying an object counts as a change for requeue always", async () => {
  await (await run([config("a", { requeue: "always" }), config("b", { requires: ["a"] })])).play(async (cluster) => {
    await addShop(cluster);
    expect(await namesIn(cluster)).toEqual(["a"]);
    await cluster.advance(1000);
    expect(await namesIn(cluster)).toEqual(["a", "b"]);
  });
});

test("a delete that fails, or asks to be called again, keeps the finalizer and the operand's objects", async () => {
  const answers = [() => Promise.reject(new Error("The bucket is not empty.")), () => again(MINUTE), () => undefined];
  await (await run([config("a", { delete: () => answers.shift()?.() })])).play(async (cluster) => {
    await addShop(cluster);
    await cluster.delete(Shop, "shop");
    expect((await shopCondition(cluster)).message).toBe("Operand a: The bucket is not empty.");
    await cluster.advance(MINUTE / 2);
    expect([answers.length, await namesIn(cluster)]).toEqual([1, ["a"]]);
    await cluster.untilGone(Shop, "shop");
    expect(await cluster.list(ConfigMap)).toEqual([]);
  });
});

test("resync ensures ready operands again, with no write", async () => {
  let calls = 0;
  await (await run([{ name: "a", ensure: () => void (calls += 1) }], { resync: MINUTE })).play(async (cluster) => {
    await addShop(cluster);
    const before = await cluster.get(Shop, "shop");
    await cluster.advance(3 * MINUTE);
    expect([calls, await cluster.get(Shop, "shop")]).toEqual([4, before]);
  });
});
