import { type Cluster, explore, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import controller, { Database } from "../../fixtures/versioned.ts";
import { checkFailingOpen, checkKindWithNoSpec, checkValidation, settings, shelves } from "./scenario.ts";

test("the schema and validate refuse a bad spec, and nothing else is held up while the controller is down", async () => {
  await (await simulate(controller)).play(checkValidation);
});

test("the schema and an operand's validate are skipped while the controller is down, and it repeats them", async () => {
  await (await simulate(shelves)).play(checkFailingOpen);
});

test("validate judges the data of a kind that has no spec, if the object is selected", async () => {
  await (await simulate(settings)).play(checkKindWithNoSpec);
});

test("explore validates too, unless it is told not to", async () => {
  const scenario = (cluster: Cluster) => cluster.create(Database, { metadata: { name: "a" }, spec: { replicas: 2 } });
  await expect(explore(controller, scenario)).rejects.toThrow("spec.replicas must be odd");
  await explore(controller, scenario, { webhooks: false, combined: 0 });
});

test("a valid write is not refused because explore has crashed the controller", async () => {
  await explore(
    controller,
    async (cluster) => {
      await cluster.create(Database, { metadata: { name: "a" }, spec: {} });
      await cluster.edit(Database, "a", { spec: { replicas: 5 } });
      expect((await cluster.get(Database, "a"))?.status?.replicas).toBe(5);
    },
    { combined: 5 },
  );
});
