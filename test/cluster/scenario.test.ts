import { pbkdf2 } from "node:crypto";
import { promisify } from "node:util";
import { defineController, externalResource } from "kubactor";
import { expect, inject, test } from "vitest";
import { createMachine } from "xstate";
import { runOn } from "../../src/testing/real.ts";
import { addOven, everyVerb, Oven, oven } from "../unit/testing/oven.ts";

test("the simulator's scenario runs unchanged on a real control plane, and a later run sees nothing of it", async () => {
  const { kubeconfig } = inject("cluster");
  const first = await runOn(kubeconfig, oven);
  await first.play(async (cluster) => {
    await everyVerb(cluster);
    await addOven(cluster);
  });
  await expect(first.get(Oven, "a")).rejects.toThrow("The controllers have been stopped.");
  await (await runOn(kubeconfig, oven)).play(async (cluster) => {
    expect(await cluster.list(Oven)).toEqual([]);
    expect(await cluster.path(Oven, { name: "a", namespace: first.namespace })).toEqual([]);
  });
});

test("a verb waits for real work on a real server too", async () => {
  const cluster = await runOn(inject("cluster").kubeconfig, oven);
  await cluster.play(async () => {
    cluster.replace(Oven, "bake", () => promisify(pbkdf2)("a", "b", 100_000, 8, "sha256").then(() => "hashed"));
    await addOven(cluster);
    await cluster.send(Oven, "a", "Bake", { dish: "bread" });
    expect((await cluster.get(Oven, "a"))?.status?.dish).toBe("hashed");
  });
});

test("a watched kind that the server lacks is named", async () => {
  const watches = [{ resource: externalResource("absent.example.com/v1", "Absent"), map: () => [] }];
  const controller = defineController({ resource: Oven, machine: createMachine({}), watches });
  await expect(runOn(inject("cluster").kubeconfig, controller, { patience: 3000 })).rejects.toThrow(
    /caches of Absent are behind. Check that the CRDs are installed/,
  );
});
