import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { getCompiled } from "../../src/core/controller.ts";
import type { Outline } from "../../src/core/outline/format.ts";
import { buildOutline } from "../../src/core/outline/outline.ts";
import { indexOutline } from "../../src/core/outline/tree.ts";
import { layOutFirstView } from "../../visualizations/chart/overview/layout.ts";
import { layOut } from "../../visualizations/chart/layout.ts";
import { toMermaid } from "../../visualizations/chart/mermaid.ts";
import { toSvg } from "../../visualizations/chart/svg.tsx";
import { rigController, rigIn } from "../fixtures/rig.ts";
import { openPage } from "../support/browser.ts";
import { ROOT, runCli } from "../support/cli.ts";

const rig = buildOutline(getCompiled(rigController(rigIn("example.com"))));
const NAMES = [
  "<img src=x onerror=alert(1)>",
  "</text><script>alert(2)</script>",
  'a" as b\n} s1 --> s1: x',
  "%%{init: {}}%% direction LR",
  "**bold** `code` $$x$$ #lt; &amp;",
  "nul\u0000 ]]> \ud800",
];
const hostile: Outline = {
  ...rig,
  kind: NAMES[1]!,
  states: [
    { path: "", initial: NAMES[0] },
    ...NAMES.map((path, index) => ({
      path,
      transitions: [{ on: "event" as const, name: path, targets: [NAMES[(index + 1) % NAMES.length]!] }],
    })),
  ],
};
const shown = NAMES.map((name) => name.replace(/[\p{Cc}\p{Cs}]/gu, " "));

const squeezed = (text: string) => text.replaceAll(" ", "");

/** With no content policy, as a file in someone's docs has none. */
async function serve(type: string, content: string | (() => string)) {
  const server = createServer((_, response) =>
    response.writeHead(200, { "content-type": type }).end(typeof content === "string" ? content : content()),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return openPage(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
}

test("text in the SVG stays text", async () => {
  for (const layout of [await layOut(hostile), layOutFirstView(indexOutline(hostile))!]) {
    const page = await serve("image/svg+xml", await toSvg(layout));
    expect(await page.locator(".name").allTextContents()).toEqual(shown);
    expect(await page.locator("script, img, parsererror").count()).toBe(0);
  }
});

test("all the text of each built-in diagram fits its box, and has 11 pixels in a column of 800", async () => {
  let svg = "<svg/>";
  const page = await serve("image/svg+xml", () => svg);
  for (const file of readdirSync(`${ROOT}visualizations/diagrams`)) {
    svg = readFileSync(`${ROOT}visualizations/diagrams/${file}`, "utf8");
    await page.reload();
    const fits = await page.locator(".state text, .label text").evaluateAll((texts) =>
      texts.map((text: any) => {
        const [inner, outer] = [text, text.closest(".state, .label").querySelector("rect")].map((one) =>
          one.getBoundingClientRect(),
        );
        return (
          (inner.left >= outer.left && inner.right <= outer.right && inner.bottom <= outer.bottom) || text.textContent
        );
      }),
    );
    expect(new Set(fits), file).toEqual(new Set([true]));
    const sizes: number[] = await page.evaluate(`[...document.querySelectorAll("text")].map((text) =>
      parseFloat(getComputedStyle(text).fontSize) * Math.min(1, 800 / document.documentElement.width.baseVal.value))`);
    expect(Math.min(...sizes), file).toBeGreaterThanOrEqual(11);
  }
});

/** Mermaid leaves out an arrow that it cannot route, or draws it with no length. */
async function expectEveryArrow(page: Page, source: string) {
  // Only Mermaid 11 gives its arrows a class.
  const named = page.locator("path.transition");
  const lengths = await ((await named.count()) > 0 ? named : page.locator("main path:not([class])")).evaluateAll(
    (paths) => paths.map((path: any) => path.getTotalLength()),
  );
  expect(lengths.filter((length) => length > 10)).toHaveLength(source.match(/ --> /g)!.length);
}

test("Mermaid itself draws what is printed for it, and text stays text even with its own guard off", async () => {
  const page = await serve("text/html", "<!doctype html><meta charset=utf-8><main></main>");
  // `MERMAID` may name the `mermaid.min.js` of another version.
  await page.addScriptTag({ path: process.env.MERMAID ?? `${ROOT}node_modules/mermaid/dist/mermaid.min.js` });
  const draw = async (source: string) => {
    await page.evaluate(`(async () => {
      mermaid.initialize({ securityLevel: "loose" });
      document.querySelector("main").innerHTML = (await mermaid.render("id" + Date.now(), ${JSON.stringify(source)})).svg;
    })()`);
    // Mermaid wraps long labels, and drops the spaces where it does.
    return (await page.locator("main :is(text, foreignObject)").allTextContents()).map(squeezed).filter(Boolean);
  };

  const { stdout } = await runCli(["diagram", "terraform", "--format", "mermaid"]);
  const terraform = await draw(stdout);
  expect(terraform).toEqual(
    expect.arrayContaining(["Open", "Awaiting", "done [wasApplied]", "after driftCheck"].map(squeezed)),
  );
  expect(terraform.join()).toContain("Rejected«stalled»");
  await expectEveryArrow(page, stdout);
  expect(await draw(toMermaid(rig))).toEqual(
    expect.arrayContaining(["Motor", "Upkeep", "Hot", "after 10m", "any state of Rig"].map(squeezed)),
  );
  await expectEveryArrow(page, toMermaid(rig));
  const labels = await draw(toMermaid(hostile));
  expect(labels.toSorted()).toEqual([...shown, ...shown].map(squeezed).sort());
  expect(await page.locator("main").locator("script, img, strong, code, math").count()).toBe(0);
});
