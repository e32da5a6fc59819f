import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { accessibilityFaults, createRigWorld, inspect, openPage, textOf, textsOf, whyOf } from "../support/browser.ts";
import { runCli } from "../support/cli.ts";

test("the page and describe claim only what a Lease or an answer shows of the controller", async () => {
  const world = await createRigWorld();
  const first = await world.run();
  await world.rig("idle");
  await world.rig("flaky", { build: "fails" }, "Building");
  await world.untilCondition(world.Rig, "flaky", "Reconciling", { reason: "TaskFailed" });
  await first.stop();
  const { url } = await inspect(world);
  const page = await openPage(url + world.objectHash("flaky"));
  const fleet = await openPage(url + world.fleetHash);
  const tasks = page.getByRole("region", { name: "Tasks" });
  const describe = async (name: string) =>
    (await runCli(["describe", `rig.${world.group}/${name}`], { KUBECONFIG: world.kubeconfigFor() })).stdout;
  const now = () => new Date().toISOString().replace("Z", "000Z");

  const unproven = "The task Building/build failed: The crane is busy. A running controller retries it.";
  await whyOf(page).toBe(unproven);
  await textOf(tasks).toContain("Failed");
  for (const shown of [page, fleet]) await textOf(shown.locator(".liveness-note")).toContain("no Lease to judge by");
  const withoutLease = await describe("flaky");
  expect(withoutLease).toContain(unproven);
  expect(withoutLease).toMatch(/^Controller: .*there is no Lease to judge by/m);
  expect(await accessibilityFaults(page)).toEqual([]);

  await world.create(Lease, "leader", {
    metadata: { labels: { "kubactor.dev/lease": "" }, annotations: { "kubactor.dev/controllers": world.id } },
    spec: { holderIdentity: "pod-1", leaseDurationSeconds: 3600, renewTime: now() },
  });
  await whyOf(page).toContain("failed and is being retried");
  await textOf(tasks).toContain("Being retried");
  await textsOf(page.locator(".liveness-note")).toEqual([]);
  expect(await describe("flaky")).toMatch(/is being retried.*^Controller: +The controller is running/ms);

  // The leader shuts down, and releases its Lease.
  await world.patch(Lease, "leader", { spec: { holderIdentity: null, renewTime: now() } });
  await textsOf(fleet.locator(".row.unanswered")).toHaveLength(2);
  await whyOf(page).toContain("The controller's Lease expired");
  expect(await page.locator("main").textContent()).not.toMatch(/being retried/i);
  expect(await describe("idle")).toMatch(/^Why: +The controller's Lease expired.*delete the Lease \S+\/leader\.$/m);

  // A controller with no leader election answers another object.
  await world.run();
  await world.rig("new");
  await textOf(fleet.locator(".liveness-note")).toContain("leader was left by an earlier run");
  await textsOf(fleet.locator(".row.unanswered")).toEqual([]);
  expect(await describe("idle")).toMatch(
    /^Why: +Waiting for the command Start.*^Controller: .*left by an earlier run/ms,
  );
});
