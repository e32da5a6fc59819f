import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { Client } from "../../../src/kube/client/client.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { fenceConnection, LeaderElector } from "../../../src/runtime/leader-election/leader-elector.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { createVirtualTime } from "./support.ts";

const NAME = { name: "test", namespace: "default" };
const TIMING = { leaseDuration: 15_000, renewDeadline: 10_000, retryPeriod: 2000 };

function createElection() {
  const time = createVirtualTime();
  const { environment, log } = time;
  const server = new MemoryServer(environment);
  const admin = new Client(server.connect(), environment);

  async function start(identity: string) {
    const direct = server.connect();
    const process = {
      isCutOff: false,
      ledAt: undefined as number | undefined,
      lostAt: undefined as number | undefined,
    };
    const send: Connection["send"] = (request) =>
      process.isCutOff ? Promise.reject(new Error("cut off")) : direct.send(request);
    const elector = new LeaderElector(
      { ...TIMING, id: "test", namespace: "default", shard: { index: 0, count: 1 }, identity, controllers: [] },
      { connection: { ...direct, send }, environment, log, metrics: undefined },
    );
    void elector.begun.then(() => (process.ledAt = environment.clock.now()));
    elector.lost.addEventListener("abort", () => (process.lostAt = environment.clock.now()));
    elector.start();
    await time.advance();
    return Object.assign(process, { elector });
  }
  const renewedAt = async () => Date.parse(String((await admin.get(Lease, NAME))?.spec?.renewTime)) - time.wall.offset;
  return { ...time, server, admin, start, renewedAt };
}

test("the leader renews every retryPeriod, and the standby never leads", async () => {
  const { start, advance, renewedAt } = createElection();
  const [leader, standby] = [await start("leader"), await start("standby")];
  await advance(61_000);
  expect(await renewedAt()).toBe(60_000);
  expect([leader.ledAt, leader.lostAt, standby.ledAt]).toEqual([0, undefined, undefined]);
});

test("a leader that cannot renew stops at the renew deadline, before the standby takes over", async () => {
  const { start, advance } = createElection();
  const [leader, standby] = [await start("leader"), await start("standby")];
  await advance(4500);
  leader.isCutOff = true;
  await advance(60_000);
  expect(leader.lostAt).toBe(4000 + TIMING.renewDeadline);
  expect(standby.ledAt).toBeGreaterThanOrEqual(4000 + TIMING.leaseDuration);
});

test("an outage shorter than the renew deadline costs nothing", async () => {
  const { start, advance } = createElection();
  const leader = await start("leader");
  leader.isCutOff = true;
  await advance(7000);
  expect(leader.elector.fault).toContain("cut off");
  leader.isCutOff = false;
  await advance(60_000);
  expect([leader.lostAt, leader.elector.fault]).toEqual([undefined, undefined]);
});

test("a released Lease is taken over at once", async () => {
  const { start, advance } = createElection();
  const [leader, standby] = [await start("leader"), await start("standby")];
  await advance(1000);
  await leader.elector.release();
  await advance();
  expect(standby.ledAt).toBe(1000);
});

test("renewals go on when the wall clock steps back", async () => {
  const { start, advance, wall, renewedAt } = createElection();
  const leader = await start("leader");
  wall.offset -= 40_000;
  await advance(5000);
  expect([await renewedAt(), leader.lostAt]).toEqual([4000, undefined]);
});

test("after a suspend, in which only the wall clock moves, not one more request is sent", async () => {
  const { start, wall, server } = createElection();
  const { elector } = await start("leader");
  const send = () => fenceConnection(server.connect(), () => elector).send({ method: "GET", path: "/version" });
  expect((await send()).status).toBe(200);
  wall.offset += TIMING.renewDeadline;
  await expect(send()).rejects.toThrow("lost its Lease");
  expect(elector.lost.aborted).toBe(true);
});

test("a leader whose Lease is given to another finds out within two renewals, and has no time left", async () => {
  const { start, advance, admin } = createElection();
  const leader = await start("leader");
  await admin.request(Lease, NAME, { method: "PATCH", patch: "merge", body: { spec: { holderIdentity: "other" } } });
  await advance(60_000);
  expect([leader.lostAt, leader.elector.margin]).toEqual([4000, 0]);
});
