import { expect, test } from "vitest";
import { createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../../support/terraform/claims.ts";

test("an apply that outlives the operator keeps its permit, and the next claim waits for it and for its window", async () => {
  const world = await createClaimWorld({ flags: [...PLAN_FIRST, "--max-applies", "1"] });
  const spawn = () => world.spawn("--leader-election-namespace", world.namespace);
  const waitsFor = (words: string) =>
    world.untilCondition(TFApplyClaim, "second", "Ready", {
      reason: "Queued",
      message: expect.stringContaining(words),
    });
  world.git.push({ "main.tf": world.thing("a") });
  const operator = spawn();
  await world.claim();
  // It opens for one minute in four years.
  await world.claim({ applyWindow: { cron: "0 3 29 2 *", duration: "1m" } }, "second");
  for (const name of ["claim", "second"]) await world.reaches("Planned", name);

  const finish = world.block("make", "a");
  await world.drive({ Apply: "Queued" }, "second");
  await waitsFor("02-29T03:00:00Z");
  await world.act("Apply");
  await world.untilJournal("make a");
  await operator.kill("SIGKILL");
  await world.edit({ applyWindow: { cron: "* * * * *", duration: "1h" } }, "second");
  spawn();
  await waitsFor(`held by TFApplyClaim ${world.namespace}/claim`);
  expect(world.journal()).toEqual(["make a"]);

  finish();
  for (const name of ["claim", "second"]) await world.reaches("Applied", name);
  expect(world.journal()).toEqual(["make a", "make a"]);
});
