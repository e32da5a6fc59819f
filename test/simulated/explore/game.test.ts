import { ConfigMap, Deployment, Job, Secret, Service, StatefulSet } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import blog, { Blog } from "../../../machines/game/blog/index.ts";
import game from "../../../machines/game/index.ts";
import { Game } from "../../../machines/game/resource.ts";
import { existing, PARTS } from "../../fixtures/operands/blog.ts";
import { finishJob, namesIn, rollOut } from "../../fixtures/operands/shop.ts";

test("a Game's ConfigMap is made, repaired and renamed under every fault", async () => {
  const { schedules } = await explore(
    game,
    async (cluster) => {
      await cluster.create(Game, { metadata: { name: "chess" }, spec: {} });
      await cluster.until(Game, "chess", "Operating.Ready");
      await cluster.edit(ConfigMap, "game-demo", { data: { key1: "defaced" } });
      expect((await cluster.get(ConfigMap, "game-demo"))?.data).toEqual({ key1: "val1", key2: "val2" });
      await cluster.edit(Game, "chess", { spec: { configMapName: "rules" } });
      expect(await namesIn(cluster)).toEqual(["rules"]);
    },
    { combined: 10, include: ["clock-step", "restored-store"] },
  );
  expect(schedules).toBeGreaterThan(60);
});

test("a Blog comes up in order and goes down in reverse, with one password, under every fault", async () => {
  const { schedules } = await explore(
    blog,
    async (cluster) => {
      let password: string | undefined;
      cluster.invariant("the password is made once", ({ get }) => {
        const now = get(Secret, "diary-db")?.data?.POSTGRES_PASSWORD;
        return !now || now === (password ??= now);
      });
      cluster.invariant("no part exists unless the one before it is ready", ({ get }) => {
        const ready = [
          get(Secret, "diary-db"),
          get(StatefulSet, "diary-db")?.status?.readyReplicas,
          get(Job, "diary-migrate")?.status?.completionTime,
          get(Deployment, "diary-web")?.status?.availableReplicas,
        ];
        return PARTS.every(([kind, name], index) => index === 0 || !get<any>(kind, name) || ready[index - 1]);
      });
      await cluster.create(Blog, { metadata: { name: "diary" }, spec: { image: "blog:1" } });
      await rollOut(cluster, "diary-db", StatefulSet);
      await cluster.until(Job, "diary-migrate", Boolean);
      await finishJob(cluster, "diary-migrate");
      await rollOut(cluster, "diary-web");
      await cluster.until(Blog, "diary", "Operating.Ready");
      expect(await existing(cluster)).toHaveLength(5);
      await cluster.delete(Blog, "diary");
      await cluster.untilGone(Blog, "diary");
      expect([await existing(cluster), await namesIn(cluster, Service)]).toEqual([[], []]);
    },
    { combined: 10 },
  );
  expect(schedules).toBeGreaterThan(100);
});
