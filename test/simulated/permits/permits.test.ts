import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { createUpgrader, Host, startHosts } from "./support.ts";

const FIVE = { e: {}, d: {}, c: {}, b: {}, a: {} };
const HOUR = 3_600_000;
const NIGHT = { window: { cron: "0 3 * * *", duration: "1h" } };

test("no more than the limit hold it, the longest waiting goes next, and a change of place writes nothing", async () => {
  const { cluster, working, message } = await startHosts(createUpgrader(2), FIVE);
  expect(await working()).toEqual(["d", "e"]);
  expect(await message("a")).toMatch(
    /^Waiting for the permit upgrades: 2 may hold it at once\. At \S+ this resource was number 3 in the queue, and it was held by Host default\/e, Host default\/d\.$/,
  );
  const last = await cluster.get(Host, "a");
  await cluster.send(Host, "e", "Finish");
  await cluster.crash();
  await cluster.advance(24 * HOUR);
  expect([await working(), await cluster.get(Host, "a")]).toEqual([["c", "d"], last]);
});

test("each key has a pool of its own", async () => {
  const { working } = await startHosts(createUpgrader(1), {
    a: { zone: "x" },
    b: { zone: "x" },
    c: { zone: "y" },
    d: {},
  });
  expect(await working()).toEqual(["a", "c", "d"]);
});

test("none is granted while a lower rank waits or holds", async () => {
  const { cluster, working, message } = await startHosts(createUpgrader(2), { a: {}, b: { rank: 1 }, c: {}, d: {} });
  expect([await working(), await message("b")]).toEqual([
    ["a", "c"],
    expect.stringContaining("ranks below 1 go first"),
  ]);
  for (const name of ["a", "c"]) await cluster.send(Host, name, "Finish");
  expect(await working()).toEqual(["d"]);
  await cluster.send(Host, "d", "Finish");
  expect(await working()).toEqual(["b"]);
});

test.for([1, Infinity])("with the limit %s, it is granted only while the window is open", async (limit) => {
  const { cluster, working, message } = await startHosts(createUpgrader(limit), { a: NIGHT, b: {} });
  expect([await working(), await message("a")]).toEqual([
    ["b"],
    expect.stringMatching(/window .* opens at \S+T03:00:00Z/),
  ]);
  await cluster.send(Host, "b", "Finish");
  await cluster.until(Host, "a", "Working", { within: 25 * HOUR });
  expect(new Date(cluster.now()).toISOString()).toContain("T03:00:00");
  await cluster.advance(5 * HOUR);
  await cluster.restart();
  expect([await working(), await message("a")]).toEqual([["a"], ""]);
  expect(await cluster.list(Lease)).toHaveLength(limit === 1 ? 1 : 0);
});

test("a stalled holder keeps it and is named, and a paused waiter is passed over", async () => {
  const { cluster, working, message, pause } = await startHosts(createUpgrader(1), { a: {}, b: {}, c: {} });
  await cluster.send(Host, "a", "Halt");
  await cluster.advance(1000 * HOUR);
  expect([await working(), await message("c")]).toEqual([[], expect.stringContaining("Host default/a is stalled")]);
  await pause("b", "true");
  await cluster.send(Host, "a", "Finish");
  expect(await working()).toEqual(["c"]);
});

test("a task beneath the permit's state waits for the grant, whichever way the state was entered", async () => {
  const runs: string[] = [];
  const { cluster } = await startHosts(
    createUpgrader(1, ({ resource }) => void runs.push(resource.metadata.name)),
    { a: {}, b: {} },
  );
  await cluster.send(Host, "a", "Finish");
  await cluster.send(Host, "a", "Again");
  expect(runs).toEqual(["a", "b"]);
  await cluster.send(Host, "b", "Finish");
  expect(runs).toEqual(["a", "b", "a"]);
});

test.for(["deleted", "reset"])(
  "a holder that is %s while the controller is down frees it at the next start",
  async (how) => {
    const { cluster, working } = await startHosts(createUpgrader(1), { a: {}, b: {} });
    await cluster.crash(() =>
      how === "deleted" ? cluster.delete(Host, "a") : cluster.edit<any>(Host, "a", { status: { machine: null } }),
    );
    expect(await working()).toEqual(["b"]);
  },
);

test("a restored checkpoint that the pool does not list queues again", async () => {
  const runs: string[] = [];
  const { cluster, message } = await startHosts(
    createUpgrader(1, ({ resource }) => void runs.push(resource.metadata.name)),
    { a: {}, b: {} },
  );
  const { machine }: any = (await cluster.get(Host, "a"))!.status;
  await cluster.send(Host, "a", "Finish");
  const tasks = { ...machine.tasks, "Upgrading.Working/upgrade": { runId: "restored" } };
  await cluster.edit<any>(Host, "a", { status: { machine: { ...machine, tasks } } });
  expect([runs, await message("a")]).toEqual([["a", "b"], expect.stringContaining("Waiting for the permit")]);
  await cluster.send(Host, "b", "Finish");
  expect(runs).toEqual(["a", "b", "a"]);
});

