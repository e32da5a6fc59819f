import { setTimeout as delay } from "node:timers/promises";
import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { audit } from "../../../bench/soak/journal.ts";
import { findShard } from "../../../src/runtime/scope.ts";
import { createTallyWorld, lease, Tally, type TallyWorld } from "../../support/tallies.ts";

const SHORT = ["--leader-elect", ...lease("6s", "4s", "250ms")];
/** No test lasts that long, so a standby that takes over has been handed the Lease, and has heard of that by its watch. */
const ENDLESS = ["--leader-elect", ...lease("30m", "20m", "10m")];
const NAME = "tally.soak.example.com";

/** A leader behind the proxy, in the middle of a task, and a standby. */
async function startPair(world: TallyWorld, flags: string[]) {
  const leader = world.spawn(flags, true);
  await leader.untilSays("Watching Tally");
  const standby = world.spawn(flags);
  await standby.untilSays("Standing by");
  await world.create(Tally, "held", { spec: { hold: true } });
  await expect.poll(world.journal).toHaveLength(1);
  const story = () => world.journal().map(({ event, pid }) => `${pid === leader.pid ? "leader" : "standby"} ${event}`);
  return { leader, standby, story };
}

test("after kill -9 the standby waits out the Lease, and resumes the task under its runId", async () => {
  const world = await createTallyWorld();
  const { leader, story } = await startPair(world, SHORT);
  await leader.kill("SIGKILL");
  const last = (await world.get(Lease, NAME)).spec;
  await expect.poll(story).toEqual(["leader start", "standby start"]);
  const next = (await world.get(Lease, NAME)).spec;
  expect(Date.parse(next.acquireTime)).toBeGreaterThanOrEqual(Date.parse(last.renewTime) + 6000);
  expect([next.leaseTransitions, audit(world.journal())]).toEqual([1, { tasks: 1, repeats: 1, reruns: [] }]);
});

test("on SIGTERM a leader finishes its task and hands over, and a standby that is stopped has never acted", async () => {
  const world = await createTallyWorld();
  const { leader, standby, story } = await startPair(world, ENDLESS);
  const ended = leader.kill("SIGTERM");
  await leader.untilSays("Shutting down");
  // This is a round trip through the API server, which a handover would have to pass through too.
  const { holderIdentity } = (await world.get(Lease, NAME)).spec;
  expect(leader.output.stderr).toContain(holderIdentity);
  expect(standby.output.stderr).not.toContain("Leading");
  await world.patch(Tally, "held", { spec: { hold: false } });
  expect((await ended).code).toBe(0);
  await world.untilPhase(Tally, "held", "Ready");
  expect([story().slice(0, 2), audit(world.journal()).repeats]).toEqual([["leader start", "standby start"], 0]);

  world.proxy.requests.length = 0;
  const third = world.spawn([...ENDLESS, "--health-probe-bind-address", ":0"], true);
  await third.untilSays("Standing by");
  await world.create(Tally, "later");
  await world.untilPhase(Tally, "later", "Ready");
  const { port } = JSON.parse(third.output.stderr.split("\n")[0]!);
  expect([(await fetch(`http://127.0.0.1:${port}/readyz`)).status, world.proxy.watching("/tallies")]).toEqual([200, 1]);
  expect((await third.kill("SIGTERM")).code).toBe(0);
  expect(world.proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("a leader that is cut off ends its task before the standby starts it, and exits", async () => {
  const world = await createTallyWorld();
  const { leader, story } = await startPair(world, SHORT);
  world.proxy.intercept(
    () => true,
    () => {},
  );
  world.proxy.silence("");
  const { code, stderr } = await leader.ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining("is lost, since it could not be renewed in time")]);
  await expect.poll(story).toEqual(["leader start", "leader abort", "standby start"]);
});

test("a leader whose wall clock steps back goes on renewing, and still gives up in time when it is cut off", async () => {
  const world = await createTallyWorld();
  const { leader, story } = await startPair(world, SHORT);
  process.kill(leader.pid, "SIGUSR2");
  const renewedAt = async () => Date.parse((await world.get(Lease, NAME)).spec.renewTime);
  await expect.poll(async () => Date.now() - (await renewedAt())).toBeGreaterThan(39_000);
  const stepped = await renewedAt();
  // For longer than the Lease lasts.
  await expect.poll(renewedAt).toBeGreaterThan(stepped + 7000);
  expect(story()).toEqual(["leader start"]);

  world.proxy.intercept(
    () => true,
    () => {},
  );
  process.kill(leader.pid, "SIGUSR2");
  expect((await leader.ended).code).toBe(1);
  await expect.poll(story).toEqual(["leader start", "leader abort", "standby start"]);
});

test("a leader that wakes after its Lease has run out starts nothing and writes nothing", async () => {
  const world = await createTallyWorld();
  const { leader, story } = await startPair(world, SHORT);
  process.kill(leader.pid, "SIGSTOP");
  // It finds all this waiting when it wakes, and its task free to go on to a write.
  await world.patch(Tally, "held", { spec: { hold: false } });
  for (const name of ["a", "b", "c"]) await world.create(Tally, name);
  for (const name of ["held", "a", "b", "c"]) await world.untilPhase(Tally, name, "Ready");
  world.proxy.requests.length = 0;
  expect((await leader.kill("SIGCONT")).code).toBe(1);
  expect(story().filter((line) => line === "leader start")).toHaveLength(1);
  expect(world.proxy.requests.filter(({ method, url }) => method !== "GET" && !url.includes("/leases"))).toEqual([]);
});

test("going from two shards to three under load, no object ever has two actors", async () => {
  const world = await createTallyWorld();
  const flags = lease("30m", "20m", "250ms");
  const shard = (index: number, count: number) => world.spawn([`--shard=tally-${index}/${count}`, ...flags]);
  const old = [shard(0, 2), shard(1, 2)];
  const names = Array.from({ length: 24 }, (_, index) => `t${index}`);
  for (const name of names) await world.create(Tally, name);
  await Promise.all(old.map((one) => one.untilSays("Watching Tally")));
  const load = { isOver: false };
  const loading = (async () => {
    for (let value = 0; !load.isOver; await delay(50)) {
      await world.patch(Tally, names[++value % 24]!, { spec: { value } });
    }
  })();

  // In the order of a StatefulSet's rolling update.
  const fresh = [shard(2, 3)];
  await fresh[0]!.untilSays("Standing by");
  await old[1]!.kill("SIGTERM");
  fresh.unshift(shard(1, 3));
  await fresh[0]!.untilSays("tally.soak.example.com-0-of-2");
  await old[0]!.kill("SIGTERM");
  fresh.unshift(shard(0, 3));
  await Promise.all(fresh.map((one) => one.untilSays("Watching Tally")));
  load.isOver = true;
  await loading;
  for (const name of names) {
    const { metadata } = await world.patch(Tally, name, { spec: { value: -1 } });
    await world.until(Tally, name, { status: { phase: "Ready", observedGeneration: metadata.generation } });
  }

  const lines = world.journal();
  const counts = lines.map(({ pid }) => (old.some((one) => one.pid === pid) ? 2 : 3));
  expect([counts[0], counts.at(-1), counts]).toEqual([2, 3, counts.toSorted((a, b) => a - b)]);
  expect(lines.map(({ pid }) => pid)).toEqual(
    lines.map(({ uid }, index) => (counts[index] === 2 ? old : fresh)[findShard(uid, counts[index]!)]!.pid),
  );
  expect(audit(lines)).toMatchObject({ repeats: 0, reruns: [] });
});
