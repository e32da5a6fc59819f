import { PersistentVolumeClaim, Pod } from "kubactor";
import { type FuzzOptions, fuzz, type Simulation } from "kubactor/testing";
import { afterAll, describe, expect, test, vi } from "vitest";
import controllers from "../index.ts";
import { EtcdModel } from "./model.ts";

afterAll(() => vi.unstubAllGlobals());

// With EXPLORE=long, there are several seeds and more lives than the default.
const isLong = process.env.EXPLORE === "long";

const specs = [
  { size: 1, version: "3.4.37" },
  { size: 3, version: "3.4.37", settings: { snapshotCount: 500 } },
  {
    size: 3,
    version: "3.5.21",
    maintenance: { cron: "0 2 * * *", duration: "2h" },
    backups: { cron: "0 3 * * *" },
  },
];

const options = {
  examples: specs.map((spec) => ({ kind: "EtcdCluster", metadata: { name: "db" }, spec })),
  workloads: true,
  outside: () => new EtcdModel(),
  // The tasks reach etcd only through fetch, which the model answers.
  realTasks: true,
  // A volume keeps the size that it was made with, and the count of elections is a record of the past.
  volatile: ["PersistentVolumeClaim.spec.resources", "outside.elections"],
  // The volume with the snapshots outlasts the cluster.
  allow: ({ check, fields, list }) =>
    check === "deletion" &&
    fields.join() === "PersistentVolumeClaim" &&
    list(PersistentVolumeClaim).every(({ metadata }) => metadata.name === "db-backups"),
  runs: isLong ? 120 : 2,
} satisfies FuzzOptions<EtcdModel>;

function useModel(cluster: Simulation, etcd: EtcdModel) {
  vi.stubGlobal("fetch", etcd.fetch);
  cluster.invariant("etcd is safe", etcd.observe);
}

describe.each(isLong ? [1, 2, 3] : [1])("with the seed %i", { timeout: 3_600_000 }, (seed) => {
  test("no edit, command or fault makes the operator lose quorum", async () => {
    const { compared } = await fuzz(controllers, {
      ...options,
      setUp(cluster, etcd) {
        etcd.allowOutageOfOne();
        useModel(cluster, etcd);
      },
      // The model is of one cluster.
      skip: ["copy", "tamper"],
      seed,
    });
    expect(compared).toBeGreaterThan(0);
  });

  test("a cluster recovers from the loss of any of its Pods", async () => {
    const { compared } = await fuzz(controllers, {
      ...options,
      setUp(cluster, etcd) {
        etcd.allowOutage();
        useModel(cluster, etcd);
      },
      skip: ["copy"],
      tamper: [Pod],
      seed: seed + 10,
    });
    expect(compared).toBeGreaterThan(0);
  });
});
