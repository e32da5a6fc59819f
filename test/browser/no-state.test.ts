import { expect, test } from "vitest";
import { accessibilityFaults, createRigWorld, inspect, openPage, textsOf } from "../support/browser.ts";

test("objects with no state are counted on a marker that lists them, and the SVG is that of the view", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  await world.rig("old");
  await controller.stop();
  await world.create(world.Rig, "new", { spec: {} });
  const { url } = await inspect(world);
  const page = await openPage(url + world.fleetHash);

  await page.getByRole("link", { name: /^In no state: 1 object/ }).click();
  await textsOf(page.locator(".row")).toEqual([expect.stringMatching(/^new/)]);
  expect(await accessibilityFaults(page)).toEqual([]);

  const save = async () =>
    (await fetch(url + (await page.getByRole("link", { name: "Save as SVG" }).getAttribute("href")))).text();
  expect(await save()).toContain("The main path");
  await page.getByRole("button", { name: "Full chart" }).click();
  expect(await save()).not.toContain("The main path");
});
