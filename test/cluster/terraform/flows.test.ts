import { mkdirSync, writeFileSync } from "node:fs";
import { Secret } from "kubactor";
import { describe, expect, test } from "vitest";
import { applied, createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../../support/terraform/claims.ts";
import { startGitServer } from "../../support/terraform/git-server.ts";
import { conditionOf, gate } from "../../support/world.ts";

describe.for(["local", "job"] as const)("with the %s runner", (runner) => {
  test("approve-first: a claim is approved, planned, applied, destroyed and deleted", async () => {
    const world = await createClaimWorld({ runner });
    const commit = world.git.push({ "main.tf": world.thing("a") + world.thing("b", { after: "a" }) });
    world.spawn();
    await world.claim();
    await world.reaches("Awaiting");
    expect(await world.act("Plan")).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("approve the claim first"),
    });
    expect(await world.act("approve")).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("Approve, Reject, Plan, Apply"),
    });
    expect(world.git.state.requests).toEqual([]);

    const planned = await world.drive({ Approve: "Approved", Plan: "Planned" });
    expect(planned).toMatchObject({
      prephase: "Approved",
      version: expect.stringMatching(/^OpenTofu v1\./),
      plan: { commit, resource: { added: 2 } },
    });
    expect(planned.plans).toEqual([
      {
        commit,
        lastexectiontime: expect.stringMatching(/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$/),
        log: expect.stringContaining("terraform_data.a will be created"),
      },
    ]);

    expect((await world.cli("send", "tfc/claim", "Apply")).code).toBe(0);
    const status = await world.reaches("Applied");
    expect(status).toMatchObject({
      prephase: "Planned",
      url: world.git.url,
      commit,
      apply: expect.stringContaining("Apply complete!"),
    });
    expect([status.resource, status.state, status.plan, conditionOf({ status }, "Ready").status]).toEqual([
      { added: 2 },
      undefined,
      undefined,
      "True",
    ]);
    expect(await world.owned()).toEqual(["a", "b"]);
    expect(await world.act("Approve")).toMatchObject({ reason: expect.stringContaining("approved already") });
    expect((await world.secret("state")).metadata.ownerReferences).toBeUndefined();

    await world.edit({ destroy: true });
    expect(await world.reaches("Destroyed")).toMatchObject({
      resource: { deleted: 2 },
      destroy: expect.stringContaining("Destroy complete!"),
    });
    expect((await world.get(TFApplyClaim, "claim")).spec.destroy).toBe(false);
    expect(world.journal()).toEqual(["make a", "make b", "unmake b", "unmake a"]);
    await expect
      .poll(async () => (await world.events()).map(({ reason }) => reason))
      .toEqual(expect.arrayContaining(["CommandRefused", "Approved", "Planned", "Applied", "Destroyed"]));

    await world.delete(TFApplyClaim, "claim");
    await world.untilGone(TFApplyClaim, "claim");
    expect(await world.admin.list({ kind: Secret, namespace: world.stateStore().namespace })).toEqual([]);
    await expect.poll(world.localFolders).toEqual([]);
  });

  test("plan-first: a claim is planned at once, Approve applies that plan, and it can be updated", async () => {
    const world = await createClaimWorld({ runner });
    const { status } = await applied(world, world.thing("a"));
    expect(status.prephase).toBe("Planned");

    const commit = world.git.push({ "more.tf": world.thing("b") });
    const again = await world.drive({ Plan: "Planned", Approve: "Applied" });
    expect(again).toMatchObject({ commit, resource: { added: 1 }, plans: [{ commit }, { commit: status.commit }] });
    expect(world.journal()).toEqual(["make a", "make b"]);
    expect(world.node?.jobs.map(({ metadata }) => metadata.name.replace(/-\w{13}$/, "-RUN")) ?? []).toEqual(
      world.node ? ["plan-RUN", "apply-RUN", "plan-RUN", "apply-RUN"] : [],
    );
  });
});

