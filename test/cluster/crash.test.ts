import { describe, expect, test } from "vitest";
import { createJournalWorld, Entry } from "../support/journal.ts";
import { isStatusWrite, type Seen } from "../support/proxy.ts";
import { gate } from "../support/world.ts";

const storesResult = (seen: Seen) => isStatusWrite(seen) && seen.body.includes('"phase":"Finishing"');

describe("Guarantee 2, checkpoint, then act, under kill -9", () => {
  test("during a task: it runs again with the same runId, and knows that it resumed", async () => {
    const world = await createJournalWorld("finish");
    const first = world.spawn();
    await world.create(Entry, "a");
    await expect.poll(world.journal).toHaveLength(1);
    await first.kill("SIGKILL");

    world.allow("work");
    world.spawn();
    await world.untilPhase(Entry, "a", "Done");
    const { runId } = world.journal()[0];
    expect(world.journal()).toMatchObject([
      { task: "work", runId, resumed: false },
      { task: "work", runId, resumed: true },
      { task: "finish", runId: expect.not.stringMatching(runId), resumed: false },
    ]);
  });

  test('during a task with resume: "fail": it is not repeated, and onError gets Interrupted', async () => {
    const world = await createJournalWorld();
    const first = world.spawn();
    await world.create(Entry, "a", { spec: { fragile: true } });
    await expect.poll(world.journal).toHaveLength(1);
    await first.kill("SIGKILL");

    world.spawn();
    await world.untilCondition(Entry, "a", "Stalled", {
      reason: "Failed",
      message: expect.stringContaining("was interrupted"),
    });
    expect(world.journal()).toHaveLength(1);
  });

  test.for([
    ["between a task and its write: the task runs again", false, ["work", "work", "finish"]],
    ["between a task's write and its answer: the task never runs again", true, ["work", "finish"]],
  ] as const)("%s", async ([, stored, tasks]) => {
    const world = await createJournalWorld("work", "finish");
    const first = world.spawn();
    const killed = gate();
    world.proxy.intercept(
      storesResult,
      (request) => {
        const kill = () => first.kill("SIGKILL").then(() => killed.open());
        return stored ? request.delayAnswer(kill) : kill();
      },
      1,
    );
    await world.create(Entry, "a");
    await killed.passed;
    expect((await world.get(Entry, "a")).status.phase).toBe(stored ? "Finishing" : "Working");

    world.spawn();
    await world.untilPhase(Entry, "a", "Done");
    expect(world.journal().map(({ task }) => task)).toEqual(tasks);
    expect(new Set(world.journal().map(({ runId }) => runId)).size).toBe(2);
  });
});

describe("Guarantee 3, time is durable, under kill -9", () => {
  test("during a timer: the deadline stays as it was, and the timer fires once, not before it", async () => {
    const world = await createJournalWorld("work", "finish");
    const first = world.spawn();
    for (const [name, wait] of Object.entries({ distant: 3_600_000, near: 4000 })) {
      await world.create(Entry, name, { spec: { wait } });
    }
    const distant = await world.untilPhase(Entry, "distant", "Waiting");
    const { at } = (await world.untilPhase(Entry, "near", "Waiting")).status.machine.timers["Waiting/wait"];
    await first.kill("SIGKILL");

    world.proxy.requests.length = 0;
    world.spawn();
    await world.untilPhase(Entry, "near", "Done");
    const finishes = world.journal().filter(({ task }) => task === "finish");
    expect(finishes).toHaveLength(1);
    expect(finishes[0].at).toBeGreaterThanOrEqual(Date.parse(at));
    expect(world.proxy.writes().map(({ body }) => JSON.parse(body).status.phase)).toEqual(["Finishing", "Done"]);
    expect(await world.get(Entry, "distant")).toEqual(distant);
  });
});

test("SIGTERM lets the running task finish and stores its result before the process exits", async () => {
  const world = await createJournalWorld();
  const process = world.spawn("--loud");
  await world.create(Entry, "a");
  await expect.poll(world.journal).toHaveLength(1);
  const ended = process.kill("SIGTERM");
  await process.untilSays("Shutting down");
  world.allow("work");
  expect(await ended).toMatchObject({ code: 0, stderr: expect.stringContaining("The journal is closed") });
  expect((await world.get(Entry, "a")).status.phase).toBe("Waiting");
});
