import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Deployment } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { conditionOf, rollOut, workload } from "../../fixtures/operands/shop.ts";
import { ROOT } from "../../support/cli.ts";

const page = readFileSync(`${ROOT}docs/operands.md`, "utf8");
const blocksOf = (language: string) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, "g"))].map(([, text]) => text);

test("the page's code compiles against the built package, and does what the page says", async () => {
  // Inside the package, where `kubactor` resolves through its own exports.
  const folder = mkdtempSync(`${ROOT}dist/docs-`);
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const compilerOptions = { strict: true, module: "nodenext", skipLibCheck: true, noEmit: true, types: ["node"] };
  writeFileSync(`${folder}/tsconfig.json`, JSON.stringify({ compilerOptions }));
  writeFileSync(`${folder}/wiki.ts`, blocksOf("ts").join("\n"));
  mkdirSync(`${folder}/search`);
  const search = { apiVersion: "apps/v1", kind: "Deployment", ...workload("search").objects({ spec: {} }) };
  writeFileSync(`${folder}/search/deployment.yaml`, JSON.stringify(search));
  const compiled = spawnSync(`${ROOT}node_modules/.bin/tsc`, ["-p", folder], { encoding: "utf8" });
  expect(compiled).toMatchObject({ status: 0, stdout: "" });

  const { default: wiki, patient, Wiki } = await import(`${folder}/wiki.ts`);
  const notes = { metadata: { name: "notes" }, spec: { title: "Notes: all", replicas: 2, search: true } };
  await (await simulate(wiki)).play(async (cluster) => {
    await cluster.create(Wiki, notes);
    expect(`${conditionOf(await cluster.get(Wiki, "notes")).message}\n`).toBe(blocksOf("text")[0]);
    await rollOut(cluster, "notes");
    expect(conditionOf(await cluster.get(Wiki, "notes")).status).toBe("True");
  });
  await (await simulate(patient)).play(async (cluster) => {
    await cluster.create(Wiki, notes);
    await cluster.delete(Wiki, "notes");
    await cluster.advance(86_399_000);
    expect(await cluster.get(Deployment, "notes-search")).toMatchObject({
      metadata: { annotations: { "example.com/title": "Notes: all" } },
      spec: { replicas: 2 },
    });
    await cluster.advance(1000);
    expect([await cluster.list(Wiki), await cluster.list(Deployment)]).toEqual([[], []]);
  });
});
