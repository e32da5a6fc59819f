import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ClusterRole, ConfigMap, Deployment, Job, Secret, StatefulSet } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { expect, inject, test } from "vitest";
import blog, { Blog } from "../../../machines/game/blog/index.ts";
import game from "../../../machines/game/index.ts";
import { Game } from "../../../machines/game/resource.ts";
import { runOn } from "../../../src/testing/real.ts";
import { existing } from "../../fixtures/operands/blog.ts";
import { conditionOf, finishJob, namesIn, rollOut, Shop } from "../../fixtures/operands/shop.ts";
import { ROOT } from "../../support/cli.ts";

const { kubeconfig, kubectl } = inject("cluster");
const DATA = { key1: "val1", key2: "val2" };

test("Games become Ready, drift is undone, and a second Game leaves the first one's ConfigMap alone", async () => {
  await (await runOn(kubeconfig, game)).play(async (cluster) => {
    const flags = ["--kubeconfig", kubeconfig, "-n", cluster.namespace];
    await promisify(execFile)(kubectl, [...flags, "create", "-f", `${ROOT}machines/game/examples`]);
    const chess = await cluster.until(Game, "chess", (found) => conditionOf(found)?.status === "True");
    await cluster.until(Game, "checkers", "Operating.Ready");
    expect(await cluster.get(ConfigMap, "game-demo")).toMatchObject({
      metadata: { labels: { labelkey1: "labelval1" }, ownerReferences: [{ uid: chess.metadata.uid }] },
      data: DATA,
    });

    await cluster.edit(ConfigMap, "game-demo", { data: { key1: "defaced", key2: null } });
    expect((await cluster.get(ConfigMap, "game-demo"))?.data).toEqual(DATA);
    await cluster.edit(ConfigMap, "game-demo", { metadata: { labels: { labelkey1: null } } });
    expect((await cluster.get(ConfigMap, "game-demo"))?.metadata.labels?.labelkey1).toBe("labelval1");
    await cluster.delete(ConfigMap, "game-demo");
    const repaired = await cluster.until(ConfigMap, "game-demo", Boolean);
    expect(await cluster.get(Game, "chess")).toEqual(chess);

    await cluster.create(Game, { metadata: { name: "go" }, spec: { foo: "bar" } });
    expect(conditionOf(await cluster.get(Game, "go"))).toMatchObject({
      status: "False",
      message: expect.stringMatching(
        /^Operand configmap: ConfigMap \S+\/game-demo belongs to Game chess, so it is left/,
      ),
    });
    expect(await cluster.get(ConfigMap, "game-demo")).toEqual(repaired);
    await cluster.edit(Game, "chess", { spec: { configMapName: "chess" } });
    await cluster.until(Game, "go", "Operating.Ready");
    expect(await namesIn(cluster)).toEqual(["checkers-rules", "chess", "game-demo"]);
  });
});

test("a Game takes over the ConfigMap that refers to it without being controlled, and no stranger's", async () => {
  await (await runOn(kubeconfig, game)).play(async (cluster) => {
    await cluster.create(ConfigMap, { metadata: { name: "game-demo" }, data: { key1: "old" } });
    await cluster.create(Game, { metadata: { name: "old" }, spec: {} });
    const { metadata, ...rest } = (await cluster.get(Game, "old"))!;
    expect(conditionOf(rest).message).toContain("exists and is not ours");
    const reference = { apiVersion: Game.apiVersion, kind: "Game", name: "old", uid: metadata.uid };
    await cluster.edit(ConfigMap, "game-demo", {
      metadata: { ownerReferences: [{ ...reference, controller: false }] },
    });
    await cluster.until(Game, "old", "Operating.Ready");
    expect(await cluster.get(ConfigMap, "game-demo")).toMatchObject({
      metadata: { ownerReferences: [{ ...reference, controller: true }] },
      data: DATA,
    });
  });
});

