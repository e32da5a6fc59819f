import { ConfigMap, defineController, defineResource } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";

const Disk = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Disk",
  spec: z.object({ size: z.int(), locked: z.boolean().default(false) }),
  rules: [{ rule: "self.spec.size >= oldSelf.spec.size", message: "A disk cannot shrink." }],
  deletionRules: [{ rule: "!self.spec.locked", message: "Unlock it first." }],
});
const machine = setup({ types: Disk.types() }).createMachine({
  context: ({ input }) => input,
  initial: "Ready",
  states: { Ready: { tags: "ready", on: { "resource.changed": { target: "Ready", reenter: true } } } },
});

test("a simulation enforces a kind's rules and deletion rules, and has kube-system", async () => {
  const cluster = await simulate(defineController({ resource: Disk, machine }));
  await cluster.create(Disk, { metadata: { name: "a" }, spec: { size: 2, locked: true } });
  await expect(cluster.edit(Disk, "a", { spec: { size: 1 } })).rejects.toThrow("A disk cannot shrink.");
  await expect(cluster.delete(Disk, "a")).rejects.toThrow("Unlock it first.");
  await cluster.edit(Disk, "a", { spec: { size: 3, locked: false } });
  await cluster.delete(Disk, "a");
  await cluster.untilGone(Disk, "a");
  await cluster.create(ConfigMap, { metadata: { name: "a", namespace: "kube-system" } });
  await cluster.stop();
});
