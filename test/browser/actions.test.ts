import { expect, test } from "vitest";
import {
  accessibilityFaults,
  button,
  createRigWorld,
  inspect,
  openPage,
  textOf,
  textsOf,
  whyOf,
} from "../support/browser.ts";
import { isWrite } from "../support/proxy.ts";
import { createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../support/terraform/claims.ts";
import { createUser } from "../support/user.ts";
import { gate } from "../support/world.ts";

const READ = ["get", "list", "watch"];
const post = async (url: string, body: object) => {
  const answer = await fetch(url, { method: "POST", body: JSON.stringify(body) });
  return [answer.status, await answer.text()];
};

test("an object is paused and resumed from its page, which shows a deletion that the pause holds up", async () => {
  const world = await createRigWorld();
  await world.run();
  const { metadata } = await world.rig("one");
  const { url } = await inspect(world);
  const page = await openPage(url + world.objectHash("one"));
  const request = { kind: world.id, name: "one", namespace: world.namespace, uid: metadata.uid, paused: true };

  expect(await post(`${url}api/pause`, { ...request, uid: "of-an-earlier-one" })).toEqual([
    422,
    `Rig ${world.namespace}/one has been deleted.`,
  ]);
  expect(await post(`${url}api/pause`, { ...request, namespace: "default" })).toEqual([
    422,
    `Only the namespace ${world.namespace} is served here.`,
  ]);
  expect((await world.get(world.Rig, "one")).metadata.annotations).toBeUndefined();

  await button(page, "Pause reconciling").click();
  await world.untilCondition(world.Rig, "one", "Paused");
  await world.delete(world.Rig, "one");
  await textsOf(page.locator(".head-line .tag")).toEqual(["Paused", expect.stringMatching(/^Being deleted, for \d/)]);
  await whyOf(page).toMatch(/^The resource is being deleted, but no clean-up runs while it is paused\./);
  expect(await accessibilityFaults(page)).toEqual([]);
  await button(page, "Resume reconciling").click();
  await world.untilGone(world.Rig, "one");
});

test("with --read-only nothing can be paused or selected, and a user's rights count for each selected object", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  const { metadata } = await world.rig("one");
  await controller.stop();
  const { token, grant } = await createUser(world);
  await grant("apiextensions.k8s.io", "customresourcedefinitions", READ, true);
  await grant(world.group, "rigs", READ);
  const before = world.proxy.requests.length;
  const [{ url }, limited] = await Promise.all([inspect(world, ["--read-only"]), inspect(world, [], token)]);

  const page = await openPage(url + world.fleetHash);
  await page.locator(".row").waitFor();
  expect(await page.getByRole("checkbox").count()).toBe(0);
  await page.locator(".row").click();
  expect(await button(page, "Pause reconciling").getAttribute("title")).toBe("This visualizer is read-only.");
  await button(page, "Pause reconciling").click({ force: true });
  const request = { kind: world.id, name: "one", namespace: world.namespace, uid: metadata.uid, paused: true };
  expect(await post(`${url}api/pause`, request)).toEqual([403, "This visualizer is read-only."]);
  expect(world.proxy.requests.slice(before).filter(isWrite)).toEqual([]);

  const other = await openPage(limited.url + world.fleetHash);
  await other.getByLabel("Select this page").check();
  for (const [action, lack] of Object.entries({ Start: "rigs/status", "Pause reconciling": "rigs" })) {
    await button(other, action).click();
    await textOf(other.locator(".bulk-object")).toContain(`Not sentYou lack the verb patch on ${lack}.`);
    expect(await other.locator("[type=submit]").getAttribute("aria-disabled")).toBe("true");
    await button(other, "Cancel").click();
  }
});