test("a Blog comes up in order, migrates before it rolls out a new image, and goes down in reverse", async () => {
  await (await runOn(kubeconfig, blog)).play(async (cluster) => {
    const message = async () => conditionOf(await cluster.get(Blog, "diary")).message;
    const image = async () => (await cluster.get(Deployment, "diary-web"))?.spec?.template.spec?.containers[0]?.image;
    await cluster.create(Blog, { metadata: { name: "diary" }, spec: { image: "blog:1" } });
    await rollOut(cluster, "diary-db", StatefulSet, 0);
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet"]);
    expect(await message()).toBe("Operand database is not ready: StatefulSet diary-db has 0 of 1 replicas ready.");
    await rollOut(cluster, "diary-db", StatefulSet);
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet", "Job"]);
    await finishJob(cluster, "diary-migrate");
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet", "Job", "Deployment"]);
    await rollOut(cluster, "diary-web");
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet", "Job", "Deployment", "Service"]);
    await cluster.until(Blog, "diary", "Operating.Ready");

    // The server has filled in defaults for all of these.
    const { length } = cluster.trace();
    await cluster.restart();
    expect(cluster.trace().slice(length)).toContain("the task ensure-service");
    expect(cluster.trace().slice(length)).not.toMatch(/ (write|apply|create|patch|delete) /);

    const secret = await cluster.get(Secret, "diary-db");
    await cluster.edit(Blog, "diary", { spec: { image: "blog:2" } });
    expect([await message(), await image()]).toEqual([expect.stringContaining("has not finished"), "blog:1"]);
    await finishJob(cluster, "diary-migrate");
    expect([await image(), await cluster.get(Secret, "diary-db")]).toEqual(["blog:2", secret]);

    await cluster.edit(Job, "diary-migrate", { metadata: { finalizers: ["example.com/slow"] } });
    await cluster.delete(Blog, "diary");
    await cluster.until(Blog, "diary", (found) => conditionOf(found).message.endsWith("held by example.com/slow."));
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet", "Job"]);
    await cluster.edit(Job, "diary-migrate", { metadata: { finalizers: null } });
    await cluster.untilGone(Blog, "diary");
    expect(await existing(cluster)).toEqual([]);
  });
});

test("a Blog that is deleted with --cascade=orphan leaves its objects", async () => {
  await (await runOn(kubeconfig, blog)).play(async (cluster) => {
    // Without a finalizer of the test's own, a prompt garbage collector ends the Blog before it is seen to be Gone.
    const metadata = { name: "diary", finalizers: ["example.com/test"] };
    await cluster.create(Blog, { metadata, spec: { image: "blog:1" } });
    const flags = ["--kubeconfig", kubeconfig, "-n", cluster.namespace, "--cascade=orphan", "--wait=false"];
    await promisify(execFile)(kubectl, ["delete", "blogs.example.com/diary", ...flags]);
    await cluster.until(Blog, "diary", "Gone");
    expect(await existing(cluster)).toEqual(["Secret", "StatefulSet"]);
  });
});

test("--cascade=orphan also spares a cluster-scoped object, whose turn comes after the finalizer has gone", async () => {
  const composite = defineComposite({
    resource: Shop,
    operands: [
      { name: "role", kind: ClusterRole, objects: ({ metadata }) => ({ metadata: { name: metadata.namespace! } }) },
      { name: "slow", requires: ["role"], delete: () => undefined },
    ],
  });
  await (await runOn(kubeconfig, composite)).play(async (cluster) => {
    const finalizers = async () => (await cluster.get(Shop, "shop"))!.metadata.finalizers!;
    await cluster.create(Shop, { metadata: { name: "shop" }, spec: {} });
    await cluster.until(Shop, "shop", "Operating.Ready");
    const deleting = cluster.hold(Shop, "delete-slow");
    const flags = ["--kubeconfig", kubeconfig, "-n", cluster.namespace, "--cascade=orphan", "--wait=false"];
    await promisify(execFile)(kubectl, ["delete", "shops.operands.example.com/shop", ...flags]);
    await cluster.until(Shop, "shop", "Removing");
    // What the garbage collector does, if it has not yet.
    await cluster.edit(Shop, "shop", {
      metadata: { finalizers: (await finalizers()).filter((one) => one !== "orphan") },
    });
    await deleting.release();
    await cluster.untilGone(Shop, "shop");
    expect((await cluster.get(ClusterRole, cluster.namespace))?.metadata).toSatisfy(
      (metadata) => metadata && !metadata.deletionTimestamp,
    );
  });
});
