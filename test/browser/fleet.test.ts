import { Namespace } from "kubactor";
import { expect, test } from "vitest";
import { inParallel } from "../../bench/harness.ts";
import {
  accessibilityFaults,
  button,
  createRigWorld,
  inspect,
  labelOf,
  openPage,
  startVisualizer,
  stateOf,
  textOf,
  textsOf,
} from "../support/browser.ts";

const rows = (page: any) => textsOf(page.locator(".row-name"));

test("each state has a live count, trouble stands out in words, and a click lists a state's objects, oldest first", async () => {
  const world = await createRigWorld();
  await world.run();
  for (const name of ["zulu", "alpha", "mike"]) await world.rig(name);
  await world.rig("flaky", { build: "fails" }, "Building");
  await world.rig("wreck", { build: "breaks" }, "Building");
  const page = await openPage((await inspect(world)).url);

  await page.locator(`.kind[title="${world.id}"]`).click();
  await labelOf(page, "Idle").toBe("Idle, 3 objects");
  await labelOf(page, "Building").toBe("Building, 2 objects, 2 in trouble");
  expect(await page.locator('[data-badge="Building"] .glyph-warning').count()).toBe(1);
  await textsOf(page.locator(".chip")).toEqual(["All 5", "Stalled 1", "Failing 1", "Waiting 3"]);
  await textOf(page.locator(`.kind[title="${world.id}"]`)).toBe("Rig2 in trouble, of5");
  await textsOf(page.locator(".row:is(.failing, .stalled) .row-why")).toEqual([
    "The crane is busy.",
    "The crane fell over.",
  ]);
  expect(await page.locator(".row.stalled").getAttribute("title")).toMatch(
    /^The task Building\/build failed: The crane fell over\. It is not retried until/,
  );
  const labels = await page.locator(".chart .line text").allTextContents();
  expect(labels).toEqual(
    expect.arrayContaining(["Start", "always [hasManual]", "after 10m", "after period", "resource.deleting"]),
  );

  await world.command(world.Rig, "mike", "Start");
  for (const path of ["Running", "Running.Motor", "Running.Motor.Turning", "Running.Upkeep.Resting"]) {
    await labelOf(page, path).toBe(`${path}, 1 object`);
  }
  await stateOf(page, "Idle").click();
  await rows(page).toEqual(["zulu", "alpha"]);
  await textsOf(page.locator(".chip")).toEqual(["All 2", "Waiting 2"]);
  await page.getByText("About this state").click();
  await textOf(page.locator(".state-details")).toMatch(
    /Built, and switched off\..*Start → Running.*of the whole machine/,
  );
  expect(await accessibilityFaults(page)).toEqual([]);

  await page.reload();
  await rows(page).toEqual(["zulu", "alpha"]);
  await world.delete(world.Rig, "zulu");
  await rows(page).toEqual(["alpha"]);
  await stateOf(page, "Cooling").click();
  await page.getByText("Nothing is in Cooling").waitFor();
  await page.getByRole("link", { name: "Show all 4" }).click();
  await page.getByRole("link", { name: "Stalled 1" }).click();
  await rows(page).toEqual(["wreck"]);
});

test("a simulation's way to its first kind does not undo a link that is followed as the kinds arrive", async () => {
  const page = await openPage((await startVisualizer(["inspect", "--simulate", "test/fixtures/rig.ts"])).url);
  await page.waitForURL(/#\/rig/);

  // The page hears of a new hash only some time later. Here it never does, until it is told to.
  await page.addInitScript(`new MutationObserver((_, observer) => {
    if (!document.querySelector(".kind")) return;
    observer.disconnect();
    history.pushState(null, "", "#/stamps");
  }).observe(document, { childList: true, subtree: true })`);
  await page.goto(page.url().split("#")[0]!);
  await page.locator(".kind").first().waitFor();
  await page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))");
  await page.evaluate(`dispatchEvent(new HashChangeEvent("hashchange"))`);
  await textOf(page.locator(".kind[aria-current]")).toBe("Secret");
});

