import { Job, PersistentVolumeClaim, Pod, TerminalError } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import controllers from "../index.ts";
import { EtcdCluster, EtcdMember } from "../resources.ts";
import { EtcdModel } from "./model.ts";
import { createCluster, growAndShrink, replaceDead, restoreAndBackUp, rollOut } from "./scenarios.ts";

const HOUR = 3_600_000;

async function startSimulation() {
  const cluster = await simulate(controllers, { workloads: true });
  onTestFinished(async () => {
    vi.unstubAllGlobals();
    await cluster.stop();
  });
  return cluster;
}

async function start(spec: object = {}) {
  const [cluster, etcd] = [await startSimulation(), new EtcdModel()];
  const status = async () => (await cluster.get(EtcdCluster, "db"))!.status!;
  const counts = async () => (await cluster.list(EtcdMember)).map((member) => member.spec.settings.snapshotCount);
  return { cluster, etcd, status, counts, ...(await createCluster(cluster, etcd, spec)) };
}

test.for(Object.entries({ growAndShrink, rollOut, replaceDead, restoreAndBackUp }))("%s", async ([, scenario]) => {
  await (await startSimulation()).play((cluster) => scenario(cluster as never, new EtcdModel()));
});

test("a roll-out waits for the window, repairs do not, and the old leader comes last", async () => {
  const { cluster, etcd, edit, stop, counts, settle } = await start({
    maintenance: { cron: "0 3 * * *", duration: "1h" },
  });
  await edit({ settings: { snapshotCount: 500 } });
  await stop("db-1");
  await cluster.advance(2 * HOUR);
  expect(etcd.voters).toHaveLength(3);
  expect(await counts()).toEqual([10_000, 10_000, 10_000]);

  const { length } = cluster.trace();
  await cluster.advance(2 * HOUR);
  await settle();
  const steps = cluster
    .trace()
    .slice(length)
    .match(/(?<=EtcdMember )db-\d: Voting.Serving → (Starting|Voting.TakingLead)/g);
  expect(steps).toEqual([
    "db-1: Voting.Serving → Starting",
    "db-2: Voting.Serving → Starting",
    "db-1: Voting.Serving → Voting.TakingLead",
    "db-0: Voting.Serving → Starting",
  ]);
});

test("a roll-out halts at the first member that does not come back, and goes on once the spec is corrected", async () => {
  const { cluster, edit, stop, status, counts, settle } = await start();
  const promoting = cluster.hold(EtcdMember, "promote");
  await edit({ settings: { snapshotCount: 1 } });
  await promoting.reached();
  await stop("db-1");
  await promoting.release();
  await cluster.advance(24 * HOUR);
  expect((await status()).phase).toBe("Halted");
  expect(await counts()).toEqual([10_000, 1, 10_000]);

  await edit({ settings: { snapshotCount: 500 } });
  await settle();
});

test("with no quorum nothing is deleted, and the cluster recovers when its members do", async () => {
  const { cluster, etcd, stop, status, settle } = await start();
  const listVolumes = async () => (await cluster.list(PersistentVolumeClaim)).map(({ metadata }) => metadata.uid);
  const volumes = await listVolumes();
  etcd.allowOutage();
  for (const name of ["db-0", "db-1"]) await stop(name);
  await cluster.advance(HOUR);
  expect((await status()).conditions?.[0]?.message).toContain("The cluster has no leader.");
  await stop("db-2");
  await cluster.advance(HOUR);
  for (const name of ["db-0", "db-1", "db-2"]) await stop(name, null);
  await settle();
  expect(await listVolumes()).toEqual(volumes);
});

test("a member that someone deletes leaves only when the others have quorum without it", async () => {
  const { cluster, etcd, stop, settle } = await start({ deadAfter: "24h" });
  await stop("db-1");
  await cluster.delete(EtcdMember, "db-2");
  await cluster.advance(HOUR);
  expect(etcd.voters).toEqual(["db-0", "db-1", "db-2"]);
  await stop("db-1", null);
  await settle();
});

