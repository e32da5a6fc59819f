import { ConfigMap } from "kubactor";
import { expect, test } from "vitest";
import {
  accessibilityFaults,
  activeOf,
  button,
  confirm,
  createRigWorld,
  inspect,
  openPage,
  textOf,
  textsOf,
} from "../support/browser.ts";
import { createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../support/terraform/claims.ts";
import { isWrite } from "../support/proxy.ts";
import { gate } from "../support/world.ts";

test("a command gets a form from its schema and a confirmation, and its outcome is shown", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  const dialog = page.getByRole("dialog");
  const stored = async () => (await world.get(world.Rig, "one")).status;

  await textsOf(page.locator('.command[aria-disabled="false"]')).toEqual(["Start"]);
  await button(page, "Start").click();
  await textOf(dialog).toContain("Switches it on.");
  await button(page, "Cancel").click();
  await dialog.waitFor({ state: "detached" });
  expect((await stored()).machine.lastCommand).toBeUndefined();
  await confirm(page, "Start");
  await textOf(page.locator(".toast")).toContain("one accepted Start");
  await textsOf(page.locator('.command[aria-disabled="false"]')).toEqual(["Stop", "Tune"]);

  await button(page, "Tune").click();
  await button(page, "Send Tune").click();
  expect(await dialog.locator("input:invalid").getAttribute("placeholder")).toBe("A whole number from 1 up to 9");
  await dialog.getByLabel("level").fill("10");
  await button(page, "Send Tune").click();
  await textOf(dialog.getByRole("alert")).toContain("level must be at most 9.");
  await dialog.getByLabel("level").fill("9");
  await dialog.getByLabel("extras").fill("[oops");
  await button(page, "Send Tune").click();
  await textOf(dialog.getByRole("alert")).toContain("extras is not JSON");
  await dialog.getByLabel("extras").fill('["fins"]');
  await button(page, "Send Tune").click();
  await textOf(dialog.getByRole("alert")).toContain("does not accept Tune: that is too loud.");
  expect(await accessibilityFaults(page)).toEqual([]);

  await dialog.getByLabel("level").fill("3");
  await dialog.getByLabel("mode").selectOption("sport");
  await dialog.getByLabel("loud").selectOption("false");
  await dialog.getByLabel("owner.name").fill("Ada");
  await button(page, "Send Tune").click();
  await dialog.waitFor({ state: "detached" });
  expect(JSON.parse((await stored()).tuning)).toEqual({
    level: 3,
    mode: "sport",
    loud: false,
    owner: { name: "Ada" },
    extras: ["fins"],
  });
});

test("a command is for the object as it was read, and one that nobody waits for any more is withdrawn", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  await world.rig("one");
  const { url, cli } = await inspect(world);
  const page = await openPage(`${url}${world.objectHash("one")}?command=Start`);
  const send = button(page, "Send Start");
  await textOf(page.getByRole("dialog")).toContain("at generation 1");

  await world.patch(world.Rig, "one", { spec: { note: "changed" } });
  await page.getByText("It has changed while you were reading.").waitFor();
  expect(await send.getAttribute("aria-disabled")).toBe("true");
  await world.until(world.Rig, "one", { status: { phase: "Idle", observedGeneration: 2 } });
  await controller.stop();
  await textsOf(page.locator(".step-event")).toHaveLength(4);
  await button(page, "Show it as it is now").click();
  await send.click();
  await world.until(world.Rig, "one", { status: { command: { type: "Start", ifGeneration: 2 } } });
  await page.getByText("Waiting for the controller to decide…").waitFor();

  expect((await cli.kill("SIGINT")).code).toBe(0);
  expect((await world.get(world.Rig, "one")).status.command).toBeUndefined();
});

test("--read-only offers no command and takes none", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  const { metadata } = await world.rig("one");
  await controller.stop();
  const before = world.proxy.requests.length;
  const { url } = await inspect(world, ["--read-only"]);
  const page = await openPage(`${url}${world.objectHash("one")}?command=Start`);

  await textsOf(page.locator('.command[aria-disabled="true"]')).toEqual(["Start", "Stop", "Tune"]);
  expect(await page.getByRole("dialog").count()).toBe(0);
  await page.getByText("Read-only").waitFor();
  const body = JSON.stringify({
    kind: world.id,
    name: "one",
    namespace: world.namespace,
    uid: metadata.uid,
    type: "Start",
  });
  const answer = await fetch(`${url}api/command`, { method: "POST", body });
  expect([answer.status, await answer.text()]).toEqual([403, "This visualizer is read-only."]);
  expect(world.proxy.requests.slice(before).filter(isWrite)).toEqual([]);
});

