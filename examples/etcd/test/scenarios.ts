import { Pod } from "kubactor";
import type { Simulation } from "kubactor/testing";
import { expect, vi } from "vitest";
import { EtcdCluster, EtcdMember } from "../resources.ts";
import type { EtcdModel } from "./model.ts";

/** Creates the cluster `db` on the model, and gives the steps that the scenarios share. */
export async function createCluster(cluster: Simulation, etcd: EtcdModel, spec: object) {
  vi.stubGlobal("fetch", etcd.fetch);
  cluster.invariant("etcd is safe", etcd.observe);
  const settle = async () => {
    const { spec: wanted } = await cluster.until(
      EtcdCluster,
      "db",
      ({ metadata, status }) => status?.phase === "Running" && status.observedGeneration === metadata.generation,
    );
    const members = await cluster.list(EtcdMember);
    expect(members.map(({ metadata }) => metadata.name)).toEqual(etcd.voters);
    expect(members.map((member) => member.spec.settings)).toEqual(Array(wanted.size).fill(wanted.settings));
  };
  await cluster.create(EtcdCluster, { metadata: { name: "db" }, spec: { size: 3, version: "3.4.37", ...spec } });
  await settle();
  return {
    settle,
    edit: (patch: object) => cluster.edit(EtcdCluster, "db", { spec: patch }),
    stop: (name: string, value: "fail" | null = "fail") =>
      cluster.edit(Pod, name, { metadata: { annotations: { "kubactor.dev/local-node": value } } }),
  };
}

export async function growAndShrink(cluster: Simulation, etcd: EtcdModel) {
  const { edit, settle } = await createCluster(cluster, etcd, { size: 3 });
  await edit({ size: 1 });
  await settle();
}

export async function rollOut(cluster: Simulation, etcd: EtcdModel) {
  const { edit, settle } = await createCluster(cluster, etcd, {});
  await edit({ settings: { snapshotCount: 500 } });
  await settle();
  expect(etcd.elections).toBe(0);
}

export async function replaceDead(cluster: Simulation, etcd: EtcdModel) {
  const { stop, settle } = await createCluster(cluster, etcd, {});
  const { metadata } = (await cluster.get(EtcdMember, "db-0"))!;
  await stop("db-0");
  await cluster.until(EtcdMember, "db-0", (member) => member.metadata.uid !== metadata.uid);
  await settle();
}

export async function restoreAndBackUp(cluster: Simulation, etcd: EtcdModel) {
  await createCluster(cluster, etcd, { size: 1, restoreFrom: { claim: "old-backups", file: "old.db" } });
  // A cluster that loses its status forgets the command, so it is sent until it has had its effect.
  while (!(await cluster.get(EtcdCluster, "db"))?.status?.lastBackup) {
    await cluster.send(EtcdCluster, "db", "Backup");
    await cluster.advance(10_000);
  }
}
