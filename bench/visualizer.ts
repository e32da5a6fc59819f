import { setTimeout as delay } from "node:timers/promises";
import type { Page } from "playwright-core";
import type { Kind, KubeObject } from "../src/resource/object.ts";
import { launchChromium } from "./chromium.ts";
import { type Benchmark, type Cluster, inParallel, percentile, seconds } from "./harness.ts";

const CLAIM: Kind = { apiVersion: "claim.tmax.io/v1alpha1", kind: "TFApplyClaim" };
const STATES = ["Awaiting", "Approved", "Planned", "Error"];
/** No other object is ever in this state, so its count tells when a change has reached the screen. */
const PROBED = "Destroyed";
const CHANGES_A_SECOND = 100;
const SAMPLES = 20;

const nameOf = (index: number): { name: string; namespace: string } => ({
  name: `claim-${index}`,
  namespace: "default",
});

/** Writes the status that the controller would, which is all that the visualizer sees of one. */
function move({ client }: Cluster, index: number, state: string): Promise<KubeObject> {
  const at = new Date().toISOString();
  const entry = { at, event: "check.done", from: "Open.Checking", to: `Open.${state}` };
  const status = {
    phase: state,
    observedGeneration: 1,
    conditions: ["Ready", "Reconciling"].map((type) => ({
      type,
      status: type === "Ready" ? "False" : "True",
      reason: state,
    })),
    machine: {
      format: 1,
      version: 1,
      state: { Open: state },
      context: { phase: state },
      history: [entry, entry, entry],
    },
  };
  return client.request(CLAIM, nameOf(index), {
    method: "PATCH",
    patch: "merge",
    subresource: "status",
    body: { status },
  });
}

/** Resolves to the time of the first frame after `condition` has come to hold. */
function painted(page: Page, condition: string): Promise<number> {
  return page.evaluate(`new Promise((resolve) => {
    const check = () => (${condition}) && (observer.disconnect(), requestAnimationFrame(() => setTimeout(() => resolve(Date.now()))));
    const observer = new MutationObserver(check);
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    check();
  })`);
}

const counted = (state: string, count: number): string =>
  `document.querySelector('[data-state="${state}"] a')?.ariaLabel.startsWith("${state}, ${count.toLocaleString("en")} ")`;

/** Ten times `size` Terraform claims, on the largest built-in chart, in Chromium. */
export const visualizer: Benchmark = {
  name: "visualizer",
  async run(cluster, size) {
    const total = 10 * size;
    await cluster.install("terraform");
    await inParallel(total, async (index) => {
      const body = {
        ...CLAIM,
        metadata: nameOf(index),
        spec: { type: "public", url: "https://example.com/a.git", version: "1" },
      };
      await cluster.client.request(CLAIM, nameOf(index), { method: "POST", body });
      await move(cluster, index, STATES[index % STATES.length] as string);
    });

    const browser = await launchChromium();
    try {
      const open = async (url: string): Promise<{ page: Page; usable: number; complete: number }> => {
        const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
        const start = Date.now();
        await page.goto(`${url}#/tfapplyclaim.claim.tmax.io`, { waitUntil: "commit" });
        const usable = await painted(page, `document.querySelector(".occupied") && document.querySelector(".row")`);
        const all = STATES.map((state, index) => counted(`Open.${state}`, Math.ceil((total - index) / STATES.length)));
        return { page, usable: usable - start, complete: (await painted(page, all.join(" && "))) - start };
      };
      const server = cluster.kubactor("inspect");
      const url = /http:\S+/.exec(await server.firstOutput)?.[0] as string;
      const cold = await open(url);
      await cold.page.close();
      const { page, complete } = await open(url);

      const first = await browser.newPage();
      const asked = Date.now();
      await first.goto(url, { waitUntil: "commit" });
      const trouble = (await painted(first, `document.querySelector("[aria-label=Totals]")`)) - asked;
      await first.close();

      let probes = 0;
      const latencies = async (): Promise<number[]> => {
        const samples: number[] = [];
        while (samples.length < SAMPLES) {
          await delay(150 + ((probes * 37) % 100));
          const shown = painted(page, counted(`Open.${PROBED}`, ++probes));
          const start = Date.now();
          await move(cluster, probes, PROBED);
          samples.push((await shown) - start);
        }
        return samples;
      };
      const quiet = await latencies();

      const writes: Promise<unknown>[] = [];
      const [began, before] = [performance.now(), server.usage()];
      const churn = setInterval(() => {
        while (writes.length < ((performance.now() - began) / 1000) * CHANGES_A_SECOND) {
          const count = writes.length;
          writes.push(move(cluster, total - 1 - (count % (total / 2)), STATES[count % 3] as string));
        }
      }, 10);
      await page.evaluate(`longest = 0;
        new PerformanceObserver((list) => list.getEntries().forEach(({ duration }) => (longest = Math.max(longest, duration)))).observe({ type: "longtask" })`);
      const busy = await latencies();
      const clicks: number[] = [];
      for (let count = 0; count < SAMPLES; count++) {
        const state = `Open.${STATES[count % STATES.length]}`;
        const shown = painted(page, `document.querySelector(".row .muted").textContent.includes("${state}")`);
        const box = await page.locator(`[data-state="${state}"] a`).boundingBox();
        const start = Date.now();
        await page.mouse.click((box?.x ?? 0) + 8, (box?.y ?? 0) + 8);
        clicks.push((await shown) - start);
      }
      clearInterval(churn);
      const after = server.usage();
      const elapsed = (performance.now() - began) / 1000 + (await seconds(() => Promise.all(writes)));

      return {
        "opened at start-up: usable (ms)": cold.usable,
        "opened at start-up: all counted (ms)": cold.complete,
        "opened later: usable and all counted (ms)": complete,
        "opened later: the first page (ms)": trouble,
        "change to screen: median (ms)": percentile(quiet, 50),
        "change to screen: worst (ms)": percentile(quiet, 100),
        "under load: changes a second": writes.length / elapsed,
        "under load: change to screen, median (ms)": percentile(busy, 50),
        "under load: change to screen, worst (ms)": percentile(busy, 100),
        "under load: click to list, median (ms)": percentile(clicks, 50),
        "under load: click to list, worst (ms)": percentile(clicks, 100),
        "under load: longest task of the page over 50 (ms)": await page.evaluate<number>("longest"),
        "under load: server CPU (cores)": (after.cpuSeconds - before.cpuSeconds) / elapsed,
        "server peak memory (MB)": after.peakMegabytes,
      };
    } finally {
      await browser.close();
    }
  },
};
