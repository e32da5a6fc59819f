import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { hasStatus } from "../../src/kube/errors.ts";
import { createListerWatcher, listAndWatch } from "../../src/kube/cache/list-watch.ts";
import { ConfigMap } from "../../src/resource/built-in.ts";
import { createSeededRandom } from "../../src/testing/harness/determinism.ts";
import { Cluster, inParallel, seconds } from "../harness.ts";
import type { Running } from "../process.ts";
import { listUsedLeases, StoredHolders } from "./holders.ts";
import { audit, countMostAtOnce, readJournal } from "./journal.ts";
import { note, SHARED_PERMIT, Tally } from "./operator.ts";
import { startRelay } from "./relay.ts";

export interface Plan {
  seed: number;
  objects: number;
  seconds: number;
  /** The seconds between faults. */
  calm: number;
  onProgress(this: void, line: string): void;
}

export interface Outcome {
  changes: number;
  faults: Record<string, number>;
  tasks: number;
  repeats: number;
  secondsToConverge: number;
  /** The most objects that had the shared permit at once: by their stored checkpoints, and by their tasks. */
  mostHolders: { limit: number; stored: number; working: number };
  /** The heap after a collection, in MB, of the one process that is never killed: once for each fault. */
  heap: number[];
  /** Each must be empty. */
  wrong: Record<
    "unconverged" | "reruns" | "finalizers" | "children" | "exits" | "overLimit" | "permitsLeft",
    unknown[]
  >;
}

const OPERATOR = fileURLToPath(new URL("operator.ts", import.meta.url));
const CHANGES_A_SECOND = 20;
const PERMIT_LIMIT = 5;
const PATIENCE = 180_000;
const FAULTS = ["kill -9", "connections dropped", "SIGTERM", "API server killed", "clock set back"] as const;
const namespace = "default";

const leaseOf = (lease: string, renewal: string): string[] => [
  `--leader-elect-lease-duration=${lease}`,
  `--leader-elect-renew-deadline=${renewal}`,
  "--leader-elect-retry-period=500ms",
];

/**
 * Two shards serve objects that are made, edited and deleted without a pause. One has a leader and a standby, which are
 * killed. The other has a Lease that outlasts each outage, so that one process's memory can be followed to the end.
 * Both take their turns from one pool of permits.
 */
