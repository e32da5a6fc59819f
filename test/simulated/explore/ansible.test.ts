import { ConfigMap } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { counts, ensure, FINALIZER, createOperator, Site } from "./ansible-world.ts";

const operator = ({ outside }: { outside: { servers: Set<string> } }) =>
  createOperator(
    async ({ resource, vars }, api) => {
      const { text } = resource.spec as { text: string };
      if (vars.leaving) outside.servers.delete(resource.metadata.name);
      else if (text === "") return { failure: "There is no text." };
      else {
        await ensure(api, resource.metadata.name, { text });
        outside.servers.add(resource.metadata.name);
      }
      return { counts: counts() };
    },
    { finalizer: FINALIZER },
  );

test("a slow write through the relay is not taken for real work that never ends", async () => {
  const skip = [
    "crash-before-write",
    "crash-after-write",
    "lost-request",
    "lost-answer",
    "stale-cache",
    "missed-event",
  ] as const;
  const { schedules } = await explore(
    operator,
    (cluster) => cluster.create(Site, { metadata: { name: "web" }, spec: { text: "Hello" } }),
    { crds: [Site.crd], outside: () => ({ servers: new Set<string>() }), skip, include: ["slow-write"], combined: 0 },
  );
  expect(schedules).toBeGreaterThan(4);
});

test("a resource fails, recovers, repairs its dependent and is finalized under every fault", async () => {
  const { schedules } = await explore(
    operator,
    async (cluster, { servers }) => {
      cluster.invariant(
        "no server outlives its resource",
        ({ get }) => servers.size === 0 || get(Site, "web") !== undefined,
      );
      await cluster.create(Site, { metadata: { name: "web" }, spec: { text: "" } });
      await cluster.until(Site, "web", ({ status }) => status?.reason === "There is no text.");
      await cluster.edit(Site, "web", { spec: { text: "Hello" } });
      await cluster.until(Site, "web", "Running.Waiting");
      await cluster.edit(ConfigMap, "web", { data: { text: "Defaced" } });
      // Well before the period of ten hours.
      await cluster.until(ConfigMap, "web", ({ data }) => data?.text === "Hello", { within: 60_000 });
      const { status } = await cluster.until(Site, "web", "Running.Waiting");
      expect([status.phase, status.reason, [...servers]]).toEqual(["Running", undefined, ["web"]]);
      await cluster.delete(Site, "web");
      await cluster.untilGone(Site, "web");
    },
    { crds: [Site.crd], outside: () => ({ servers: new Set<string>() }), combined: 15 },
  );
  expect(schedules).toBeGreaterThan(50);
});
