import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { applyManifest, installCrd } from "../src/kube/client/install.ts";
import { hasStatus } from "../src/kube/errors.ts";
import { parseManifests } from "../src/operands/manifests/documents.ts";
import { Namespace } from "../src/resource/built-in.ts";
import type { Manifest } from "../src/resource/crd/admission-policy.ts";
import { CRD, type Crd } from "../src/resource/crd/crd.ts";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, inParallel, percentile, seconds } from "./harness.ts";

const MODULE = fileURLToPath(new URL("webhooks-operator.ts", import.meta.url));
const kindOf = (kind: string, version: string = "v1"): Kind => ({ apiVersion: `bench.example.com/${version}`, kind });
const [PLAIN, CHECKED, VERSIONED] = [kindOf("Plain"), kindOf("Checked"), kindOf("Versioned")];
/** The one namespace that the controllers serve. The webhooks are asked about all namespaces. */
const SERVED = "served";
const LISTS = 7;

/** The time that validation adds to an apply, and that conversion adds to a list. */
export const webhooks: Benchmark = {
  name: "webhooks",
  async run(cluster, size) {
    const flag = `--webhook-url=https://127.0.0.1:${await findFreePort()}`;
    for (const { object } of parseManifests(Buffer.from(await cluster.output("crds", MODULE, flag)), MODULE)) {
      if (object.kind === CRD.kind) await installCrd(cluster.client, object as unknown as Crd);
      else await applyManifest(cluster.client, object, object as unknown as Manifest);
    }
    await cluster.create(Namespace, SERVED);
    const running = cluster.kubactor("run", MODULE, flag, `--namespace=${SERVED}`);
    await running.watching;
    while (!(await apply(cluster, CHECKED, -1).catch((error: unknown) => hasStatus(error, 422)))) await delay(100);
    await running.idle();
    const applies = await timeApplies(cluster, Math.ceil(size / 2));

    const count = 2 * size;
    const { seen } = await cluster.expect({ kind: VERSIONED }, count, ({ phase }) => phase === "Running");
    const create = (index: number): Promise<unknown> =>
      cluster.create(VERSIONED, `object-${index}`, { spec: { replicas: 3, zone: "east" } }, SERVED);
    await Promise.all([inParallel(count, create), seen]);
    await running.idle();
    const lists = await timeLists(cluster, count);
    return { ...applies, ...lists, "peak memory (MB)": running.usage().peakMegabytes };
  },
};

async function timeApplies(cluster: Cluster, count: number): Promise<Figures> {
  const [plain, checked] = await timeInTurn(count, [PLAIN, CHECKED], (kind, round) => apply(cluster, kind, round));
  return {
    "apply with no webhook: median (ms)": percentile(plain, 50),
    "apply with validation: median (ms)": percentile(checked, 50),
    "added to an apply: median (ms)": percentile(checked, 50) - percentile(plain, 50),
    "added to an apply: 99th percentile (ms)": percentile(checked, 99) - percentile(plain, 99),
  };
}

async function timeLists({ client }: Cluster, count: number): Promise<Figures> {
  const [stored, converted] = await timeInTurn(LISTS, [VERSIONED, kindOf("Versioned", "v1alpha1")], async (kind) => {
    const { length } = await client.list({ kind, namespace: SERVED });
    if (length !== count) throw new Error(`The list has ${length} objects, and should have ${count}.`);
  });
  return {
    [`list of ${count} in the stored version (ms)`]: percentile(stored, 50),
    [`list of ${count} in the previous version (ms)`]: percentile(converted, 50),
    "added to the list (ms)": percentile(converted, 50) - percentile(stored, 50),
  };
}

/** Returns the milliseconds of each round, for each kind. They take turns, so that a slow spell falls on both. */
async function timeInTurn(
  rounds: number,
  [first, second]: [Kind, Kind],
  action: (kind: Kind, round: number) => Promise<unknown>,
): Promise<[number[], number[]]> {
  const times: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    times[0].push((await seconds(() => action(first, round))) * 1000);
    times[1].push((await seconds(() => action(second, round))) * 1000);
  }
  return times;
}

async function apply({ client }: Cluster, kind: Kind, replicas: number): Promise<void> {
  const metadata = { name: "applied", namespace: "default" };
  await applyManifest(client, kind, { ...kind, metadata, spec: { replicas, zone: "east" } });
}

async function findFreePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