export async function soak(plan: Plan): Promise<Outcome> {
  const cluster = await Cluster.start();
  const folder = mkdtempSync(join(tmpdir(), "kubactor-soak-"));
  const relay = await startRelay(Number(new URL(cluster.plane.server).port));
  const [journal, kubeconfig] = [join(folder, "journal"), join(folder, "kubeconfig")];
  const { client } = cluster;
  const over = new AbortController();
  const holders = new StoredHolders(SHARED_PERMIT);
  const stored = listAndWatch(createListerWatcher(client, { kind: Tally }), client.rest.environment).subscribe(
    (event) => {
      holders.take(event);
      const { metadata, status } = event.type === "changed" ? (event.object as Tally) : ({} as Partial<Tally>);
      if (metadata) note(journal, { event: "stored", uid: metadata.uid, finished: status?.finished ?? 0 });
    },
  );
  try {
    await cluster.install(OPERATOR);
    writeFileSync(
      kubeconfig,
      readFileSync(cluster.plane.kubeconfig, "utf8").replace(cluster.plane.server, `https://127.0.0.1:${relay.port}`),
    );
    const start = (shard: string, lease: string[]): Running =>
      cluster.kubactor(
        "run",
        OPERATOR,
        `--journal=${journal}`,
        `--kubeconfig=${kubeconfig}`,
        `--shard=${shard}`,
        `--limit=${PERMIT_LIMIT}`,
        ...lease,
      );
    const lasting = start("0/2", leaseOf("120s", "100s"));
    const exits: unknown[] = [];
    void lasting.ended.then((code) => exits.push(code));
    const pair: Running[] = [];
    for (const index of [0, 1]) {
      void (async (): Promise<void> => {
        for (; !over.signal.aborted; await delay(500)) await (pair[index] = start("1/2", leaseOf("5s", "3s"))).ended;
      })();
    }
    await inParallel(plan.objects, (index) => cluster.create(Tally, `tally-${index}`));
    await lasting.watching;

    const end = performance.now() + plan.seconds * 1000;
    const churning = churn(cluster, plan, end);
    const random = createSeededRandom(plan.seed + 1);
    const faults: Outcome["faults"] = {};
    const heap: number[] = [];
    for (let turn = 0; turn < FAULTS.length || performance.now() < end; turn++) {
      await delay(plan.calm * 1000 * (0.5 + random()));
      // Each comes once before chance takes over, so that a short run has them all.
      const fault = FAULTS[
        turn < FAULTS.length ? turn : Math.floor(random() * FAULTS.length)
      ] as (typeof FAULTS)[number];
      const victim = pair.find(({ hasSynced }) => hasSynced) ?? pair[0];
      heap.push(exits.length > 0 ? Number.NaN : await lasting.heapMegabytes());
      plan.onProgress(`${Math.max(0, Math.round((end - performance.now()) / 1000))} s to go: ${fault}`);
      faults[fault] = (faults[fault] ?? 0) + 1;
      if (fault === "connections dropped") relay.drop();
      else if (fault === "API server killed") await cluster.plane.restartApiServer();
      else if (fault === "clock set back") victim?.signal("SIGUSR2");
      else await victim?.finish(fault === "SIGTERM" ? fault : "SIGKILL");
    }
    const changes = await churning;

    let unconverged: string[] = [];
    const secondsToConverge = await seconds(async () => (unconverged = await untilNone(() => behindIn(cluster))));
    // Deleting the objects would free a permit that one of them has failed to give up.
    const permitsLeft = await untilNone(() => listUsedLeases(client));
    await client.rest.request({ method: "DELETE", path: `/apis/${Tally.apiVersion}/namespaces/${namespace}/tallies` });
    const left = (kind: typeof Tally | typeof ConfigMap) => async (): Promise<string[]> =>
      (await client.list({ kind, namespace })).map(({ metadata }) => metadata.name);
    const [finalizers, children] = [await untilNone(left(Tally)), await left(ConfigMap)()];
    const lines = readJournal(journal);
    const { tasks, repeats, reruns } = audit(lines);
    const most = { stored: holders.most, working: countMostAtOnce(lines, "confirm") };
    const overLimit = Object.entries(most).filter(([, count]) => count > PERMIT_LIMIT);
    return {
      changes,
      faults,
      tasks,
      repeats,
      secondsToConverge,
      mostHolders: { limit: PERMIT_LIMIT, ...most },
      heap,
      wrong: { unconverged, reruns, finalizers, children, exits: [...exits], overLimit, permitsLeft },
    };
  } finally {
    over.abort();
    stored.unsubscribe();
    relay.close();
    await cluster.stop();
    rmSync(folder, { recursive: true });
  }
}

/** Edits an object, or deletes it, or makes it anew if it is gone. Resolves to how many of these the server took. */
async function churn(cluster: Cluster, { seed, objects }: Plan, end: number): Promise<number> {
  const random = createSeededRandom(seed);
  const requests: Promise<boolean>[] = [];
  while (performance.now() < end) {
    const name = { name: `tally-${Math.floor(random() * objects)}`, namespace };
    const spec = { value: requests.length };
    const request =
      random() < 0.15
        ? { method: "DELETE" as const }
        : { method: "PATCH" as const, patch: "merge" as const, body: { spec } };
    const made = cluster.client
      .request(Tally, name, request)
      .catch((error: unknown) =>
        hasStatus(error, 404) ? cluster.create(Tally, name.name, { spec }) : Promise.reject(error),
      );
    requests.push(
      made.then(
        () => true,
        () => false,
      ),
    );
    await delay(1000 / CHANGES_A_SECOND);
  }
  return (await Promise.all(requests)).filter(Boolean).length;
}

async function behindIn({ client }: Cluster): Promise<string[]> {
  const children = (await client.list({ kind: ConfigMap, namespace })) as ConfigMap[];
  const values = new Map(children.map(({ metadata, data }) => [metadata.name, data?.value]));
  return ((await client.list({ kind: Tally, namespace })) as Tally[])
    .filter(
      ({ metadata, spec, status }) =>
        status?.phase !== "Ready" ||
        status.observedGeneration !== metadata.generation ||
        values.get(metadata.name) !== String(spec?.value ?? 0),
    )
    .map(({ metadata }) => metadata.name);
}

async function untilNone(find: () => Promise<string[]>): Promise<string[]> {
  for (const deadline = performance.now() + PATIENCE; ; await delay(500)) {
    const found = await find().catch(() => ["the API server does not answer"]);
    if (found.length === 0 || performance.now() > deadline) return found;
  }
}