describe("what was reviewed is what runs", () => {
  test("Apply with no plan makes one and waits, and then runs it despite a later push and a restart", async () => {
    const world = await createClaimWorld();
    const commit = world.git.push({ "main.tf": world.thing("reviewed") });
    const first = world.spawn();
    await world.claim();
    await world.reaches("Awaiting");
    const { plan } = await world.drive({ Approve: "Approved", Apply: "Planned" });
    expect(world.journal()).toEqual([]);

    world.git.push({ "main.tf": world.thing("sneaked") });
    await first.kill("SIGKILL");
    world.spawn();
    expect((await world.cli("send", "tfc/claim", "Apply", "--data", '{"plan":"another"}')).stderr).toContain(
      "the saved plan is another one",
    );
    expect((await world.cli("send", "tfc/claim", "Apply", "--data", JSON.stringify({ plan: plan.hash }))).code).toBe(0);
    expect(await world.reaches("Applied")).toMatchObject({ commit });
    expect(world.journal()).toEqual(["make reviewed"]);
  });

  test("a change of the spec voids approval and plan, also in the middle of planning", async () => {
    const world = await createClaimWorld();
    world.git.push({ "main.tf": `variable "v" { default = "" }\n${world.thing("a")}` });
    world.spawn();
    await world.claim();
    await world.reaches("Awaiting");
    await world.drive({ Approve: "Approved", Plan: "Planned" });
    await world.edit({ driftCheckSeconds: 60 });
    await world.untilStatus({ observedGeneration: 2, phase: "Planned" });
    await world.edit({ variable: "v=1" });
    expect((await world.reaches("Awaiting")).plan).toBeUndefined();
    expect(await world.act("Apply")).toMatchObject({ outcome: "refused" });

    await world.drive({ Approve: "Approved" });
    const asked = world.git.state.requests.length;
    world.git.state.hold = gate().passed;
    await world.drive({ Plan: "Planning" });
    await expect.poll(() => world.git.state.requests.length).toBeGreaterThan(asked);
    expect(await world.act("Apply")).toMatchObject({
      reason: expect.stringContaining("wait until its step has ended"),
    });
    await world.edit({ variable: "v=2" });
    await world.reaches("Awaiting");
    // The plan that was left behind still hangs, and is stopped to make way.
    world.git.state.hold = undefined;
    await world.drive({ Approve: "Approved" });
    expect(world.journal()).toEqual([]);
  });

  test("a module that has changed since the plan is run by neither apply nor destroy", async () => {
    const world = await createClaimWorld();
    mkdirSync(`${world.folder}/module`);
    const module = await startGitServer(`${world.folder}/module`);
    const reviewed = module.push({ "main.tf": world.thing("reviewed") });
    await applied(world, `module "m" { source = "git::${module.url}" }`);
    await world.drive({ Plan: "Planned" });

    module.push({ "main.tf": world.thing("reviewed").replaceAll("make reviewed", "make sneaked") });
    const refused = { phase: "Error", message: expect.stringContaining("A module has changed") };
    expect(await world.drive({ Approve: "Error" })).toMatchObject(refused);
    await world.edit({ destroy: true });
    await world.untilStatus({ ...refused, observedGeneration: 3 });
    module.git("reset", "--hard", reviewed);
    await world.edit({ destroy: true });
    await world.reaches("Destroyed");
    expect(world.journal()).toEqual(["make reviewed", "unmake reviewed"]);
  });

  test("Reject stops a plan that is running", async () => {
    const world = await createClaimWorld();
    world.git.state.hold = gate().passed;
    world.spawn(...PLAN_FIRST, "--max-runs", "1");
    for (const name of ["claim", "second", "third"]) await world.claim({}, name);
    await expect.poll(() => world.git.state.requests).toHaveLength(1);
    for (const name of ["claim", "second", "third"]) await world.reaches("Planning", name);
    expect(world.localRuns()).toHaveLength(1);
    for (const name of ["claim", "second", "third"]) await world.drive({ Reject: "Rejected" }, name);
    await expect.poll(world.localFolders).toEqual([]);
  });

  test("a swapped plan is not applied, and a lost one is made anew", async () => {
    const world = await createClaimWorld();
    world.git.push({ "main.tf": world.thing("a") });
    world.spawn(...PLAN_FIRST);
    await world.claim();
    await world.reaches("Planned");
    const { metadata } = await world.secret("plan");
    await world.admin.request(Secret, metadata, {
      method: "PATCH",
      patch: "merge",
      body: { stringData: { plan: "another" } },
    });
    const status = await world.drive({ Approve: "Error" });
    expect(status).toMatchObject({
      reason: "Failed to Apply Terraform",
      message: expect.stringContaining("not the one that was reviewed"),
    });
    expect(conditionOf({ status }, "Protected")).toBeUndefined();

    await world.drive({ Plan: "Planned" });
    await world.delete(Secret, metadata.name, metadata.namespace);
    await world.act("Approve");
    await world.untilStatus({ phase: "Planned", plans: [{}, {}, {}] });
    expect(world.journal()).toEqual([]);
  });
});

