import fc from "fast-check";
import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { Client } from "../../../src/kube/client/client.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { LeaseLock } from "../../../src/runtime/leader-election/lease-lock.ts";
import { findShard } from "../../../src/runtime/scope.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";

const { signal } = new AbortController();

function election() {
  const server = new MemoryServer(realEnvironment());
  const time = { now: 0 };
  // On the real clock, a renewal within the same millisecond would not change the Lease.
  const environment = { ...realEnvironment(), wallTime: () => time.now };
  const createLock = (identity: string, index: number, count: number, connection: Connection = server.connect()) =>
    new LeaseLock(
      { id: "test", namespace: "default", shard: { index, count }, identity, controllers: [], leaseDuration: 15_000 },
      new Client(connection, { ...environment, clock: { ...environment.clock, now: () => time.now } }),
    );
  return { server, time, createLock };
}

const wins = (lock: LeaseLock) =>
  lock.tryAcquire(signal).then(
    (blocking) => !blocking,
    () => false,
  );

test("however their requests interleave, no two processes win that could serve one object", () =>
  fc.assert(
    fc.asyncProperty(fc.scheduler(), async (scheduler) => {
      const { server, createLock } = election();
      const shards = [
        [0, 1],
        [0, 2],
        [0, 2],
        [1, 2],
        [0, 3],
      ] as const;
      const connection = server.connect();
      const send: Connection["send"] = (request) =>
        scheduler.schedule(Promise.resolve()).then(() => connection.send(request));
      const attempts = shards.map(([index, count], who) =>
        wins(createLock(`p${who}`, index, count, { ...connection, send })),
      );
      const won = await scheduler.waitFor(Promise.all(attempts));
      const winners = shards.filter((_, who) => won[who]);
      expect(new Set(winners.map(([, count]) => count)).size).toBeLessThanOrEqual(1);
      expect(new Set(winners.map(([index]) => index)).size).toBe(winners.length);
    }),
    { seed: 1, numRuns: 60 },
  ));

test("a Lease of another count is waited out once, from when it was last seen to change", async () => {
  const { time, createLock } = election();
  const [old, next] = [createLock("old", 0, 2), createLock("next", 0, 3)];
  expect([await wins(old), await wins(next)]).toEqual([true, false]);
  time.now += 10_000;
  expect([await old.renew(signal), await wins(next)]).toEqual([true, false]);
  time.now += 14_999;
  expect(await wins(next)).toBe(false);
  time.now += 1;
  expect([await wins(next), await wins(createLock("later", 1, 3))]).toEqual([true, true]);
  await expect(old.renew(signal)).rejects.toMatchObject({ status: 409 });
  expect(await old.renew(signal)).toBe(false);
});

test("a predecessor's Lease of the same name is honoured, whatever time it claims", async () => {
  const { server, time, createLock } = election();
  const metadata = { name: "test", namespace: "default" };
  const spec = { holderIdentity: "theirs", leaseDurationSeconds: 60, renewTime: "2000-01-01T00:00:00.000000Z" };
  await new Client(server.connect(), realEnvironment()).request(Lease, metadata, {
    method: "POST",
    body: { metadata, spec },
  });
  const ours = createLock("ours", 0, 1);
  expect(await wins(ours)).toBe(false);
  time.now += 60_000;
  expect(await wins(ours)).toBe(true);
});

test("the hash that divides objects is fixed, and even", () => {
  // The SHA-256 of "abc" begins with ba7816bf.
  expect(findShard("abc", 1000)).toBe(0xba7816bf % 1000);
  const shards = Array.from({ length: 4000 }, (_, index) => findShard(`uid-${index}`, 4));
  for (const shard of [0, 1, 2, 3]) expect(shards.filter((one) => one === shard).length).toBeGreaterThan(900);
});

test("a Lease that is deleted while it is held is still waited out", async () => {
  const { server, time, createLock } = election();
  const [leader, standby] = [createLock("leader", 0, 1), createLock("standby", 0, 1)];
  expect([await wins(leader), await wins(standby)]).toEqual([true, false]);
  const client = new Client(server.connect(), realEnvironment());
  await client.request(Lease, { name: "test", namespace: "default" }, { method: "DELETE" });
  time.now += 14_999;
  expect([await wins(standby), await wins(standby)]).toEqual([false, false]);
  time.now += 1;
  expect(await wins(standby)).toBe(true);
});