test("snapshots are taken each night, and outlast the cluster", async () => {
  const { cluster, status } = await start({ size: 1, backups: { cron: "0 3 * * *" } });
  await cluster.advance(48 * HOUR);
  expect((await status()).lastBackup).toEqual({ claim: "db-backups", file: "2030-01-02T030000.db" });
  expect(await status()).toMatchObject({
    machine: { context: { lastBackupAt: expect.closeTo(Date.parse("2030-01-02T03:00:00Z"), -5) } },
  });
  await cluster.delete(EtcdCluster, "db");
  await cluster.untilGone(EtcdMember, "db-0");
  expect([...(await cluster.list(Pod)), ...(await cluster.list(Job))]).toEqual([]);
  expect((await cluster.list(PersistentVolumeClaim)).map(({ metadata }) => metadata.name)).toEqual(["db-backups"]);
});

test.for(["slow-start@2", "slow-task@2"] as const)(
  "a cluster comes up although a member of a deleted one of its name is still leaving (%s)",
  async (fault) => {
    const { cluster, settle } = await start();
    cluster.inject(fault);
    await cluster.delete(EtcdCluster, "db");
    await cluster.create(EtcdCluster, { metadata: { name: "db" }, spec: { size: 3, version: "3.5.21" } });
    expect(await cluster.list(EtcdMember)).toHaveLength(1);
    await settle();
    expect((await cluster.list(EtcdMember)).map(({ spec }) => spec.version)).toEqual(Array(3).fill("3.5.21"));
  },
);

test.for([
  [{ size: 4 }, "spec.size: must be odd"],
  [{ storage: "plenty" }, "spec.storage"],
  [{ version: "3.6.0" }, "Go from 3.4 to 3.5 first."],
  [{ version: "3.3.0" }, "must be 3.4 or later"],
  [{ settings: { heartbeatMillis: 500 } }, "spec.settings.electionMillis: must be at least five times"],
  [{ backups: { cron: "nightly" } }, '"nightly" is not a cron schedule'],
  [{ restoreFrom: { claim: "a", file: "b" } }, "spec.restoreFrom cannot change"],
] as const)("the edit %j is refused", async ([patch, message]) => {
  const { edit } = await start({ size: 1 });
  await expect(edit(patch)).rejects.toThrow(message);
});

test("a snapshot cannot be named once the first member has begun without one, but a failed one can be corrected", async () => {
  const cluster = await startSimulation();
  const create = (name: string, spec: object) =>
    cluster.create(EtcdCluster, { metadata: { name }, spec: { size: 1, version: "3.4.37", ...spec } });
  const restoreFrom = { claim: "old-backups", file: "old.db" };
  cluster.hold(EtcdMember, "found");
  await create("empty", {});
  await cluster.until(EtcdMember, "empty-0", "Founding");
  await expect(cluster.edit(EtcdCluster, "empty", { spec: { restoreFrom } })).rejects.toThrow("cannot change");

  cluster.replace(EtcdMember, "restore", () => Promise.reject(new TerminalError("There is no such file.")));
  await create("restored", { restoreFrom: { ...restoreFrom, file: "typo.db" } });
  await cluster.edit(EtcdCluster, "restored", { spec: { restoreFrom } });
  expect((await cluster.get(EtcdCluster, "restored"))?.spec.restoreFrom).toEqual(restoreFrom);
});

test("two edits cannot skip a minor version, and one that has reached no member can be undone", async () => {
  const { edit, settle } = await start({ maintenance: { cron: "0 3 * * *", duration: "1h" } });
  await edit({ version: "3.5.21" });
  await expect(edit({ version: "3.6.0" })).rejects.toThrow("Go from 3.4 to 3.5 first.");
  await edit({ version: "3.4.37" });
  await settle();
});
