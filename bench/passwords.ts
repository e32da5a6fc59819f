import { setTimeout as delay } from "node:timers/promises";
import { distinct, filter, lastValueFrom, map, take } from "rxjs";
import { statusOf } from "../src/core/observe.ts";
import { sourceOf, watch } from "../src/kube/watch.ts";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, inParallel, seconds } from "./harness.ts";

const PASSWORD: Kind = { apiVersion: "secretgen.k14s.io/v1alpha1", kind: "Password" };
const namespace = "default";

/** Passwords wait, `kubactor run secretgen` starts, and the clock stops when a watch has seen every status succeed. */
export const passwords: Benchmark = {
  name: "passwords",
  async run(cluster, size) {
    const { client } = cluster;
    await cluster.install("secretgen");
    await inParallel(size, (index) => {
      const metadata = { name: `password-${index}`, namespace };
      return client.request(PASSWORD, metadata, { method: "POST", body: { ...PASSWORD, metadata } });
    });
    const { resourceVersion } = (await client.page({ kind: PASSWORD, name: "none" })).metadata;
    const succeeded = watch(sourceOf(client, { kind: PASSWORD }), client.api.environment, resourceVersion).pipe(
      map((event) =>
        event.type === "changed" && statusOf(event.object).friendlyDescription === "Reconcile succeeded"
          ? event.object.metadata.uid
          : undefined,
      ),
      filter(Boolean),
      distinct(),
      take(size),
    );

    const before = await cluster.writes("passwords", "secrets");
    const first = cluster.kubactor("run", "secretgen");
    const wall = await seconds(() => lastValueFrom(succeeded));
    const usage = await first.usage();
    await first.finish();
    const settled = await cluster.writes("passwords", "secrets");

    const second = cluster.kubactor("run", "secretgen");
    await second.watching;
    // The re-checks leave no trace on the server, so they count as over when the process has gone idle.
    let restart = await second.usage();
    for (let last = -1; restart.cpuSeconds - last > 0.01; restart = await second.usage()) {
      last = restart.cpuSeconds;
      await delay(500);
    }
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
