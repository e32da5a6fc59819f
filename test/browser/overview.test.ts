import { defineComposite } from "kubactor/operands";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import blog from "../../machines/game/blog/index.ts";
import { getCompiled } from "../../src/core/controller.ts";
import { buildOutline } from "../../src/core/outline/outline.ts";
import { indexOutline, type OutlineNode } from "../../src/core/outline/tree.ts";
import { findMainPath } from "../../visualizations/chart/overview/main-path.ts";
import { Shop } from "../fixtures/operands/shop.ts";
import {
  accessibilityFaults,
  activeOf,
  button,
  inspect,
  labelOf,
  openPage,
  stateOf,
  textOf,
  textsOf,
} from "../support/browser.ts";
import { builtInControllers } from "../support/built-in.ts";
import { createChartWorld } from "../support/chart-world.ts";

const LAPTOP = { viewport: { width: 1366, height: 768 } };
const builtIn = [...(await builtInControllers()), getCompiled(blog)].map(buildOutline);
const outlineOf = (kind: string) => builtIn.find((outline) => outline.kind === kind)!;

/** The state value in which `state` is active, with the initial states inside it. */
function valueIn(state: OutlineNode): unknown {
  const inside = ({ type, children, initial }: OutlineNode): unknown => {
    if (type === "parallel") return Object.fromEntries(children.map((region) => [region.name, inside(region) ?? {}]));
    const first = children.find(({ path }) => path === initial);
    return first && (first.children.length > 0 ? { [first.name]: inside(first) } : first.name);
  };
  let value = inside(state);
  for (let outer = state; outer.parent; outer = outer.parent) value = value ? { [outer.name]: value } : outer.name;
  return value;
}

/** Measures the text of the canvas as it is on the screen, and lists the states that are not wholly in sight. */
const measure = (page: Page): Promise<{ smallest: number; cut: string[] }> =>
  page.evaluate(`(() => {
    const texts = [...document.querySelectorAll(".canvas :is(text, li, button, .hint)")].filter((one) => one.getBoundingClientRect().width > 0);
    const sizes = texts.map((one) => parseFloat(getComputedStyle(one).fontSize) * (one.getScreenCTM?.().a ?? 1));
    const stage = document.querySelector(".stage").getBoundingClientRect();
    const cut = [...document.querySelectorAll(".mark")].filter((mark) => {
      const { left, top, right, bottom } = mark.getBoundingClientRect();
      return left < stage.left || top < stage.top || right > stage.right || bottom > stage.bottom;
    });
    return { smallest: Math.min(...sizes), cut: cut.map((mark) => mark.dataset.state) };
  })()`);