test("Reject keeps the administrator's reason and clears the action, and Approve leads out again", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") });
  world.spawn();
  await world.claim();
  await world.reaches("Awaiting");
  await world.act("Reject", "claim", { reason: "too expensive" });
  await world.untilStatus({ phase: "Rejected", prephase: "Awaiting", reason: "too expensive" });
  expect((await world.drive({ Approve: "Approved" })).reason).toBeUndefined();
});

test("drift is checked on a durable timer, at the applied commit, and shows in a condition", async () => {
  const world = await createClaimWorld();
  const outside = `${world.folder}/outside`;
  writeFileSync(outside, "as applied");
  const { operator } = await applied(world, `resource "terraform_data" "a" { input = file("${outside}") }`, {
    driftCheckSeconds: 3600,
  });
  world.git.push({ "more.tf": world.thing("unreviewed") });
  const makeDue = () =>
    world.patchStatus(TFApplyClaim, "claim", {
      machine: { timers: { "Applied.Resting/driftCheck": { at: "2001-01-01T00:00:00Z" } } },
    });
  await operator.kill("SIGKILL");
  await makeDue();
  world.spawn(...PLAN_FIRST);
  await world.untilCondition(TFApplyClaim, "claim", "Drifted", { status: "False" });

  writeFileSync(outside, "changed by hand");
  await makeDue();
  await world.untilCondition(TFApplyClaim, "claim", "Drifted", {
    status: "True",
    message: expect.stringContaining("0 to add, 1 to change"),
  });
  expect((await world.reaches("Applied")).plans).toHaveLength(1);

  await world.edit({ driftCheckSeconds: 7200 });
  const { machine } = await world.untilStatus({ observedGeneration: 2, phase: "Applied" });
  expect(Date.parse(machine.timers["Applied.Resting/driftCheck"].at) - Date.parse(machine.history.at(-1).at)).toBe(
    7_200_000,
  );
});

test("one slow claim blocks no other, and a step that outlasts its timeout is stopped with its state saved", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") + world.thing("slow", { after: "a" }) });
  world.block("make", "slow");
  world.spawn(...PLAN_FIRST, "--step-timeout-seconds", "25");
  await world.claim();
  await world.reaches("Planned");
  await world.act("Approve");
  await world.untilJournal("make slow");
  await world.claim({}, "other");
  await world.reaches("Planned", "other");
  await world.reaches("Applying");

  await world.untilStatus({
    phase: "Error",
    reason: "Failed to Apply Terraform",
    message: "The step did not finish within 25 s.",
  });
  expect(await world.owned()).toContain("a");
});
