import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { formatOpenFindings, listOpenFindings } from "../../../src/cli/commands/verify.ts";
import { defineController } from "../../../src/core/controller.ts";
import { RULES } from "../../../src/analysis/verify/waivers.ts";
import { ROOT, runCli } from "../../support/cli.ts";
import { chart, Widget } from "../core/harness.ts";

/** The flags that an operator needs, or that change its chart. It is checked once with each list. */
const FLAGS: Record<string, string[][]> = {
  ansible: [["--watches-file", "machines/ansible/examples/greeter/watches.yaml"]],
  terraform: [
    ["--flow", "approve-first"],
    ["--flow", "plan-first"],
  ],
};

const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

const page = (name: string) => readFileSync(ROOT + name, "utf8");
const block = (name: string, language: string) => new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``).exec(page(name))![1]!;

function verifyModule(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return runCli(["verify", join(folder, name)]);
}

const builtIns = readdirSync(`${ROOT}machines`, { withFileTypes: true }).filter((entry) => entry.isDirectory());

test.for(builtIns.flatMap(({ name }) => (FLAGS[name] ?? [[]]).map((flags) => [name, ...flags].join(" "))))(
  "the built-in %s passes",
  async (line) => {
    const { stdout, stderr, code } = await runCli(["verify", ...line.split(" ")]);
    expect(stdout).toMatch(/^\S+: no findings/);
    expect([stderr, code]).toEqual(["", 0]);
  },
);

test.for(["README.md", "docs/tutorial.md"])("the machine of %s passes with no waiver", async (name) => {
  const { stdout, code } = await verifyModule(name.replace(/\W/g, "") + ".ts", block(name, "ts"));
  expect(stdout).toMatch(/^\S+: no findings\n$/);
  expect(code).toBe(0);
});

test("the page's chart fails, with the output that the page shows", async () => {
  const { stdout, stderr, code } = await verifyModule(
    "backup.ts",
    `import { defineController, defineResource } from "kubactor";
     import { setup } from "xstate";
     import { z } from "zod";
     const resource = defineResource({ group: "example.com", version: "v1", kind: "Backup", spec: z.object({}) });
     const work = resource.task(() => {});
     const machine = setup({ actors: { copy: work, remove: work } }).createMachine({ ${block("docs/verify.md", "ts")} });
     export default defineController({ resource, machine });`,
  );
  expect(`$ npx kubactor verify backup.ts\n${stdout}${stderr}`).toBe(block("docs/verify.md", "console"));
  expect(code).toBe(1);
});

test("the page lists every rule", () => {
  const listed = [...page("docs/verify.md").matchAll(/^\| `([a-z-]+)` \|/gm)].map(([, rule]) => rule);
  expect(listed).toEqual([...RULES, "bad-waiver"]);
});

test("waived findings are counted, with their reasons", async () => {
  const { stdout } = await runCli(["verify", "terraform"]);
  expect(stdout).toMatch(/no findings, \d+ waived/);
  expect(stdout).toContain("Waived deletion-can-wait in Applying.Running: An apply is never interrupted");
});

test("formatOpenFindings gives what is not waived, and nothing for a sound chart", () => {
  const lines = (meta?: object) =>
    formatOpenFindings(
      listOpenFindings([
        defineController({ resource: Widget, machine: chart({ A: { on: { "*": "B" } }, B: { meta } }) }),
      ]),
    );
  expect(lines().slice(0, 2)).toEqual(["widget.example.com: 1 finding", "  dead-end in B"]);
  expect(lines()).toContain("    Path: A --Go--> B");
  expect(lines({ waive: { "dead-end": "It runs once." } })).toEqual([]);
});