test("a command goes to all selected objects, each pinned to its generation, and each outcome is shown", async () => {
  const world = await createRigWorld();
  await world.run();
  for (const name of ["a", "b", "edited", "gone", "idle", "unselected"]) {
    await world.rig(name);
    if (name !== "idle") await world.command(world.Rig, name, "Start");
  }
  const page = await openPage((await inspect(world)).url + world.fleetHash);
  const dialog = page.getByRole("dialog");
  const target = (name: string) => textOf(dialog.locator(".bulk-object", { hasText: `${world.namespace}/${name}` }));
  const tuningOf = async (name: string) => (await world.get(world.Rig, name)).status.tuning;

  await textsOf(page.locator(".row-name")).toHaveLength(6);
  await page.getByLabel("Select this page").check();
  await page.getByLabel(/Select .*\/unselected/).uncheck();
  await world.delete(world.Rig, "gone");
  await textsOf(page.locator(".row-name")).toHaveLength(5);
  expect(await accessibilityFaults(page)).toEqual([]);
  await button(page, "Tune").click();
  await target("edited").toContain("generation 1");
  await target("idle").toContain("Not sentNot accepted in this state.");
  await target("gone").toContain("Not sentIt has been deleted.");

  await world.patch(world.Rig, "edited", { spec: { note: "changed" } });
  await dialog.getByLabel("level").fill("3");
  await button(page, "Send Tune to 3 objects").click();
  await textOf(dialog.getByRole("status")).toBe("2 done, 1 refused, 2 not sent");
  await target("a").toContain("DoneIt went on in Running");
  await target("edited").toMatch(/Refused.*generation/);
  expect(await accessibilityFaults(page)).toEqual([]);
  expect(await Promise.all(["a", "b", "edited", "unselected"].map(tuningOf))).toEqual([
    '{"level":3}',
    '{"level":3}',
    undefined,
    undefined,
  ]);

  await button(page, "Close").click();
  await page.getByText("3 selected").waitFor();
  await button(page, "Pause reconciling").click();
  await button(page, "Pause 2 objects").click();
  await textOf(dialog.getByRole("status")).toBe("2 done, 1 not sent");
  await textsOf(page.locator(".row.paused .row-name")).toHaveLength(2);
});

test("a failure that comes after its dialog was closed is shown until it is dismissed, whatever is open", async () => {
  const world = await createRigWorld();
  await world.run();
  const names = ["a", "b", "c", "d", "e"];
  for (const name of names) await world.rig(name);
  await world.command(world.Rig, "a", "Start");
  const page = await openPage((await inspect(world)).url + world.objectHash("a"));
  const notice = page.locator(".notices .toast");
  let [held, released] = [0, gate()];
  await page.route("**/api/command", async (route) => {
    held++;
    await released.passed;
    await route.continue();
  });

  await button(page, "Tune").click();
  await page.getByLabel("level").fill("9");
  await button(page, "Send Tune").click();
  await button(page, "Close").click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await button(page, "Stop").click();
  await button(page, "Send Stop").waitFor();
  released.open();
  await textOf(notice).toMatch(/^Tune was not carried out for a\..*that is too loud/);
  await button(page, "Cancel").click();
  await page.locator(".kind[aria-current]").click();
  await button(page, "Dismiss").click();
  await notice.waitFor({ state: "detached" });

  await world.rig("f");
  [held, released] = [0, gate()];
  await textsOf(page.locator(".row-name")).toHaveLength(6);
  await page.getByLabel("Select this page").check();
  await button(page, "Start").click();
  await button(page, "Send Start to 5 objects").click();
  await expect.poll(() => held).toBe(4);
  await page.keyboard.press("Escape");
  await page.locator("dialog").waitFor({ state: "detached" });
  await world.delete(world.Rig, "b");
  await world.untilGone(world.Rig, "b");
  released.open();
  await textOf(notice).toMatch(/^Start: 3 done, 1 failed, 1 not sent\. \S+\/b: There is no Rig/);
  expect((await world.get(world.Rig, "f")).status.phase).toBe("Idle");
});

test("Apply for selected Terraform claims shows the plan, and is pinned to it", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("read") });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  const { plan } = await world.reaches("Planned");
  const page = await openPage(`${(await inspect(world)).url}#/tfapplyclaim.claim.tmax.io`);
  const dialog = page.getByRole("dialog");

  await page.getByLabel("Select this page").check();
  await button(page, "Apply").click();
  await textOf(dialog.locator(".review")).toContain('"terraform_data" "read"');
  await textOf(dialog.locator(".bulk-facts")).toContain(plan.hash);
  world.git.push({ "main.tf": world.thing("unread") });
  await world.drive({ Plan: "Planned" });
  await button(page, "Send Apply to 1 object").click();
  await textOf(dialog.getByRole("status")).toBe("1 refused");
  expect([(await world.get(TFApplyClaim, "claim")).status.phase, world.journal()]).toEqual(["Planned", []]);
}, 180_000);
