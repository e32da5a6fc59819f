import { fileURLToPath } from "node:url";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, inParallel, seconds } from "./harness.ts";

const MODULE = fileURLToPath(new URL("permits-operator.ts", import.meta.url));
const HOST: Kind = { apiVersion: "bench.example.com/v1", kind: "Host" };

/** 200 and 2,000 objects take turns in a pool of 10. What each of them costs must not grow with their number. */
export const permits: Benchmark = {
  name: "permits",
  async run(cluster, size) {
    await cluster.install(MODULE);
    return { ...(await takeTurns(cluster, Math.ceil(size / 5))), ...(await takeTurns(cluster, size * 2)) };
  },
};

/**
 * The objects are made while the process is stopped, so they all ask at once and the queue is as long as it can be.
 * Writes that end in a conflict count too.
 */
async function takeTurns(cluster: Cluster, objects: number): Promise<Figures> {
  const running = cluster.kubactor("run", MODULE);
  await running.watching;
  const started = await running.idle();
  running.signal("SIGSTOP");
  await inParallel(objects, (index) => cluster.create(HOST, `host-${index}`, { spec: {} }));
  const count = (): Promise<number[]> =>
    Promise.all(["hosts", "leases", "events"].map((resource) => cluster.writes(resource)));
  const before = await count();
  const { seen } = await cluster.expect({ kind: HOST }, objects, ({ phase }) => phase === "Done");
  running.signal("SIGCONT");
  const time = await seconds(() => seen);
  const { cpuSeconds } = await running.idle();
  const [status = 0, lease = 0, events = 0] = (await count()).map(
    (after, index) => (after - Number(before[index])) / objects,
  );
  await running.finish();
  await cluster.client.rest.request({ method: "DELETE", path: `/apis/${HOST.apiVersion}/namespaces/default/hosts` });
  return {
    [`${objects} objects: turns per second`]: objects / time,
    [`${objects} objects: CPU per object (ms)`]: ((cpuSeconds - started.cpuSeconds) * 1000) / objects,
    [`${objects} objects: writes of status per object`]: status,
    [`${objects} objects: writes of Leases per object`]: lease,
    [`${objects} objects: writes of Events per object`]: events,
  };
}