test("filters narrow the counts and the list, live in the URL, and the browser gets one page of objects", async () => {
  const world = await createRigWorld();
  const other = await world.addNamespace();
  const status = (index: number) => ({
    machine: {
      format: 1,
      version: 1,
      state: "Idle",
      history: [{ at: new Date(1e12 + index * 1000).toISOString(), event: "start", to: "Idle" }],
    },
    observedGeneration: 1,
  });
  await inParallel(120, async (index) => {
    await world.create(world.Rig, `rig-${index}`, {
      metadata: { labels: { tier: index % 3 === 0 ? "gold" : "tin", n: `${index}` } },
    });
    await world.patchStatus(world.Rig, `rig-${index}`, status(index));
  });
  await world.create(world.Rig, "elsewhere", {}, other);
  const { url } = await startVisualizer(["inspect"], { KUBECONFIG: world.kubeconfigFor() });
  const page = await openPage(url + world.fleetHash);
  const pager = page.locator(".pager span");

  await textOf(pager).toBe("1–50 of 121");
  const sent: string = await page.evaluate(
    `new Promise((resolve) => new EventSource("api/stream?kind=${world.id}").addEventListener("view", ({ data }) => resolve(data)))`,
  );
  expect([JSON.parse(sent).rows.length, sent.includes("rig-50")]).toEqual([50, false]);
  await page.locator(".row").last().scrollIntoViewIfNeeded();
  const scrolled = () => page.locator(".panel .scroll").evaluate((list: any) => list.scrollTop);
  expect(await scrolled()).toBeGreaterThan(1000);
  await page.getByRole("link", { name: "Next" }).click();
  await textOf(pager).toBe("51–100 of 121");
  expect(await scrolled()).toBe(0);
  await textOf(page.locator(".row-name").first()).toBe("rig-50");

  await page.getByLabel("Labels").pressSequentially("tier in (gold)");
  await labelOf(page, "Idle").toBe("Idle, 40 objects");
  await page.getByLabel("Name", { exact: true }).fill("rig-11");
  await rows(page).toEqual(["rig-111", "rig-114", "rig-117"]);
  await page.reload();
  await rows(page).toEqual(["rig-111", "rig-114", "rig-117"]);
  expect(await page.getByLabel("Labels").inputValue()).toBe("tier in (gold)");

  await page.getByLabel("Name", { exact: true }).fill("");
  await page.getByLabel("Labels").fill("n>7, n<11");
  await rows(page).toEqual(["rig-8", "rig-9", "rig-10"]);
  await page.getByLabel("Labels").fill("n<7,tier=gold");
  await rows(page).toEqual(["rig-0", "rig-3", "rig-6"]);
  await page.getByLabel("Labels").fill("tier gold");
  await textOf(page.locator(".empty")).toContain('"tier gold" is not a label selector');
  await page.goto(`${url}${world.fleetHash}?page=99`);
  await textOf(pager).toBe("101–121 of 121");
  await page.getByLabel("Select this page").check();
  await button(page, "Select all 121").click();
  await page.getByText("121 selected").waitFor();
  await button(page, "Clear").click();

  const filter = page.getByLabel("Namespace", { exact: true });
  await world.create(Namespace, `${other}-too`);
  await world.create(world.Rig, "further", {}, `${other}-too`);
  await filter.fill(other.slice(3));
  await rows(page).toSatisfy((names: string[]) => names.toSorted().join() === "elsewhere,further");
  await filter.fill(other);
  await rows(page).toEqual(["elsewhere"]);
  await page.locator(".row").click();
  await page.getByRole("link", { name: /^In trouble/ }).click();
  await page.getByRole("heading", { name: "In trouble" }).waitFor();
  await expect.poll(() => filter.inputValue()).toBe(other);
  await page.locator(`.kind[title="${world.id}"]`).click();
  await rows(page).toEqual(["elsewhere"]);
  await filter.fill("nowhere");
  await page.getByText("Nothing matches").waitFor();
});

test("all of it works by keyboard, and the theme follows the system until one is chosen", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  await world.rig("two");
  const page = await openPage((await inspect(world)).url + world.fleetHash, { colorScheme: "dark" });
  await labelOf(page, "Idle").toBe("Idle, 2 objects");
  const tabTo = async (selector: string) => {
    for (let presses = 0; !(await page.evaluate(`document.activeElement.matches('${selector}')`)); presses++) {
      expect(presses).toBeLessThan(100);
      await page.keyboard.press("Tab");
    }
  };

  await tabTo('[data-state="Idle"] a');
  const width = async () => (await stateOf(page, "Idle").boundingBox())!.width;
  const before = await width();
  await page.keyboard.press("+");
  await expect.poll(width).toBeGreaterThan(before * 1.2);
  await page.keyboard.press("Enter");
  await textOf(page.locator(".panel h2")).toBe("Idle");
  await page.keyboard.press("/");
  await page.keyboard.type("tw");
  await rows(page).toEqual(["two"]);
  await tabTo(".row");
  await page.keyboard.press("Enter");
  await textOf(page.locator("h1")).toBe("two");
  await tabTo('.command[aria-disabled="false"]');
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await tabTo("[type=submit]");
  await page.keyboard.press("Enter");
  await world.untilPhase(world.Rig, "two", "Running");

  const isDark = async () =>
    Number(/\d+/.exec(await page.evaluate("getComputedStyle(document.body).backgroundColor"))) < 100;
  expect(await isDark()).toBe(true);
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await button(page, "light").click();
  await page.reload();
  await page.locator("h1").waitFor();
  expect(await isDark()).toBe(false);
});
