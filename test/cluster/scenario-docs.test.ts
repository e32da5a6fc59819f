import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/cli.ts";

const run = promisify(execFile);
const blocksOf = (page: string, language: string) =>
  [...readFileSync(ROOT + page, "utf8").matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, "g"))].map(
    ([, text]) => text,
  );

test("the testing page compiles, runs under plain Node, prints what it shows, and ends by itself", async () => {
  // Inside the package, where Node resolves `kubactor` through its own exports.
  mkdirSync(`${ROOT}dist`, { recursive: true });
  const folder = mkdtempSync(`${ROOT}dist/docs-`);
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const compilerOptions = {
    strict: true,
    target: "es2023",
    module: "nodenext",
    rewriteRelativeImportExtensions: true,
    skipLibCheck: true,
    types: ["node"],
  };
  const [controller = ""] = blocksOf("README.md", "ts");
  writeFileSync(join(folder, "website.ts"), controller);
  writeFileSync(join(folder, "page.ts"), blocksOf("docs/testing.md", "ts").join("\n"));
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  expect((await run(`${ROOT}node_modules/.bin/tsc`, ["-p", folder]).catch((error) => error)).stdout).toBe("");

  const { stdout } = await run(process.execPath, [join(folder, "page.js")], { timeout: 80_000 });
  expect(stdout).toBe(blocksOf("docs/testing.md", "text")[0]);
});
