import { type Benchmark, inParallel, seconds } from "./harness.ts";
import { hasSucceeded, PASSWORD } from "./secretgen.ts";

/** Passwords wait, `kubactor run secretgen` starts, and the clock stops when a watch has seen every status succeed. */
export const passwords: Benchmark = {
  name: "passwords",
  async run(cluster, size) {
    await cluster.install("secretgen");
    await inParallel(size, (index) => cluster.create(PASSWORD, `password-${index}`));
    const { seen } = await cluster.expect({ kind: PASSWORD }, size, hasSucceeded);

    const before = await cluster.writes("passwords", "secrets");
    const first = cluster.kubactor("run", "secretgen");
    const wall = await seconds(() => seen);
    const usage = await first.usage();
    await first.finish();
    const settled = await cluster.writes("passwords", "secrets");

    const second = cluster.kubactor("run", "secretgen");
    await second.watching;
    const restart = await second.idle();
    return {
      "wall time (s)": wall,
      "CPU (s)": usage.cpuSeconds,
      "peak memory (MB)": usage.peakMegabytes,
      "writes per object": (settled - before) / size,
      "restart: CPU (s)": restart.cpuSeconds,
      "restart: peak memory (MB)": restart.peakMegabytes,
      "restart: writes": (await cluster.writes("passwords", "secrets")) - settled,
    };
  },
};
