import { createHash } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFailed, onTestFinished, test, vi } from "vitest";
import { startLocalCluster } from "./local.ts";

// With EXPLORE=long, this runs with several seeds, and kills the operator more often.
const isLong = process.env.EXPLORE === "long";
const SEEDS = isLong ? [1, 2, 3] : [1];
const MOST_TRANSITIONS = isLong ? 6 : 16;
const PATIENCE = { timeout: 240_000, interval: 500 };

type LocalCluster = Awaited<ReturnType<typeof startLocalCluster>>;

test.for(SEEDS)(
  "no acknowledged write is lost, while the operator is killed all along (seed %i)",
  { timeout: 1_200_000 },
  async (seed) => {
    const local = await startLocalCluster();
    const operator = keepKilling(local, seed);
    onTestFailed(() => console.error(operator.log.join("\n")));
    onTestFinished(async () => {
      await operator.stop();
      await local.plane.stop();
    });
    const { get, write, create, settle } = createSteps(local);

    await create("db", { size: 1 });
    const client = keepWriting(await settle("db"));
    onTestFinished(client.stop);
    await expect(write("scale", "etcd/db", "--replicas=2")).rejects.toThrow("spec.size: must be odd");

    const change = async (...args: string[]) => {
      const before = client.acknowledged.length;
      await write(...args);
      await settle("db");
      await vi.waitUntil(() => client.acknowledged.length > before, PATIENCE);
    };
    for (const size of [3, 5, 3]) await change("scale", "etcd/db", `--replicas=${size}`);

    await change("patch", "etcd/db", "--type=merge", "-p", '{"spec":{"settings":{"snapshotCount":500}}}');
    for (const index of [0, 1, 2]) {
      expect(local.pods.get(`db-${index}`)?.process.spawnargs).toContain("--snapshot-count=500");
    }
    expect(operator.log.join()).toContain("TakingLead");

    // The first member is the one that could found a second cluster if it came back empty.
    const { uid } = (await get("etcdmember/db-0")).metadata;
    const lost = local.pods.get("db-0")!;
    lost.process.kill("SIGSTOP");
    await rm(join(lost.data!, "etcd"), { recursive: true });
    lost.process.kill("SIGKILL");
    await vi.waitFor(async () => expect((await get("etcdmember/db-0")).metadata.uid).not.toBe(uid), PATIENCE);
    const address = await settle("db");

    const beforeSnapshot = [...client.acknowledged];
    await write(
      "patch",
      "etcd/db",
      "--subresource=status",
      "--type=merge",
      "-p",
      '{"status":{"command":{"id":"1","type":"Backup"}}}',
    );
    const restoreFrom = await vi.waitUntil(async () => (await get("etcd/db")).status.lastBackup, PATIENCE);
    await client.stop();
    expect(await findMissing(address, client.acknowledged)).toEqual([]);

    await local.kubectl(["delete", "etcd/db"]);
    await create("copy", { size: isLong ? 3 : 1, restoreFrom });
    expect(await findMissing(await settle("copy"), beforeSnapshot)).toEqual([]);
    expect(operator.countKills()).toBeGreaterThan(5);
    console.log(`${client.acknowledged.length} acknowledged writes, and ${operator.countKills()} kills.`);
  },
);

function createSteps({ kubectl }: LocalCluster) {
  const get = async (what: string) => JSON.parse(await kubectl(["get", what, "-o", "json"]));
  /** A spec cannot be written while the operator is down, so this tries until the operator has answered. */
  const tryUntilAnswered = async (args: string[], input?: string): Promise<string> => {
    try {
      return await kubectl(args, input);
    } catch (error) {
      if (!String(error).includes("failed calling webhook")) throw error;
      return delay(PATIENCE.interval).then(() => tryUntilAnswered(args, input));
    }
  };
  return {
    get,
    write: (...args: string[]) => tryUntilAnswered(args),
    create: (name: string, given: object) => {
      const spec = { version: "3.4.37", deadAfter: "12s", ...given };
      const cluster = { apiVersion: "etcd.example.com/v1", kind: "EtcdCluster", metadata: { name }, spec };
      return tryUntilAnswered(["apply", "-f", "-"], JSON.stringify(cluster));
    },
    /** Waits until a cluster is ready, checks that etcd's members are its objects, and returns the address for clients. */
    settle: async (name: string): Promise<string> => {
      const { spec } = await vi.waitFor(
        async () => {
          const cluster = await get(`etcd/${name}`);
          expect(cluster.status).toMatchObject({ phase: "Running", observedGeneration: cluster.metadata.generation });
          return cluster;
        },
        { ...PATIENCE, interval: 1000 },
      );
      const address = (await get(`service/${name}`)).spec.clusterIP;
      const objects = (await get("etcdmembers")).items.filter((member: any) => member.spec.cluster === name);
      const { members } = await vi.waitFor(() => call(address, "cluster/member/list", {}), PATIENCE);
      const listed = members.map((member: any) => (member.isLearner ? "a learner" : member.name)).sort();
      expect(listed).toEqual(objects.map(({ metadata }: any) => metadata.name));
      expect(listed).toHaveLength(spec.size);
      return address;
    },
  };
}

/** Runs the operator, and kills it again and again. The seed decides after how many transitions, and how long after. */
function keepKilling({ startOperator }: LocalCluster, seed: number) {
  const log: string[] = [];
  let kills = 0;
  let child = startOperator();
  let isStopped = false;
  const done = (async () => {
    for (; !isStopped; kills++) {
      const [first = 0, second = 0] = createHash("sha256").update(`${seed} ${kills}`).digest();
      const running = child;
      let left = 1 + (first % MOST_TRANSITIONS);
      createInterface(running.stderr).on("line", (line) => {
        log.push(line);
        if (line.includes("→") && --left === 0) setTimeout(() => running.kill("SIGKILL"), second % 64);
      });
      const [, signal] = await once(running, "exit");
      if (signal !== "SIGKILL") throw new Error(`The operator has ended by itself: ${log.at(-1)}`);
      log.push("The operator was killed.");
      if (!isStopped) child = startOperator();
    }
  })();
  const stop = () => {
    isStopped = true;
    child.kill("SIGKILL");
    return done;
  };
  return { log, countKills: () => kills, stop };
}

function keepWriting(address: string) {
  const acknowledged: string[] = [];
  let isStopped = false;
  const done = (async () => {
    for (let count = 0; !isStopped; count++) {
      const key = `key-${count}`;
      await call(address, "kv/put", { key: btoa(key), value: btoa(key) }).then(
        () => acknowledged.push(key),
        () => {},
      );
      await delay(25);
    }
  })();
  const stop = () => {
    isStopped = true;
    return done;
  };
  return { acknowledged, stop };
}

async function findMissing(address: string, keys: string[]) {
  const range = { key: btoa("key-"), range_end: btoa("key.") };
  const { kvs = [] } = await vi.waitFor(() => call(address, "kv/range", range), PATIENCE);
  const stored = new Set(kvs.map(({ value }: any) => atob(value)));
  return keys.filter((key) => !stored.has(key));
}

async function call(address: string, method: string, body: object): Promise<any> {
  const request = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(2000) };
  const response = await fetch(`http://${address}:2379/v3/${method}`, request);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
