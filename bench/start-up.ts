import { type Benchmark, seconds } from "./harness.ts";

export const startUp: Benchmark = {
  name: "start-up",
  async run(cluster) {
    await cluster.install("secretgen");
    const help = await seconds(() => cluster.output("--help"));
    const running = cluster.kubactor("run", "secretgen");
    const synced = await seconds(() => running.watching);
    return {
      "--help (s)": help,
      "run, until synced (s)": synced,
      "run, with no objects (MB)": running.usage().peakMegabytes,
    };
  },
};
