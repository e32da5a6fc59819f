import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Benchmark, type Cluster, type Figures, percentile, type Race } from "../harness.ts";
import type { Running } from "../process.ts";
import { Passwords } from "./workload.ts";

const NEW_OBJECTS = 50;

const rival = (name: string): string =>
  fileURLToPath(new URL(`../../dist/bench/passwords/rivals/${name}.js`, import.meta.url));

/** Passwords wait, a controller starts, and the clock stops when a watch has seen every status succeed. */
export function passwordRace(name: string, factor: number, rivals: { informer: boolean; peers: string[] }): Race {
  const entrant = (label: string, start: (cluster: Cluster) => Running): Benchmark => ({
    name: label,
    run: (cluster, size) => measure(cluster, factor * size, start, label !== "limit"),
  });
  return {
    name,
    relative: {
      "wall time (s)": "wall time (s)",
      "CPU (s)": "CPU (s)",
      "restart: CPU (s)": "CPU (s)",
      "one new object (ms)": "one new object (ms)",
    },
    entrants: [
      entrant("limit", (cluster) => cluster.launch(process.execPath, rival("limit"))),
      entrant("kubactor", (cluster) => cluster.kubactor("run", "secretgen")),
      ...(rivals.informer
        ? [entrant("informer", (cluster) => cluster.launch(process.execPath, rival("informer")))]
        : []),
      ...rivals.peers.map((command) => entrant(command, (cluster) => cluster.launch("sh", "-c", `exec ${command}`))),
    ],
  };
}

/** The same for kubactor alone, to show that an object costs no more when there are very many. */
export const hundredThousand: Benchmark = {
  name: "100k-passwords",
  run: (cluster, size) => measure(cluster, 100 * size, () => cluster.kubactor("run", "secretgen"), true),
};

async function measure(
  cluster: Cluster,
  size: number,
  start: (cluster: Cluster) => Running,
  isController: boolean,
): Promise<Figures> {
  const passwords = await Passwords.create(cluster, size);
  const before = await passwords.writes();
  const served = passwords.served();
  const first = start(cluster);
  cluster.curve = await Promise.race([
    served,
    first.ended.then((code) => Promise.reject(new Error(`It ended with ${String(code)}.`))),
  ]);
  const usage = first.usage();
  await first.idle();
  const figures = {
    "wall time (s)": cluster.curve.at(-1) ?? 0,
    "CPU (s)": usage.cpuSeconds,
    "CPU per object (ms)": (1000 * usage.cpuSeconds) / size,
    "peak memory (MB)": usage.peakMegabytes,
    "writes per object": ((await passwords.writes()) - before) / size,
  };

  const delays: number[] = [];
  while (delays.length < NEW_OBJECTS) {
    await delay(50);
    delays.push(await passwords.add((password) => isController || first.tell(JSON.stringify(password))));
  }
  await first.idle();
  await first.finish();
  const measured = { ...figures, "one new object (ms)": percentile(delays, 50) };
  if (!isController) return measured;

  // It has restarted once it has served a new object and gone idle. That object's three writes are not the restart's.
  const settled = await passwords.writes();
  const second = start(cluster);
  const resumed = await passwords.add();
  const restart = await second.idle();
  return {
    ...measured,
    "restart: until a new object is served (s)": resumed / 1000,
    "restart: CPU (s)": restart.cpuSeconds,
    "restart: peak memory (MB)": restart.peakMegabytes,
    "restart: writes": (await passwords.writes()) - settled - 3,
  };
}
