import { setTimeout as delay } from "node:timers/promises";
import { Namespace, Secret } from "../src/resource/built-in.ts";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, inParallel, percentile, seconds } from "./harness.ts";
import { hasSucceeded, Passwords } from "./passwords/workload.ts";

const generator = (kind: string): Kind => ({ apiVersion: "secretgen.k14s.io/v1alpha1", kind });
const sharer = (kind: string): Kind => ({ apiVersion: "secretgen.carvel.dev/v1alpha1", kind });

/** Passwords are made one by one for as long as 50 Certificates with RSA keys are in the making. */
export const certificates: Benchmark = {
  name: "certificates",
  async run(cluster) {
    const count = 50;
    const passwords = await Passwords.create(cluster, 0);
    cluster.kubactor("run", "secretgen");
    await passwords.add();
    const { seen } = await cluster.expect({ kind: generator("Certificate") }, count, hasSucceeded);
    const state = { isOver: false };
    const wall = seconds(async () => {
      await inParallel(count, (index) =>
        cluster.create(generator("Certificate"), `ca-${index}`, { spec: { isCA: true } }),
      );
      await seen;
      state.isOver = true;
    });
    const delays: number[] = [];
    while (!state.isOver) {
      delays.push(await passwords.add());
      await delay(200);
    }
    return {
      "50 Certificates (s)": await wall,
      "a Password meanwhile, median (ms)": percentile(delays, 50),
      "a Password meanwhile, slowest (ms)": percentile(delays, 100),
    };
  },
};

/** Each namespace has an import that waits, and then one export reaches them all. */
export const sharing: Benchmark = {
  name: "sharing",
  async run(cluster, size) {
    const imports = { kind: sharer("SecretImport") };
    await cluster.install("secretgen");
    await cluster.create(Secret, "shared", { stringData: { key: "value" } });
    await inParallel(size, async (index) => {
      await cluster.create(Namespace, `team-${index}`);
      await cluster.create(imports.kind, "shared", { spec: { fromNamespace: "default" } }, `team-${index}`);
    });
    const waiting = await cluster.expect(imports, size, ({ friendlyDescription }) => friendlyDescription !== undefined);
    cluster.kubactor("run", "secretgen");
    await waiting.seen;

    const count = (): Promise<number[]> => Promise.all([cluster.writes("secrets"), cluster.writes("secretimports")]);
    const before = await count();
    const { seen } = await cluster.expect(imports, size, hasSucceeded);
    const wall = await seconds(() =>
      Promise.all([cluster.create(sharer("SecretExport"), "shared", { spec: { toNamespace: "*" } }), seen]),
    );
    await delay(1000);
    const [secrets = 0, statuses = 0] = (await count()).map((total, index) => (total - (before[index] ?? 0)) / size);
    return { "wall time (s)": wall, "Secret writes per namespace": secrets, "status writes per namespace": statuses };
  },
};

/** The peak memory of a start with no Secrets, and of one with 5,000 that are of no concern to it. */
export const strangers: Benchmark = {
  name: "strangers",
  async run(cluster) {
    const passwords = await Passwords.create(cluster, 0);
    const peak = async (): Promise<number> => {
      const process = cluster.kubactor("run", "secretgen");
      await passwords.add();
      const { peakMegabytes } = await process.idle();
      await process.finish();
      return peakMegabytes;
    };
    const without = await peak();
    const stringData = { key: "x".repeat(50_000) };
    await inParallel(5000, (index) => cluster.create(Secret, `stranger-${index}`, { stringData }));
    return { "peak memory with none (MB)": without, "added by 5,000 of 50 KB (MB)": (await peak()) - without };
  },
};
