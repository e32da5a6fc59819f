import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { mergeMap } from "rxjs";
import { applyManifest } from "../src/kube/client/install.ts";
import { ConfigMap, Deployment, Namespace } from "../src/resource/built-in.ts";
import type { Kind } from "../src/resource/object.ts";
import type { Benchmark, Cluster, Figures } from "./harness.ts";

const MODULE = fileURLToPath(new URL("operands-graph.ts", import.meta.url));
const STACK: Kind = { apiVersion: "bench.example.com/v1", kind: "Stack" };
const RECHECKS = 20;

/** One resource comes up under `kubactor run`, while the benchmark plays the Deployments' controller. */
export const operands: Benchmark = {
  name: "operands",
  async run(cluster) {
    await cluster.install(MODULE);
    return {
      ...(await measure(cluster, "20 in layers of 5", 20, 5)),
      ...(await measure(cluster, "50 in layers of 5", 50, 5)),
      ...(await measure(cluster, "100 in layers of 5", 100, 5)),
      ...(await measure(cluster, "100 in a chain", 100, 1)),
      ...(await measure(cluster, "100 side by side", 100, 100)),
    };
  },
};

async function measure(cluster: Cluster, title: string, count: number, width: number): Promise<Figures> {
  const { client } = cluster;
  const namespace = `stack-${count}-${width}`;
  await applyManifest(client, Namespace, { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
  const controller = cluster.kubactor("run", MODULE, "-n", namespace, `--count=${count}`, `--width=${width}`);
  await controller.watching;
  const started = (await controller.idle()).cpuSeconds;

  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  const rollOut = { method: "PATCH", patch: "merge", subresource: "status", body: { status } } as const;
  const rollOuts = (await cluster.passing({ kind: Deployment, namespace }, () => true))
    .pipe(mergeMap(({ metadata }) => client.request(Deployment, metadata, rollOut)))
    .subscribe();
  const { seen } = await cluster.expect({ kind: STACK, namespace }, 1, ({ phase }) => phase === "Ready");
  const before = await requests(cluster);
  const metadata = { name: "stack", namespace };
  await client.request(STACK, metadata, { method: "POST", body: { ...STACK, metadata } });
  await seen;
  const ready = (await controller.idle()).cpuSeconds;
  const settled = await requests(cluster);
  rollOuts.unsubscribe();
  const figures: Figures = {
    [`${title}: start-up CPU (s)`]: started,
    [`${title}: CPU until ready (s)`]: ready - started,
    // Less the benchmark's own: the creation, and one status for each Deployment.
    [`${title}: requests`]: settled - before - 1 - count / 2,
  };

  if (count === 20) {
    // A stranger's key in a child is no drift, but has all operands ensured again.
    for (let round = 0; round < RECHECKS; round++) {
      const body = { data: { stranger: String(round) } };
      await client.request(ConfigMap, { name: "part-0", namespace }, { method: "PATCH", patch: "merge", body });
      await delay(250);
    }
    figures[`${title}: CPU per re-check (ms)`] = (((await controller.idle()).cpuSeconds - ready) * 1000) / RECHECKS;
    figures[`${title}: requests in re-checks`] = (await requests(cluster)) - settled - RECHECKS;
  }
  await controller.finish();
  return figures;
}

/** Reads and writes, but not the lists and watches that fill caches. */
function requests(cluster: Cluster): Promise<number> {
  return cluster.requests(/verb="(GET|POST|PUT|PATCH|APPLY|DELETE)"/, "stacks", "configmaps", "deployments", "events");
}
