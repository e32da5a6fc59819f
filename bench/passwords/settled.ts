import { setTimeout as delay } from "node:timers/promises";
import type { Benchmark, Cluster } from "../harness.ts";
import type { Running } from "../process.ts";
import { Passwords } from "./workload.ts";

/** Long enough for every watch to be renewed. */
const IDLE_SECONDS = 90;
const SHARDS = 4;

/** Ten times `size` Passwords that need nothing: after a restart, at rest, through a relist, and in four shards. */
export const settled: Benchmark = {
  name: "settled",
  async run(cluster, size) {
    const run = (...flags: string[]): Running => cluster.kubactor("run", "secretgen", ...flags);
    await cluster.install("secretgen");
    const empty = await heapOf(run());
    const passwords = await Passwords.create(cluster, 10 * size);
    const first = run();
    await passwords.served();
    await first.finish();

    const second = run();
    await second.says("Watching Password");
    const served = await passwords.add();
    const [before, written] = [await second.idle(), await passwords.writes()];
    await delay(IDLE_SECONDS * 1000);
    const idle = {
      "idle: % of a core": (100 * (second.usage().cpuSeconds - before.cpuSeconds)) / IDLE_SECONDS,
      "idle: writes": (await passwords.writes()) - written,
    };

    const relisted = await relist(cluster, passwords, second);
    const whole = (await heapOf(second)) - empty;
    const shards = await Promise.all(
      Array.from({ length: SHARDS }, (_, index) => heapOf(run("--shard", `${index}/${SHARDS}`))),
    );
    return {
      "a new object once the caches have synced (ms)": served,
      ...idle,
      "peak memory, relist included (MB)": relisted,
      "heap per object (KB)": (1024 * whole) / (10 * size),
      "the largest of four shards (% of that heap)": (100 * (Math.max(...shards) - empty)) / whole,
    };
  },
};

/** Ends the process. */
async function heapOf(running: Running): Promise<number> {
  await running.watching;
  await running.idle();
  return running.heapMegabytes().finally(() => running.finish("SIGTERM"));
}

/** A restarted API server cannot resume a watch from before its start. Gives the peak memory once that is over. */
async function relist(cluster: Cluster, passwords: Passwords, running: Running): Promise<number> {
  running.signal("SIGSTOP");
  await cluster.create({ apiVersion: "v1", kind: "Secret" }, "missed");
  await cluster.plane.restartApiServer();
  running.signal("SIGCONT");
  const lists = (kind: string): Promise<number> => cluster.requests(/verb="LIST"/, kind);
  await passwords.add();
  const { peakMegabytes } = await running.idle();
  // The server's own caches list each kind once.
  if (Math.min(await lists("passwords"), await lists("secrets")) < 3) throw new Error("There was no relist.");
  return peakMegabytes;
}
