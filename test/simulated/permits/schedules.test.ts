import { CronText, defineController, Duration, TimeZone } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { setup } from "xstate";
import { Host } from "./support.ts";

const DAY = 86_400_000;
const at = (cron: string, timeZone?: string) => ({ window: { cron, timeZone, duration: "1h" } });

/** `runs` has the times at which the job ran, without the year. */
async function startJob(spec: object, { from = "", tags = [] as string[] } = {}) {
  const runs: string[] = [];
  const machine = setup({
    types: Host.types(),
    actors: {
      nightly: Host.schedule(({ spec }) => spec.window),
      job: Host.task(() => void runs.push(new Date(cluster.now()).toISOString().slice(5, 16))),
    },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Idle",
    on: { "resource.deleting": ".Gone" },
    states: {
      Idle: { tags: "ready", invoke: { src: "nightly", onDone: "Running" } },
      Running: { tags, invoke: { src: "job", onDone: "Idle" } },
      Gone: { type: "final" },
    },
  });
  const cluster = await simulate(defineController({ resource: Host, machine }));
  onTestFinished(() => cluster.stop());
  await cluster.advance(Date.parse(from || "2040-01-01T12:00Z") - cluster.now());
  await cluster.create(Host, { metadata: { name: "a" }, spec });
  return { cluster, runs };
}

test.for([[], ["idempotent"]])("a month of nights runs once each night, with a restart each day (%#)", async (tags) => {
  const { cluster, runs } = await startJob(at("0 3 * * *"), { tags });
  for (let day = 0; day < 30; day++) {
    await cluster.advance(DAY);
    await cluster.restart();
  }
  expect(runs).toEqual(Array.from({ length: 30 }, (_, day) => `01-${String(day + 2).padStart(2, "0")}T03:00`));
});

test("occurrences that were missed while the controller was down fire once", async () => {
  const { cluster, runs } = await startJob(at("0 3 * * *"));
  await cluster.crash(() => cluster.advance(5 * DAY));
  expect(runs).toEqual(["01-06T12:00"]);
});

test("an edit of the cron counts from the edit, and with no schedule nothing runs", async () => {
  const { cluster, runs } = await startJob({});
  await cluster.advance(2 * DAY);
  await cluster.edit(Host, "a", { spec: at("0 3 * * *") });
  await cluster.crash(async () => {
    await cluster.edit(Host, "a", { spec: at("0 5 * * *") });
    await cluster.advance(DAY);
  });
  await cluster.advance(DAY);
  await cluster.edit(Host, "a", { spec: { window: null } });
  await cluster.advance(2 * DAY);
  expect(runs).toEqual(["01-05T05:00"]);
});

test.for([
  ["skips", "Europe/Berlin", "30 2 * * *", "2040-03-24T12:00Z", ["03-25T01:00", "03-26T00:30"]],
  ["repeats", "Europe/Berlin", "30 2 * * *", "2040-10-27T12:00Z", ["10-28T00:30", "10-29T01:30"]],
  ["skips", "America/New_York", "30 2 * * *", "2040-03-10T12:00Z", ["03-11T07:00", "03-12T06:30"]],
  ["repeats", "America/New_York", "30 1 * * *", "2040-11-03T12:00Z", ["11-04T05:30", "11-05T06:30"]],
] as const)("a time that daylight saving %s in %s fires once", async ([, zone, cron, from, expected]) => {
  const { cluster, runs } = await startJob(at(cron, zone), { from });
  await cluster.advance(2 * DAY);
  expect(runs).toEqual(expected);
});

test.for([
  ["0,30 2 * * *", "Europe/Berlin", "2040-03-24T23:10Z", ["01:00"]],
  ["0,30 2 * * *", "Europe/Berlin", "2040-10-27T23:10Z", ["00:00", "00:30"]],
  ["0 1-3 * * *", "Europe/Berlin", "2040-03-24T23:10Z", ["00:00", "01:00"]],
  ["0 1-3 * * *", "Europe/Berlin", "2040-10-27T23:10Z", ["00:00", "02:00"]],
  ["15 2,3 * * *", "Europe/Berlin", "2040-03-24T23:10Z", ["01:00", "01:15"]],
  ["45 1 * * *", "Australia/Lord_Howe", "2040-03-31T13:10Z", ["14:45"]],
  ["30 * * * *", "Europe/Berlin", "2040-03-24T23:10Z", ["23:30", "00:30", "01:30", "02:30"]],
  ["30 * * * *", "Europe/Berlin", "2040-10-27T23:10Z", ["23:30", "00:30", "01:30", "02:30"]],
] as const)("%s in %s, in the four hours from %s in which the clocks change", async ([cron, zone, from, expected]) => {
  const { cluster, runs } = await startJob(at(cron, zone), { from });
  await cluster.advance(DAY / 6);
  expect(runs.map((time) => time.slice(-5))).toEqual(expected);
});

test("a bad cron stalls the object and names the value, and does not prevent its deletion", async () => {
  const { cluster } = await startJob(at("0 3 * * *"));
  await cluster.edit(Host, "a", { spec: at("0 25 * * *") });
  expect((await cluster.get(Host, "a"))?.status?.conditions).toContainEqual(
    expect.objectContaining({
      type: "Stalled",
      message: expect.stringContaining('"0 25 * * *" is not a cron schedule'),
    }),
  );
  await cluster.delete(Host, "a");
  expect(await cluster.get(Host, "a")).toBeUndefined();
});

test.for([
  [
    CronText,
    ["0 3 * * *", "5/15 * ? JAN-MAR mon,fri", "@daily", "@midnight"],
    ["", "* * * *", "0 0 0 * * *", "0 0 L * *", "0 0 30 2 *"],
  ],
  [TimeZone, ["UTC", "Europe/Berlin"], ["", "Berlin"]],
  [Duration, ["90m", "1h30m", "2d"], ["", "0", "-1h", "5"]],
] as const)("the schemas accept what a schedule or a window can use, and no more (%#)", ([schema, good, bad]) => {
  expect([...good, ...bad].filter((text) => schema.safeParse(text).success)).toEqual(good);
});
