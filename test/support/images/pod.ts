import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Namespace, Pod } from "kubactor";
import { expect, onTestFinished } from "vitest";
import { reserveLoopbackRange } from "../../../src/testing/node/processes/loopback-range.ts";
import type { World } from "../world.ts";
import { type PulledImage, startContainer } from "./container.ts";

/** Applies what `manifests` has printed. */
export async function applyManifests(world: World, manifests: string) {
  const file = join(world.folder, "manifests.yaml");
  writeFileSync(file, manifests);
  await world.kubectl("-n", "", "apply", "--server-side", "--force-conflicts", "-f", file);
}

/**
 * Starts one Pod of the Deployment in `namespace`, once the API server has admitted it at the restricted level, and waits
 * until its own probes pass. `pull` gets the image that the Pod names.
 */
export async function startOperatorPod(world: World, namespace: string, pull: (name: string) => Promise<PulledImage>) {
  await world.patch(Namespace, namespace, {
    metadata: { labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
  const { items } = JSON.parse(await world.kubectl("get", "deployments", "-n", namespace, "-o", "json"));
  const pod = await world.create(Pod, "operator", items[0].spec.template, namespace);
  const [{ image, ports, startupProbe, livenessProbe, readinessProbe }] = pod.spec.containers;
  const range = await reserveLoopbackRange();
  onTestFinished(() => range.release());
  const address = range.podAddresses[0]!;
  const container = await startContainer(world, await pull(image), pod, address);
  let hasExited = false;
  void container.exited.then(() => (hasExited = true));

  const get = ({ port, path }: { port: string; path: string }) =>
    fetch(`http://${address}:${ports.find(({ name }: any) => name === port).containerPort}${path}`);
  for (const { httpGet } of [startupProbe, livenessProbe, readinessProbe]) {
    await expect.poll(async () => hasExited || (await get(httpGet)).ok, { timeout: 60_000 }).toBe(true);
    expect(hasExited, container.log()).toBe(false);
  }
  return {
    readMetrics: async () => (await get({ port: "metrics", path: "/metrics" })).text(),
    /** It has been refused nothing, and SIGTERM ends it in good order. */
    async stop() {
      expect(await container.terminate()).toBe(0);
      expect(container.log()).toContain("Shutting down.");
      expect(container.log()).not.toMatch(/forbidden|Cannot hand over|EROFS|EACCES/);
    },
  };
}
