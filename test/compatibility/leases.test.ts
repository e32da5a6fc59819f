import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { judgeLeases } from "../../src/remote/liveness.ts";
import { LeaseLock } from "../../src/runtime/leader-election/lease-lock.ts";
import { createCluster } from "../unit/runtime/in-memory.ts";
import { readStored } from "./stored.ts";

const leases = readStored("0.2/leases.jsonl");

test.for([
  [{ index: 1, count: 2 }, "shop-1-of-2"],
  [{ index: 0, count: 1 }, "shop-0-of-2"],
] as const)("the shard %j waits for the stored Lease %s", async ([shard, blocking]) => {
  const cluster = createCluster([]);
  for (const { metadata, spec } of leases) {
    const { name, labels, annotations } = metadata;
    await cluster.create(Lease, name, { metadata: { labels, annotations }, spec });
  }
  const options = { id: "shop", namespace: "default", shard, identity: "new", controllers: [], leaseDuration: 15_000 };
  const found = await new LeaseLock(options, cluster.client).tryAcquire(new AbortController().signal);
  expect(found?.metadata.name).toBe(blocking);
});

test("tools read from the stored Leases which controllers ran", () => {
  const dayAfter = Date.parse(leases[0].spec.renewTime) + 86_400_000;
  expect(judgeLeases(leases, "order.example.com", dayAfter).is).toBe("expired");
  expect(judgeLeases(leases, "other.example.com", dayAfter).is).toBe("unknown");
});
