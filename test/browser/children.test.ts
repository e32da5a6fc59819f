import { expect, onTestFinished, test } from "vitest";
import { CRD } from "../../src/resource/crd/crd.ts";
import orchard, { Orchard } from "../fixtures/orchard.ts";
import {
  accessibilityFaults,
  activeOf,
  button,
  confirm,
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
import { createWorld } from "../support/world.ts";

test("a simulation finishes the tasks and fires the timers of child machines", async () => {
  const { url } = await startVisualizer(["inspect", "--simulate", "test/fixtures/orchard.ts"]);
  const page = await openPage(url);

  await activeOf(page).toEqual(["Harvesting", "harvest>Picking", "tree>Growing"]);
  await textOf(page.locator('[data-badge="tree>Growing"]')).toBe("2");
  await button(page, "Finish").click();
  await button(page, "Until crop>Cooling/60000, in 1m").click();
  await whyOf(page).toContain("the child machine crop in Asking, which waits for an event (Approve)");
  await confirm(page, "Approve");
  await button(page, "Bring up Deployment example").click();
  await activeOf(page).toEqual(["Open", "tree>Growing"]);
});

test("the page and describe show an object's child machines, its mailbox, and who sent a command", async () => {
  const world = await createWorld();
  await world.install(orchard);
  // The chart is removed from the CRD, or every later visualizer would watch this kind too.
  onTestFinished(async () => {
    const body = { metadata: { annotations: null } };
    await world.admin.request(CRD, { name: "orchards.example.com" }, { method: "PATCH", patch: "merge", body });
  });
  await world.create(Orchard, "east", { spec: {} });
  const child = (src: string, state: string) => ({ src, state, version: 1 });
  const children = { crop: child("harvest", "Asking"), apple: child("tree", "Grown"), pear: child("tree", "Grown") };
  const entry = {
    at: new Date().toISOString(),
    event: "Approve",
    from: "A.One, B.Same",
    to: "A.Two, B.Same",
    by: "Barn farm/red",
  };
  const from = { controller: "barn", kind: "Barn", namespace: "farm", name: "blue", uid: "1", runId: "1" };
  const status = {
    machine: { format: 2, version: 1, state: "Harvesting", children, history: [entry] },
    mailbox: [{ id: "1", type: "Approve", from }],
  };
  const place = { name: "east", namespace: world.namespace };
  await world.admin.request(Orchard, place, {
    method: "PATCH",
    patch: "merge",
    subresource: "status",
    body: { status },
  });

  const { stdout } = await runCli(["describe", "orchard/east", "-n", world.namespace], {
    KUBECONFIG: world.kubeconfigFor(),
  });
  expect(stdout).toMatch(/Machines: +apple, pear \(tree\): Grown\n +crop \(harvest\): Asking\n/);
  expect(stdout).toMatch(/Mailbox: +Approve from Barn farm\/blue\n/);
  expect(stdout).toContain(" A.One → A.Two  (Approve from Barn farm/red)\n");

  const { url } = await inspect(world);
  const page = await openPage(`${url}#/orchard.example.com`);
  await labelOf(page, "harvest>Asking").toMatch(/^harvest>Asking, 1 object/);
  await page.goto(`${url}#/orchard.example.com/${world.namespace}/east`);
  await tab(page, "Overview");
  const items = (name: string) => textsOf(page.getByRole("region", { name }).getByRole("listitem"));
  await items("Child machines").toEqual(["apple, peartreeIn Grown", "cropharvestIn Asking"]);
  await items("Mailbox").toEqual([expect.stringMatching(/^Approvefrom Barn farm\/blue ?waiting$/)]);
  await items("Timeline").toEqual([
    expect.stringMatching(/^Earlier steps are not on recordApprove from Barn farm\/redA\.Two\d/),
  ]);
  expect(await accessibilityFaults(page)).toEqual([]);
});
