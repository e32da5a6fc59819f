import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { startControlPlane } from "../../src/testing/control-plane/control-plane.ts";
import { rigController, rigIn } from "../fixtures/rig.ts";
import {
  button,
  createRigWorld,
  inspect,
  labelOf,
  openPage,
  startVisualizer,
  tab,
  textOf,
  textsOf,
  whyOf,
} from "../support/browser.ts";
import { runCli } from "../support/cli.ts";
import { createUser } from "../support/user.ts";
import { createWorld } from "../support/world.ts";

const READ = ["get", "list", "watch"];

test("an empty cluster says what to do, fills by itself, and the page outlasts a restart of the API server", async () => {
  const plane = await startControlPlane();
  onTestFinished(() => plane.stop());
  const world = await createWorld(plane);
  const Rig = rigIn("example.com");
  const { url, cli } = await startVisualizer(["inspect"], { KUBECONFIG: plane.kubeconfig });
  const page = await openPage(url);

  await textOf(page.locator("main")).toMatch(/No charts in this cluster.*kubactor crds/);
  await world.install(rigController(Rig));
  await page.getByText("No objects yet").waitFor();
  await page.locator(".kind").click();
  await page.getByText("No Rig yet").waitFor();
  await world.create(Rig, "before");
  await textsOf(page.locator(".row-name")).toEqual(["before"]);

  const restarted = plane.restartApiServer();
  await textOf(page.getByRole("alert")).toMatch(/Reconnecting to the cluster.*what was last seen/);
  expect(await page.locator(".row-name").allTextContents()).toEqual(["before"]);
  await restarted;
  await world.create(Rig, "after");
  await world.delete(Rig, "before");
  await textsOf(page.locator(".row-name")).toEqual(["after"]);
  await page.getByRole("alert").waitFor({ state: "detached" });

  await cli.kill("SIGTERM");
  await textOf(page.getByRole("alert")).toContain("Reconnecting to kubactor.");
  await startVisualizer(["inspect", "--port", new URL(url).port], { KUBECONFIG: plane.kubeconfig });
  await textOf(page.getByRole("alert")).toContain("Open the URL that it printed.");
}, 180_000);

test("it has its user's rights and no more, names each that is missing, and carries on when it is granted", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const { token, grant } = await createUser(world);
  const page = await openPage((await inspect(world, [], token)).url + world.fleetHash);
  const main = page.locator("main");

  await textOf(main).toMatch(
    /Forbidden.*cannot list resource "customresourcedefinitions".*kubactor inspect <controller>/,
  );
  await grant("apiextensions.k8s.io", "customresourcedefinitions", READ, true);
  await textOf(page.locator(".panel")).toMatch(/Forbidden.*cannot list resource "rigs"/);
  expect(await page.locator(".chip").count()).toBe(0);
  await textOf(page.locator(".kind[aria-current]")).toBe("Rigforbidden");
  const first = await openPage(page.url().split("#")[0]!);
  await first.getByText("No kind can be read").waitFor();
  await textOf(first.getByRole("alert")).toMatch(/cannot be read\. Any trouble there is not shown: .*Rig/);
  await grant(world.group, "rigs", READ);
  await textOf(first.locator(".empty")).toMatch(/^Nothing is in troubleOf 1 object,/);
  await page.locator(".row").click();
  await whyOf(page).toContain("the command Start");
  expect(await button(page, "Pause reconciling").getAttribute("title")).toBe("You lack the verb patch on rigs.");
  await tab(page, "Tree");
  await textOf(page.locator(".tree")).toMatch(/Rig one.*ConfigMap: .*"configmaps".*Secret: .*"secrets"/);
  await tab(page, "Events");
  await textOf(page.locator(".panel")).toMatch(/Forbidden.*cannot list resource "events"/);
  await tab(page, "Dependents");
  await textOf(page.locator(".panel")).toMatch(/"configmaps".*"secrets"/);
  expect(await button(page, "Start").getAttribute("title")).toBe("You lack the verb patch on rigs/status.");
  await page.goto(`${page.url()}&command=Start`);
  await button(page, "Send Start").click();
  await textOf(page.getByRole("dialog")).toContain('cannot patch resource "rigs/status"');
});

test("it offers only the commands that its user may send, and shows who sent the last one", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const { token, grant } = await createUser(world);
  await grant("apiextensions.k8s.io", "customresourcedefinitions", READ, true);
  await grant(world.group, "rigs", READ);
  await grant(world.group, "rigs/status", ["patch"]);
  const page = await openPage((await inspect(world, [], token)).url + world.fleetHash);
  await page.locator(".row").click();
  const reloadUntilDisabled = (value: string) =>
    expect.poll(() => page.reload().then(() => button(page, "Start").getAttribute("aria-disabled"))).toBe(value);

  // With no policy, the right to patch status is enough.
  await button(page, "Start").click();
  const file = join(world.folder, "crds.yaml");
  writeFileSync(file, (await runCli(["crds", "test/fixtures/rig.ts", "--group", world.group])).stdout);
  await world.kubectl("apply", "--server-side", "--force-conflicts", "-f", file);
  await reloadUntilDisabled("true");
  expect(await button(page, "Start").getAttribute("title")).toBe("You lack the verb Start on rigs/commands.");
  await button(page, "Send Start").click();
  await textOf(page.getByRole("dialog")).toContain("The caller lacks the verb Start on rigs/commands");

  await grant(world.group, "rigs/commands", ["Start"]);
  await reloadUntilDisabled("false");
  await button(page, "Send Start").click();
  await textOf(page.locator(".panel")).toContain(`Sent by system:serviceaccount:${world.namespace}:user`);
});

test("naming a controller covers a CRD with no chart, a user who cannot read CRDs, and a kind with no CRD", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  await world.annotate("{}");
  await world.create(Secret, "stamped", {
    metadata: { labels: { stamp: "yes" } },
    stringData: { key: "not-to-be-seen" },
  });
  await world.create(Secret, "filtered-out", { metadata: { labels: { stamp: "yes" }, annotations: { skip: "" } } });
  const { token, grant } = await createUser(world);
  await grant(world.group, "rigs", READ);
  const module = ["test/fixtures/rig.ts", "--group", world.group];
  const [admin, limited] = await Promise.all([inspect(world, module), inspect(world, module, token)]);

  await labelOf(await openPage(limited.url + world.fleetHash), "Idle").toBe("Idle, 1 object");
  const page = await openPage(admin.url + world.fleetHash);
  await labelOf(page, "Idle").toBe("Idle, 1 object");
  await page.getByRole("link", { name: /^Secret/ }).click();
  await textsOf(page.locator(".row-name")).toEqual(["stamped"]);
  await page.locator(".row").click();
  await whyOf(page).toContain("keeps its checkpoints in memory");
  await tab(page, "Spec");
  await page.getByText("Its spec is empty").waitFor();
});
