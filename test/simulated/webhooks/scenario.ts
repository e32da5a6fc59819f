import { ConfigMap, defineController, defineResource, Secret } from "kubactor";
import { defineComposite } from "kubactor/operands";
import type { Cluster } from "kubactor/testing";
import { expect } from "vitest";
import { createMachine } from "xstate";
import { z } from "zod";
import { Database } from "../../fixtures/versioned.ts";

/** What holds both in the simulator and on a control plane. */
export async function checkValidation(cluster: Cluster) {
  const create = (spec: object) => cluster.create(Database, { metadata: { name: "a" }, spec });
  await expect(create({ backupSchedule: "nightly" })).rejects.toThrow("spec.backupSchedule: must have five fields");
  await expect(create({ replicas: 2 })).rejects.toThrow("spec.replicas must be odd, not 2.");
  expect(await cluster.list(Database)).toEqual([]);

  await create({ zone: "east" });
  await cluster.create(ConfigMap, { metadata: { name: "frozen" } });
  await expect(cluster.edit(Database, "a", { spec: { zone: "west" } })).rejects.toThrow("spec.zone cannot change");

  await cluster.create(Secret, { metadata: { name: "login" }, stringData: { password: "correct horse" } });
  await expect(cluster.edit(Database, "a", { spec: { login: "login" } })).rejects.toThrow(
    "The controller's validate failed: Cannot log in with [hidden]",
  );

  await cluster.restart(async () => {
    await expect(cluster.edit(Database, "a", { spec: { replicas: 5 } })).rejects.toThrow("failed calling webhook");
    await cluster.edit(Database, "a", { metadata: { labels: { team: "red" } }, status: { phase: "Other" } });
    expect(await cluster.get(Database, "a")).toMatchObject({ spec: { replicas: 3, zone: "east" } });
    await cluster.delete(Database, "a");
  });
  expect(await cluster.list(Database)).toEqual([]);
}

const Shelf = defineResource({
  group: "validation.example.com",
  version: "v1",
  kind: "Shelf",
  spec: z.object({
    label: z.string().refine((text) => text !== "unfit", "must not be unfit"),
    more: z.int().optional(),
  }),
});

/** It has a finalizer, and only checks that the controller repeats. */
export const shelves = defineComposite({
  resource: Shelf,
  cleanUp: "finalizer",
  operands: [{ name: "note", kind: ConfigMap, objects: ({ metadata: { name } }) => ({ metadata: { name } }) }],
  defaults: ({ spec }) => ({ more: spec.more ?? spec.label.length }),
  validate: ({ spec }) => (spec.more > 5 ? `spec.more must be at most 5, not ${spec.more}.` : undefined),
});

export async function checkFailingOpen(cluster: Cluster) {
  const refusals = { unfit: "spec.label: must not be unfit", lengthy: "spec.more must be at most 5, not 7." };
  for (const [label, message] of Object.entries(refusals)) {
    const create = () => cluster.create(Shelf, { metadata: { name: label }, spec: { label } });
    await expect(create()).rejects.toThrow(`denied the request: ${message}`);
    await cluster.create(Shelf, { metadata: { name: label }, spec: { label: "good" } });
    await cluster.restart(() => cluster.edit(Shelf, label, { spec: { label } }));

    // The controller is up again, and the webhook would refuse the stored spec if it were asked.
    await expect(cluster.edit(Shelf, label, { spec: { label: "unfit", more: 1 } })).rejects.toThrow(
      "must not be unfit",
    );
    await cluster.edit(Shelf, label, { metadata: { labels: { team: "red" } }, spec: { label } });
    const stored = await cluster.get(Shelf, label);
    expect(stored?.metadata).toMatchObject({ labels: { team: "red" }, finalizers: [expect.any(String)] });
    expect(stored?.status?.conditions).toContainEqual(
      expect.objectContaining({ type: "Stalled", reason: "InvalidSpec", message: expect.stringContaining(message) }),
    );
    await cluster.delete(Shelf, label);
    await cluster.untilGone(Shelf, label);
  }
}

export const settings = defineController({
  name: "settings.validation.example.com",
  resource: ConfigMap,
  machine: createMachine({}),
  checkpoint: "memory",
  fingerprint: ({ data }) => data,
  selector: { matchLabels: { checked: "yes" } },
  validate: ({ resource, previous }) =>
    resource.data?.size === "big" || (previous?.data && !resource.data) ? "data.size must be small." : undefined,
});

export async function checkKindWithNoSpec(cluster: Cluster) {
  const metadata = { name: "a", labels: { checked: "yes" } };
  await expect(cluster.create(ConfigMap, { metadata, data: { size: "big" } })).rejects.toThrow("must be small");
  await cluster.create(ConfigMap, { metadata: { name: "unselected" }, data: { size: "big" } });
  await cluster.create(ConfigMap, { metadata, data: { size: "small" } });
  for (const data of [{ size: "big" }, null]) {
    await expect(cluster.edit(ConfigMap, "a", { data })).rejects.toThrow("must be small");
  }
  await cluster.restart(() => cluster.edit(ConfigMap, "a", { metadata: { annotations: { note: "kept" } } }));
  expect(await cluster.get(ConfigMap, "a")).toMatchObject({
    metadata: { annotations: { note: "kept" } },
    data: { size: "small" },
  });
}
