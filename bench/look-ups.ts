import { fileURLToPath } from "node:url";
import { ConfigMap } from "kubactor";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, inParallel } from "./harness.ts";

const MODULE = fileURLToPath(new URL("look-ups-operator.ts", import.meta.url));
const READER: Kind = { apiVersion: "bench.example.com/v1", kind: "Reader" };

/** 200 and 2,000 resources each find one of as many ConfigMaps by a label. A look-up must not slow down with their number. */
export const lookUps: Benchmark = {
  name: "look-ups",
  async run(cluster, size) {
    await cluster.install(MODULE);
    return { ...(await lookUp(cluster, Math.ceil(size / 5))), ...(await lookUp(cluster, size * 2)) };
  },
};

async function lookUp(cluster: Cluster, objects: number): Promise<Figures> {
  const createAll = (kind: Kind, content: object): Promise<void> =>
    inParallel(objects, (index) => {
      const name = `item-${index}`;
      return cluster.create(kind, name, { ...content, metadata: { name, labels: { item: name } } });
    });
  await createAll(READER, { spec: {} });
  const running = cluster.kubactor("run", MODULE, "--namespace", "default");
  await running.watching;
  await running.idle();
  const { seen } = await cluster.expect({ kind: READER }, objects, ({ phase }) => phase === "Ready");
  await createAll(ConfigMap, {});
  await seen;
  running.signal("SIGHUP");
  const spent: Record<"guard" | "map" | "selectingMap", number> = JSON.parse(await running.firstOutput);
  await running.finish();
  for (const path of [
    `/apis/${READER.apiVersion}/namespaces/default/readers`,
    "/api/v1/namespaces/default/configmaps",
  ]) {
    await cluster.client.rest.request({ method: "DELETE", path, isList: true });
  }
  return {
    [`${objects} objects: dependents.list with a selector (s)`]: spent.guard,
    [`${objects} objects: primaries.list with a selector (s)`]: spent.selectingMap,
    [`${objects} objects: primaries.list of all (s)`]: spent.map,
  };
}
