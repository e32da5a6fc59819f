import { Lease, Secret } from "kubactor";
import { describe, expect, test } from "vitest";
import {
  applied,
  type ClaimWorld,
  createClaimWorld,
  PLAN_FIRST,
  TFApplyClaim,
} from "../../support/terraform/claims.ts";
import { conditionOf, gate } from "../../support/world.ts";

const lockOf = async (world: ClaimWorld) =>
  (await world.get(Lease, `lock-${world.stateStore().names.state}`, world.stateStore().namespace)).spec.holderIdentity;

/** Holds Git's answers while `start` sets a step going, and `meanwhile` runs once that step has asked. */
async function whileFetching(world: ClaimWorld, start: () => Promise<unknown>, meanwhile: () => Promise<unknown>) {
  const held = gate();
  const asked = world.git.state.requests.length;
  world.git.state.hold = held.passed;
  await start();
  await expect.poll(() => world.git.state.requests.length, { timeout: 80_000 }).toBeGreaterThan(asked);
  await meanwhile();
  held.open();
}

describe.for(["local", "job"] as const)("with the %s runner", (runner) => {
  test("kill -9 of the operator in each working state: it finds the run again, and nothing runs twice", {
    timeout: 240_000,
  }, async () => {
    const world = await createClaimWorld({ runner });
    world.git.push({ "main.tf": world.thing("a") });
    let operator = world.spawn();
    const crashIn = async (state: unknown) => {
      await operator.kill("SIGKILL");
      expect((await world.get(TFApplyClaim, "claim")).status.machine.state).toEqual(state);
      operator = world.spawn();
      await operator.untilSays("Watching");
    };
    await world.claim({ driftCheckSeconds: 3600 });
    await world.reaches("Awaiting");

    await whileFetching(
      world,
      () => world.act("Approve"),
      () => crashIn({ Open: "Initializing" }),
    );
    await world.reaches("Approved");
    await whileFetching(
      world,
      () => world.act("Plan"),
      () => crashIn({ Open: "Planning" }),
    );
    await world.reaches("Planned");

    const finishApply = world.block("make", "a");
    await world.act("Apply");
    await world.untilJournal("make a");
    await crashIn({ Applying: "Running" });
    finishApply();
    await world.untilStatus({ phase: "Applied", resource: { added: 1 } });

    const due = { machine: { timers: { "Applied.Resting/driftCheck": { at: "2001-01-01T00:00:00Z" } } } };
    await whileFetching(
      world,
      () => world.patchStatus(TFApplyClaim, "claim", due),
      () => crashIn({ Applied: "CheckingDrift" }),
    );
    await world.untilCondition(TFApplyClaim, "claim", "Drifted", { status: "False" });

    // This one ends while no operator is there at all.
    const finishDestroy = world.block("unmake", "a");
    await world.edit({ destroy: true });
    await world.untilJournal("unmake a");
    await operator.kill("SIGKILL");
    finishDestroy();
    await expect.poll(async () => (await world.secret("run")).data.result).toBeDefined();
    await crashIn({ Destroying: "Running" });
    await world.reaches("Destroyed");

    expect(world.journal()).toEqual(["make a", "unmake a"]);
    expect(world.git.state.requests.filter((url) => url.includes("info/refs"))).toHaveLength(5);
  });

  test("kill -9 of the steps too: a plan is repeated, an apply or destroy is not, and its lock is cleared", {
    timeout: 240_000,
  }, async () => {
    const world = await createClaimWorld({ runner, flags: PLAN_FIRST });
    world.git.push({ "main.tf": world.thing("a") });
    let operator = world.spawn();
    const crashAll = async () => {
      await operator.kill("SIGKILL");
      world.killSteps();
      operator = world.spawn();
    };
    await whileFetching(world, () => world.claim(), crashAll);
    await world.reaches("Planned");

    const unblock = world.block("make", "a");
    await world.act("Approve");
    await world.untilJournal("make a");
    expect(await lockOf(world)).toBeDefined();
    await whileFetching(world, crashAll, async () => {
      await world.reaches("Recovering");
      await crashAll();
    });
    const status = await world.reaches("Error");
    expect(status).toMatchObject({
      reason: "Failed to Apply Terraform",
      message: expect.stringMatching(/was interrupted.*Plan again/),
    });
    expect([world.journal(), await lockOf(world), status.plan, conditionOf({ status }, "Protected").status]).toEqual([
      ["make a"],
      undefined,
      undefined,
      "True",
    ]);

    unblock();
    await world.drive({ Approve: "Planned", Apply: "Applied" });
    const release = world.block("unmake", "a");
    await world.edit({ destroy: true });
    await world.untilJournal("unmake a");
    await crashAll();
    await world.untilStatus({
      phase: "Error",
      reason: "Failed to Destroy Terraform",
      message: expect.stringContaining("Set spec.destroy again"),
    });
    release();
    await world.edit({ destroy: true });
    await world.reaches("Destroyed");
    expect(await world.owned()).toEqual([]);
  });
});

