import { ConfigMap } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import website from "../../../machines/website/index.ts";
import { Website } from "../../../machines/website/resource.ts";

const hello = { metadata: { name: "hello" }, spec: { html: "one" } };

test("a Website is published, changed and repaired under every fault", async () => {
  const { schedules } = await explore(
    website,
    async (cluster) => {
      await cluster.create(Website, hello);
      await cluster.until(Website, "hello", "Live");
      await cluster.edit(Website, "hello", { spec: { html: "two" } });
      await cluster.edit(ConfigMap, "hello", { data: { "index.html": "defaced" } });
      expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ "index.html": "two" });
      await cluster.delete(ConfigMap, "hello");
      expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ "index.html": "two" });
    },
    { combined: 20, include: ["clock-step", "restored-store"] },
  );
  expect(schedules).toBeGreaterThan(70);
});

test("a suspended Website keeps its page until it is resumed, and takes it along when deleted", async () => {
  await explore(
    website,
    async (cluster) => {
      await cluster.create(Website, hello);
      // Lost status forgets a suspension, as it does any command.
      do expect(await cluster.send(Website, "hello", "Suspend")).toEqual({ outcome: "accepted" });
      while ((await cluster.get(Website, "hello"))?.status?.phase !== "Suspended");
      await cluster.edit(Website, "hello", { spec: { html: "two" } });
      expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ "index.html": "one" });
      await cluster.send(Website, "hello", "Resume");
      expect((await cluster.get(ConfigMap, "hello"))?.data).toEqual({ "index.html": "two" });
      await cluster.delete(Website, "hello");
      expect(await cluster.list(ConfigMap)).toEqual([]);
    },
    { combined: 20, include: ["clock-step", "restored-store"] },
  );
});