test("lowering the limit takes no permit away, and grants none until there is room", async () => {
  let limit = 3;
  const { cluster, working } = await startHosts(() => createUpgrader(limit), FIVE);
  limit = 1;
  await cluster.restart();
  for (const name of ["e", "d"]) await cluster.send(Host, name, "Finish");
  expect(await working()).toEqual(["c"]);
  await cluster.send(Host, "c", "Finish");
  expect(await working()).toEqual(["b"]);
});

test("a deleted Lease is made anew with its holders", async () => {
  const { cluster, working } = await startHosts(createUpgrader(1), { a: {}, b: {} });
  await cluster.delete(Lease, "kubactor-permit-upgrades");
  expect([await working(), (await cluster.list(Lease)).length]).toEqual([["a"], 1]);
});

test.for([
  [{ cron: "nightly" }, '"nightly" is not a cron schedule'],
  [{ duration: "long" }, '"long" is not a duration'],
  [{ timeZone: "Mars/Olympus" }, '"Mars/Olympus" is not a time zone'],
] as const)("a bad window stalls that object alone, until it is corrected (%#)", async ([bad, text]) => {
  const { cluster, working, message } = await startHosts(createUpgrader(2), {
    a: { window: { ...NIGHT.window, ...bad } },
    b: {},
  });
  expect([await working(), await message("a")]).toEqual([["b"], expect.stringContaining(text)]);
  await cluster.edit(Host, "a", { spec: { window: null } });
  expect(await working()).toEqual(["a", "b"]);
});

test("the Lease of a key is deleted with its last holder, and made again for the next", async () => {
  const { cluster, working, add } = await startHosts(createUpgrader(1), { a: { zone: "x" }, b: {} });
  for (const name of ["a", "b"]) await cluster.send(Host, name, "Finish");
  expect((await cluster.list(Lease)).map(({ metadata }) => metadata.name)).toEqual(["kubactor-permit-upgrades"]);
  for (const name of ["c", "d"]) await add(name, { zone: "x" });
  expect([await working(), (await cluster.list(Lease)).length]).toEqual([["c"], 2]);
});

test("a waiter whose deletion another finalizer holds up is passed over", async () => {
  const { cluster, working } = await startHosts(createUpgrader(1), { a: {}, b: {}, c: {} });
  await cluster.edit(Host, "b", { metadata: { finalizers: ["example.com/other"] } });
  await cluster.delete(Host, "b");
  await cluster.send(Host, "a", "Finish");
  expect(await working()).toEqual(["c"]);
});

test("a stored window that cannot be read keeps nobody else from being told why it waits", async () => {
  const { cluster, add, message, pause } = await startHosts(createUpgrader(1), { a: {}, b: NIGHT });
  await pause("b", "true");
  const tasks = { "Upgrading/turn": { permit: { window: { cron: "nightly" } } } };
  await cluster.edit<any>(Host, "b", { status: { machine: { tasks, writeId: "edited" } } });
  await add("c");
  await cluster.send(Host, "a", "Halt");
  expect(await message("c")).toContain("Host default/a is stalled");
});

test.for([
  ["skips", "2040-03-24T12:00Z", ["2040-03-25T01:00", "2040-03-26T00:30"]],
  ["repeats", "2040-10-27T12:00Z", ["2040-10-28T00:30", "2040-10-29T01:30"]],
] as const)(
  "a window at a time that daylight saving %s opens once, for its whole duration",
  async ([, from, opens]) => {
    const { cluster, add, working, message } = await startHosts(createUpgrader(Infinity), {});
    const spec = { window: { cron: "30 2 * * *", duration: "40m", timeZone: "Europe/Berlin" } };
    const advanceTo = (time: number) => cluster.advance(time - cluster.now());
    const opening = Date.parse(`${opens[0]}Z`);
    await advanceTo(Date.parse(from));
    await add("early", spec);
    await advanceTo(opening - 1);
    expect(await working()).toEqual([]);
    // Each restart makes the process work out the window anew, from a time inside the change.
    for (const minutes of [0, 39, 40, 65, 75, 95]) {
      await advanceTo(opening + minutes * 60_000);
      await cluster.restart();
      await add(`at-${minutes}`, spec);
    }
    expect(await working()).toEqual(["at-0", "at-39", "early"]);
    expect(await message("at-75")).toContain(`opens at ${opens[1]}`);
  },
);