test.for(["local", "job"] as const)(
  "with the %s runner, kill -9 in each short state around a run loses nothing",
  { timeout: 240_000 },
  async (runner) => {
    const world = await createClaimWorld({ runner, flags: PLAN_FIRST });
    world.git.push({ "main.tf": world.thing("a") });
    await world.create(Secret, "variables");
    // Through the proxy, an operator is killed when a request that shows its state has reached the server.
    const killedAt = async (telltale: string, cause: () => Promise<unknown> = async () => {}) => {
      const operator = world.spawn("--kubeconfig", world.kubeconfigFor());
      world.proxy.intercept(
        ({ url, body }) => (url + body).includes(telltale),
        (request) => request.delayAnswer(() => operator.kill("SIGKILL")),
        1,
      );
      await operator.untilSays("Watching");
      await cause();
      expect((await operator.ended).code).toBeNull();
    };
    const carriesOnTo = async (wait: () => Promise<unknown>) => {
      const operator = world.spawn();
      await wait();
      await operator.kill("SIGKILL");
    };
    // Adopting, Checking and RefusingDestroy are never stored, so their own requests tell.
    await killedAt(`/namespaces/${world.stateStore().namespace}`, () =>
      world.claim({ variableSecrets: ["variables"] }),
    );
    await killedAt("/secrets/variables");
    await killedAt('"state":{"Open":"Planning"}');
    await carriesOnTo(() => world.reaches("Planned"));
    await killedAt('{"spec":{"destroy":false}}', () => world.edit({ destroy: true }));
    await carriesOnTo(() => world.untilStatus({ phase: "Planned", observedGeneration: 3 }));
    await killedAt('"state":{"Applying":"Verifying"}', () => world.act("Approve"));
    await killedAt('"state":{"Applying":"Running"}');
    await carriesOnTo(() => world.reaches("Applied"));
    await killedAt('"state":{"Destroying":"ResettingFlag"}', () => world.edit({ destroy: true }));
    await carriesOnTo(() => world.reaches("Destroyed"));
    await killedAt('"state":"Forgetting"', () => world.delete(TFApplyClaim, "claim"));
    await carriesOnTo(() => world.untilGone(TFApplyClaim, "claim"));
    expect(world.journal()).toEqual(["make a", "unmake a"]);
  },
);

test("someone else's lock is left alone", async () => {
  const world = await createClaimWorld();
  await applied(world, world.thing("a"));
  const { metadata } = await world.get(Lease, `lock-${world.stateStore().names.state}`, world.stateStore().namespace);
  const info = JSON.stringify({ ID: "theirs", Who: "ada@laptop", Created: new Date().toISOString() });
  const body = {
    metadata: { annotations: { "app.terraform.io/lock-info": info } },
    spec: { holderIdentity: "theirs" },
  };
  await world.admin.request(Lease, metadata, { method: "PATCH", patch: "merge", body });
  // The second destroy follows a failed one, and so looks for a stale lock.
  for (const generation of [3, 5]) {
    await world.edit({ destroy: true });
    await world.untilStatus({
      phase: "Error",
      observedGeneration: generation,
      message: expect.stringContaining("ada@laptop"),
    });
  }
  expect([await lockOf(world), world.journal()]).toEqual(["theirs", ["make a"]]);
});

test("with its checkpoint dropped in the middle of an apply, a claim stays protected and waits for that apply", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") });
  const finish = world.block("make", "a");
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  await world.act("Approve");
  await world.untilJournal("make a");
  await world.cli("reset", "tfc/claim");
  expect(conditionOf({ status: await world.reaches("Planning") }, "Protected")).toBeDefined();
  finish();
  await world.untilStatus({ phase: "Planned", plan: { resource: { added: 0 } } });
  expect(world.journal()).toEqual(["make a"]);
});