test("a Terraform claim goes from Awaiting to Applied by clicks, with its plan in view and pinned", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("first") });
  world.spawn();
  await world.claim();
  const page = await openPage(`${(await inspect(world)).url}#/tfapplyclaim.claim.tmax.io`);
  const dialog = page.getByRole("dialog");

  await page.getByRole("link", { name: "Open.Awaiting, 1 object" }).click();
  await page.locator(".row").click();
  await confirm(page, "Approve");
  await activeOf(page).toEqual(["Open.Approved"]);
  await confirm(page, "Plan");
  await activeOf(page).toEqual(["Open.Planned"]);
  await textOf(page.locator(".panel .review")).toContain("Plan: 1 to add");

  await button(page, "Apply").click();
  await textsOf(dialog.locator(".added")).toContain('  + resource "terraform_data" "first" {\n');
  expect(await accessibilityFaults(page)).toEqual([]);

  // Someone else plans other code meanwhile.
  world.git.push({ "main.tf": world.thing("second") });
  await world.drive({ Plan: "Planned" });
  await textOf(page.locator(".panel .review")).toContain("second");
  await dialog.getByText("It has changed while you were reading.").waitFor();
  expect(await dialog.locator(".review").textContent()).not.toContain("second");
  await button(page, "Show it as it is now").click();
  await textOf(dialog.locator(".review")).toContain("second");
  const { hash } = (await world.get(TFApplyClaim, "claim")).status.plan;

  await button(page, "Send Apply").click();
  await activeOf(page).toEqual(["Applied.Resting"]);
  expect(world.journal()).toEqual(["make second"]);
  const [sent] = world.proxy.writes().slice(-1);
  expect(JSON.parse(sent!.body)[1].value).toMatchObject({ type: "Apply", data: { plan: hash }, ifGeneration: 1 });
}, 180_000);

test("a long plan is shown whole below its list of changes, and one that cannot be read whole is not applied", async () => {
  const world = await createClaimWorld();
  world.git.push({
    "main.tf": 'resource "terraform_data" "many" {\n count = 150\n input = "<b>${count.index}</b>"\n}',
  });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  const { plan } = await world.reaches("Planned");
  const page = await openPage(`${(await inspect(world)).url}#/tfapplyclaim.claim.tmax.io/${world.namespace}/claim`);
  const dialog = page.getByRole("dialog");
  const send = button(page, "Send Apply");

  await button(page, "Apply").click();
  for (const review of [dialog.locator(".review"), page.locator(".panel .review")]) {
    await textOf(review).toMatch(/^# Changes: 150 to create\.\n/);
    expect(new Set((await review.textContent())!.match(/"<b>\d+<\/b>"/g)).size).toBe(150);
  }
  expect(await send.getAttribute("aria-disabled")).toBe("false");

  await button(page, "Cancel").click();
  await world.delete(ConfigMap, plan.review.configMap);
  await button(page, "Apply").click();
  await textOf(dialog.getByRole("alert")).toMatch(/The whole text of [\d,]+ bytes cannot be read.*is gone.*excerpt/);
  await textOf(dialog.locator(".review")).toMatch(/\d+ bytes are left out here/);
  expect(await send.getAttribute("aria-disabled")).toBe("true");
});

test("a dialog that showed no plan does not apply the one that someone else has made since", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("unseen") });
  world.spawn();
  await world.claim();
  await world.reaches("Awaiting");
  await world.drive({ Approve: "Approved" });
  const page = await openPage(`${(await inspect(world)).url}#/tfapplyclaim.claim.tmax.io/${world.namespace}/claim`);
  const [sent, planned] = [gate(), gate()];
  await page.route("**/api/command", async (route) => {
    sent.open();
    await planned.passed;
    await route.continue();
  });

  await button(page, "Apply").click();
  await button(page, "Send Apply").click();
  await sent.passed;
  await world.drive({ Plan: "Planned" });
  planned.open();
  await textOf(page.getByRole("dialog")).toContain(
    "It was sent when status.plan.hash had no value, and it has one now",
  );
  expect([(await world.get(TFApplyClaim, "claim")).status.phase, world.journal()]).toEqual(["Planned", []]);
});

test("a dialog does not carry over to an object that is made again under the same name", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const page = await openPage(`${(await inspect(world)).url}${world.objectHash("one")}?command=Start`);
  await textOf(page.getByRole("dialog")).toContain("Switches it on.");

  await world.delete(world.Rig, "one");
  await world.untilGone(world.Rig, "one");
  await world.rig("one", { note: "the second" });
  await textOf(page.locator(".toast")).toContain("was deleted, so the dialog for Start was closed");
  await activeOf(page).toEqual(["Idle"]);
  expect([await page.getByRole("dialog").count(), page.url().includes("command=")]).toEqual([0, false]);
  await confirm(page, "Start");
});
