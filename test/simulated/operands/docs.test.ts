import { mkdirSync, writeFileSync } from "node:fs";
import { Deployment } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { conditionOf, rollOut, workload } from "../../fixtures/operands/shop.ts";
import { blocksOf, projectWith } from "../../support/compile.ts";

const PAGE = "docs/operands.md";

test("the page's code does what the page says", async () => {
  const folder = projectWith({ "wiki.ts": blocksOf(PAGE).join("\n") });
  mkdirSync(`${folder}/search`);
  const search = { apiVersion: "apps/v1", kind: "Deployment", ...workload("search").objects({ spec: {} }) };
  writeFileSync(`${folder}/search/deployment.yaml`, JSON.stringify(search));

  const { default: wiki, patient, Wiki } = await import(`${folder}/wiki.ts`);
  const notes = { metadata: { name: "notes" }, spec: { title: "Notes: all", replicas: 2, search: true } };
  await (await simulate(wiki)).play(async (cluster) => {
    await cluster.create(Wiki, notes);
    expect(`${conditionOf(await cluster.get(Wiki, "notes")).message}\n`).toBe(blocksOf(PAGE, "text")[0]);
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
