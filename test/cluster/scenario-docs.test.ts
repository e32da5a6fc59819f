import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { blocksOf, compile, projectWith } from "../support/compile.ts";

const PAGE = "docs/testing.md";

test("the testing page compiles, runs under plain Node, prints what it shows, and ends by itself", async () => {
  const folder = projectWith({ "website.ts": blocksOf("README.md")[0]!, "page.ts": blocksOf(PAGE).join("\n") });
  expect(await compile(folder, { noEmit: false, rewriteRelativeImportExtensions: true })).toBe("");

  const { stdout } = await promisify(execFile)(process.execPath, [`${folder}/page.js`], { timeout: 80_000 });
  expect(stdout).toBe(blocksOf(PAGE, "text")[0]);
});

test("the fuzzing page prints what it shows", async () => {
  const page = "docs/fuzzing.md";
  const folder = projectWith({ "website.ts": blocksOf("README.md")[0]!, "page.ts": blocksOf(page)[0]! });
  expect(await compile(folder, { noEmit: false, rewriteRelativeImportExtensions: true })).toBe("");

  const { stdout } = await promisify(execFile)(process.execPath, [`${folder}/page.js`], { timeout: 80_000 });
  expect(stdout).toBe(blocksOf(page, "text")[0]);
});