/** `SCREENSHOTS=folder` keeps a picture of each view in both themes. */
async function photograph(page: Page, name: string) {
  for (const colorScheme of process.env.SCREENSHOTS ? (["light", "dark"] as const) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png`, animations: "disabled" });
  }
}

test("at 1366×768 each built-in chart opens with no text under 11 pixels, whole for a fleet and on the state of one object", async () => {
  const world = await createChartWorld();
  const kinds = await Promise.all(
    builtIn.map(async (outline) => {
      const kind = await world.publish(outline);
      const goal = findMainPath(indexOutline(outline)).at(-1)!.state;
      return { ...kind, name: outline.kind, goal, objectHash: await kind.add("one", { state: valueIn(goal) }) };
    }),
  );
  const { url } = await inspect(world);
  const page = await openPage(url, LAPTOP);

  for (const { id, name, goal, fleetHash, objectHash } of kinds) {
    await page.goto(url + fleetHash);
    await page.locator(`.canvas:has(a[download="${id}.svg"]) .occupied`).first().waitFor();
    await expect.poll(async () => (await measure(page)).cut, { message: name }).toEqual([]);
    expect((await measure(page)).smallest, name).toBeGreaterThanOrEqual(11);
    await photograph(page, `${name}-fleet`);

    await page.goto(url + objectHash);
    await activeOf(page).toEqual([goal.path]);
    await expect.poll(async () => (await measure(page)).cut, { message: name }).not.toContain(goal.path);
    expect((await measure(page)).smallest, name).toBeGreaterThanOrEqual(11);
    await photograph(page, `${name}-object`);
  }
});

test("a phase opens in place, a selected state shows its ways out, and the full chart is one click away", async () => {
  const world = await createChartWorld();
  const claims = await world.publish(outlineOf("TFApplyClaim"));
  const queued = await claims.add("queued", { state: { Applying: "Queued" } });
  const planned = await claims.add("planned", { state: { Open: "Planned" } });
  const { url } = await inspect(world);
  const page = await openPage(url + claims.fleetHash, LAPTOP);
  const waysOut = () => textsOf(page.locator(".label.way-out text"));

  await labelOf(page, "Applying").toBe("Applying, 1 object");
  await textsOf(page.getByRole("list", { name: "Legend" }).getByRole("listitem")).toContain("A command");
  expect(await stateOf(page, "Applying.Queued").count()).toBe(0);
  await button(page, "Open Applying").press("Enter");
  await labelOf(page, "Applying.Queued").toBe("Applying.Queued, 1 object");
  expect((await measure(page)).smallest).toBeGreaterThanOrEqual(11);
  await photograph(page, "opened");

  // Applying refuses Reject, which only Queued takes.
  await stateOf(page, "Applying.Queued").click();
  await waysOut().toEqual(expect.arrayContaining(["Reject", "Plan", "resource.changed"]));
  await stateOf(page, "Applying.Running").click();
  await waysOut().not.toContain("Reject");
  await button(page, "Close Applying").click();
  await stateOf(page, "Open.Planned").click();
  await waysOut().toEqual(expect.arrayContaining(["Apply", "Plan", "Reject", "resource.changed"]));
  expect(await accessibilityFaults(page)).toEqual([]);
  await photograph(page, "selected");

  await button(page, "Full chart").click();
  await stateOf(page, "Open").waitFor();
  await labelOf(page, "Open").toBe("Open, 1 object");
  await waysOut().toContain("Reject");
  await photograph(page, "full");

  await page.goto(url + queued);
  await activeOf(page).toEqual(["Applying.Queued"]);
  await page.goto(url + planned);
  await activeOf(page).toEqual(["Open.Planned"]);
  await photograph(page, "planned");
  await stateOf(page, "Open.Awaiting").click();
  const details = page.getByRole("region", { name: "Selected state" });
  await textOf(details).toMatch(/Approve → Open.Initializing.*Reject → Open.Rejected \(of Open\)/);
  await textOf(details).not.toContain("Plan");
  expect(await accessibilityFaults(page)).toEqual([]);
  await photograph(page, "planned-selected");
  await page.keyboard.press("Escape");
  await details.waitFor({ state: "detached" });

  await page.goto(url + (await claims.add("new")));
  await page.getByText("In no state", { exact: true }).waitFor();
});

test("operands are drawn as their graph with each one's state, even 200 of them", async () => {
  const world = await createChartWorld();
  const operands = Array.from({ length: 200 }, (_, index) => ({
    name: `part${index}`,
    requires: index > 0 ? [`part${Math.floor((index - 1) / 3)}`] : [],
  }));
  const shops = await world.publish(
    buildOutline(getCompiled(defineComposite({ resource: Shop, operands, cleanUp: "finalizer" }))),
  );
  const blogs = await world.publish(outlineOf("Blog"));
  const Installing = {
    secret: "Ready",
    database: "Starting",
    migration: "Waiting",
    web: "Waiting",
    service: "Waiting",
  };
  const starting = await blogs.add("starting", { state: { Operating: { Installing } } });
  await blogs.add("stalled", { state: { Operating: { Installing: { ...Installing, database: "Stalled" } } } });
  const { url } = await inspect(world);
  const page = await openPage(url + starting, LAPTOP);

  await textsOf(page.locator(".operand .name")).toEqual(Object.keys(Installing));
  await textsOf(page.locator(".operand-state text")).toEqual(Object.values(Installing));
  expect(await page.locator(".arrow.dependency").count()).toBe(4);
  expect((await measure(page)).smallest).toBeGreaterThanOrEqual(11);
  expect(await accessibilityFaults(page)).toEqual([]);
  await photograph(page, "operands-object");
  await page.goto(url + blogs.fleetHash);
  await textsOf(page.locator(".operand-state text")).toEqual(["2 Ready", "1 Stalled", ...Array(3).fill("2 Waiting")]);
  expect(await accessibilityFaults(page)).toEqual([]);
  await photograph(page, "operands-fleet");

  await page.goto(url + shops.fleetHash);
  await expect.poll(() => page.locator(".arrow.dependency").count()).toBe(199);
  expect((await measure(page)).smallest).toBeGreaterThanOrEqual(11);
  await photograph(page, "operands-200");
  await button(page, "Full chart").click();
  await page.locator(".detailed .operand").first().waitFor();
  expect(await page.locator(".operand").count()).toBe(400);
});
