import { ConfigMap, Secret } from "kubactor";
import type { Cluster } from "kubactor/testing";
import { expect } from "vitest";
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
