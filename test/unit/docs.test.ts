import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/cli.ts";
import { blocksOf, compile, projectWith } from "../support/compile.ts";

const PAGES = [
  "README.md",
  ...readdirSync(`${ROOT}docs`).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

const PRELUDE = `
import { Deployment, defineController, defineOperator, defineResource, externalResource, Secret } from "kubactor";
import { setup } from "xstate";
import { z } from "zod";
const Website = defineResource({ group: "a.b", version: "v1", kind: "A", spec: z.object({ secretName: z.string() }) });
const work = Website.task(() => {});
const parts = setup({ types: Website.types(), actors: { copy: work, remove: work, migrate: work } });
declare function websiteController(domain: string): ReturnType<typeof defineController>;
`;
const statement = (code: string) => PRELUDE + code;
const chart = (code: string) => `${PRELUDE}parts.createMachine({ context: ({ input }) => input, ${code} });`;
const state = (code: string) => chart(`states: { ${code} }`);
const option = (code: string) =>
  `${chart("").replace("parts.create", "const machine = parts.create")}defineController({ resource: Website, machine, ${code} });`;

/** What surrounds each excerpt, in the order of its page. All other blocks are whole modules. */
const EXCERPTS: Record<string, ((code: string) => string)[]> = {
  "docs/api.md": [statement, statement, option, statement, statement, statement],
  "docs/machines.md": [state, statement],
  "docs/operations.md": [option],
  "docs/verify.md": [chart, state],
  "docs/visualizer.md": [statement, statement],
};
/** Their blocks form one file. */
const JOINED = ["docs/operands.md", "docs/testing.md"];

test("all the code in the docs compiles against the built package", async () => {
  const files = PAGES.flatMap((page) => {
    const blocks = JOINED.includes(page) ? [blocksOf(page).join("\n")] : blocksOf(page);
    return blocks.map((code, index) => [
      `${page.replaceAll(/\W/g, "-")}-${index}.ts`,
      EXCERPTS[page]?.[index]?.(code) ?? code,
    ]);
  });
  expect(files.length).toBeGreaterThan(15);
  const folder = projectWith({ ...Object.fromEntries(files), "website.ts": blocksOf("README.md")[0] });
  expect(await compile(folder)).toBe("");
});

test.for(PAGES)("each link of %s leads to a file, and to a heading there", (page) => {
  const anchorsOf = (file: string) =>
    [...readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = [...readFileSync(ROOT + page, "utf8").matchAll(/\]\((?!https:)([^\s)#]*)(?:#([^)]+))?\)/g)];
  const broken = links.filter(([, path, anchor]) => {
    const file = path ? join(dirname(ROOT + page), path) : ROOT + page;
    return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
