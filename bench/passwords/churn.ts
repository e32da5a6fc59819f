import { setTimeout as delay } from "node:timers/promises";
import { Secret } from "kubactor";
import { type Benchmark, percentile } from "../harness.ts";
import { PASSWORD, Passwords } from "./workload.ts";

const CHANGES_PER_SECOND = 150;
const SECONDS = 60;

/**
 * Nine times `size` settled Passwords get new labels at a steady rate. The controller copies each label to the Secret and
 * writes status. The changes are sent on time, whether or not it keeps up.
 */
export const churn: Benchmark = {
  name: "churn",
  async run(cluster, size) {
    const passwords = await Passwords.create(cluster, 9 * size);
    const running = cluster.kubactor("run", "secretgen");
    await passwords.served();
    const count = Math.min(9 * size, CHANGES_PER_SECOND * SECONDS);
    const sentAt = new Map<string, number>();
    const delays: number[] = [];
    const copied = await cluster.passing(
      { kind: Secret, metadataOnly: true },
      ({ metadata }) => metadata.labels?.changed === "yes",
    );
    const allCopied = new Promise<void>((resolve) => {
      const subscription = copied.subscribe(({ metadata }) => {
        if (delays.push(performance.now() - Number(sentAt.get(metadata.name))) === count) resolve();
      });
      cluster.onStop.add(subscription);
    });

    const [before, written] = [await running.idle(), await passwords.writes()];
    const began = performance.now();
    const requests: Promise<unknown>[] = [];
    for (let index = 0; index < count; index++) {
      const early = began + (1000 * index) / CHANGES_PER_SECOND - performance.now();
      if (early > 0) await delay(early);
      const name = `password-${index}`;
      const body = { metadata: { labels: { changed: "yes" } } };
      sentAt.set(name, performance.now());
      requests.push(
        cluster.client.request(PASSWORD, { name, namespace: "default" }, { method: "PATCH", patch: "merge", body }),
      );
    }
    await Promise.all([allCopied, ...requests]);
    const elapsed = (performance.now() - began) / 1000;
    const { cpuSeconds, peakMegabytes } = await running.idle();
    return {
      "changes a second": count / elapsed,
      "CPU (cores)": (cpuSeconds - before.cpuSeconds) / elapsed,
      "CPU per change (ms)": (1000 * (cpuSeconds - before.cpuSeconds)) / count,
      "writes per change": ((await passwords.writes()) - written - count) / count,
      "from a change to its Secret: median (ms)": percentile(delays, 50),
      "from a change to its Secret: 99th percentile (ms)": percentile(delays, 99),
      "peak memory (MB)": peakMegabytes,
    };
  },
};
