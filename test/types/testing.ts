import { ConfigMap, defineController } from "kubactor";
import { type Cluster, explore, type Scenario, simulate, startControlPlane } from "kubactor/testing";
import { createMachine } from "xstate";
import { Bare, Database } from "./shared.ts";

const controller = defineController({ resource: Database, machine: createMachine({}) });
const provision = Database.task(async (_, size: number) => ({ host: `db-${size}` }));

const scenario: Scenario = async (cluster: Cluster) => {
  await cluster.create(Database, { metadata: { name: "a" }, spec: { engine: "mysql" } });
  // @ts-expect-error: not an engine
  await cluster.create(Database, { metadata: { name: "a" }, spec: { engine: "oracle" } });
  await cluster.edit(Database, { name: "a", namespace: "b" }, { spec: { secret: null }, status: { host: "h" } });
  // @ts-expect-error: not a field
  await cluster.edit(ConfigMap, "a", { date: {} });

  await cluster.send(Database, "a", "Restart");
  (await cluster.send(Database, "a", "Resize", { size: 2 })).outcome satisfies "accepted" | "refused";
  // @ts-expect-error: the data is missing
  await cluster.send(Database, "a", "Resize");
  // @ts-expect-error: not a command
  await cluster.send(Database, "a", "Drop");
  // @ts-expect-error: it has no commands
  await cluster.send(Bare, "a", "Restart");

  (await cluster.until(Database, "a", ({ status }) => status?.host)).spec.replicas satisfies number;
  (await cluster.get(ConfigMap, "a"))?.data satisfies Record<string, string> | undefined;

  cluster.replace(Database, provision, async ({ resource }, size) => ({ host: resource.spec.engine + size.toFixed() }));
  cluster.replace(Database, "provision", ({ resource, sleep }) => sleep(resource.spec.replicas));
  // @ts-expect-error: not the task's output
  cluster.replace(Database, provision, () => "host");
  await cluster.hold(Database, provision).finish({ host: "h" });
  // @ts-expect-error: not the task's output
  await cluster.hold(Database, provision).finish(1);
};

await (await simulate(controller)).play(scenario);
await (await (await startControlPlane()).run([controller])).play(scenario);
await explore(controller, scenario, { replay: ["conflict@2"] });
// @ts-expect-error: not a fault
await explore(controller, scenario, { replay: ["flood@2"] });

await explore(
  ({ outside }) => (outside.buckets.size > 0 ? controller : [controller]),
  async (cluster, { buckets }) => {
    cluster.invariant("few", ({ get }) => buckets.size <= (get(Database, "a")?.spec.replicas ?? 0));
  },
  { outside: () => ({ buckets: new Set<string>() }), allow: ({ outside }) => outside.buckets.has("a") },
);
