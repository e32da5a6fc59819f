import { createRequire } from "node:module";
import { readFileSync } from "node:fs";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { launchChromium } from "../../bench/chromium.ts";
import { CRD } from "../../src/resource/crd/crd.ts";
import { rigController, rigIn } from "../fixtures/rig.ts";
import { startCli } from "./cli.ts";
import { createWorld, unique, type World } from "./world.ts";

/** Each worker starts one browser, which ends with it. */
let browser: Promise<Browser> | undefined;

/** Opens a page that fails its test if it throws, breaks its content policy, or sends a request to another origin. */
export async function openPage(url: string, options: BrowserContextOptions = {}) {
  const viewport = { width: 1440, height: 900 };
  const context = await (await (browser ??= launchChromium())).newContext({
    viewport,
    reducedMotion: "reduce",
    ...options,
  });
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script opened "${dialog.message()}"`));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.log(await page.evaluate("document.documentElement.innerText"));
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export async function startVisualizer(args: string[], env: NodeJS.ProcessEnv = {}) {
  const cli = startCli(args, env);
  await cli.untilSays("Ctrl-C");
  return { cli, url: /visualizer is at (\S+)/.exec(cli.output.stdout)?.[1] as string };
}

/** Runs `kubactor inspect` on the world's namespace, through its proxy. */
export const inspect = (world: World, flags: string[] = [], token?: string) =>
  startVisualizer(["inspect", ...flags, "-n", world.namespace], { KUBECONFIG: world.kubeconfigFor(token) });

/** Creates a world with the sample kind Rig installed in a group of its own. */
export async function createRigWorld() {
  const world = await createWorld();
  const group = `${unique("g")}.example.com`;
  const Rig = rigIn(group);
  const controller = rigController(Rig);
  const crd = { name: `rigs.${group}` };
  await world.install(controller);
  // The chart is removed from the CRD, or every later visualizer would watch this kind too.
  onTestFinished(async () => {
    const body = { metadata: { annotations: null } };
    await world.admin.request(CRD, crd, { method: "PATCH", patch: "merge", body });
  });
  const id = `rig.${group}`;
  return {
    ...world,
    Rig,
    group,
    id,
    run: (options?: Parameters<World["launch"]>[1]) => world.start(controller, options),
    fleetHash: `#/${id}`,
    objectHash: (name: string) => `#/${id}/${world.namespace}/${name}`,
    async rig(name: string, spec: object = {}, phase = "Idle", metadata: object = {}) {
      await world.create(Rig, name, { spec, metadata });
      return world.untilPhase(Rig, name, phase);
    },
    chart: async () =>
      JSON.parse((await world.admin.request<any>(CRD, crd)).metadata.annotations["kubactor.dev/chart"]),
    annotate(chart: string) {
      const body = { metadata: { annotations: { "kubactor.dev/chart": chart } } };
      return world.admin.request(CRD, crd, { method: "PATCH", patch: "merge", body });
    },
  };
}

export const textOf = (locator: Locator) => expect.poll(() => locator.textContent());
export const textsOf = (locator: Locator) => expect.poll(() => locator.allTextContents());
export const whyOf = (page: Page) => textOf(page.locator("[data-why]"));
export const stateOf = (page: Page, path: string) => page.locator(`[data-state="${path}"]`);
export const labelOf = (page: Page, path: string) =>
  expect.poll(() => stateOf(page, path).locator("a").getAttribute("aria-label"));
export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true });
export const tab = (page: Page, name: string) => page.locator(".tabs").getByRole("link", { name }).click();

/** The innermost states that the chart marks as active. */
export const activeOf = (page: Page) =>
  expect.poll(() => page.locator(".mark.active").evaluateAll((marks) => marks.map((mark: any) => mark.dataset.state)));

export async function confirm(page: Page, command: string) {
  await button(page, command).click();
  await button(page, `Send ${command}`).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** Lists the violations of WCAG 2.1 AA that axe finds, in both themes. */
export async function accessibilityFaults(page: Page) {
  await page.evaluate(AXE);
  const faults: string[] = [];
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    const { violations }: any = await page.evaluate(
      `axe.run({ preload: false, runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] })`,
    );
    for (const { id, nodes } of violations) {
      faults.push(`${colorScheme} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    }
  }
  return faults;
}
