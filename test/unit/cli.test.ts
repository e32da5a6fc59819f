import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { BUILT_IN } from "../../src/cli/built-in.ts";
import { formatJson, formatYaml } from "../../src/cli/format-objects.ts";
import { parseManifests } from "../../src/operands/manifests/documents.ts";
import { ROOT, runCli } from "../support/cli.ts";

const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

function file(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const moduleWith = (machine: string, spec = "z.object({})") => `
  import { defineController, defineResource } from "kubactor";
  import { createMachine, spawnChild } from "xstate";
  import { z } from "zod";
  const resource = defineResource({ group: "example.com", version: "v1", kind: "Thing", spec: ${spec} });
  export default defineController({ resource, machine: createMachine(${machine}) });`;

test("crds prints one CRD for each kind, and the admission policies, with no cluster", async () => {
  const { stdout, code } = await runCli(["crds", "website", "secretgen", "machines/website"]);
  expect(parseAllDocuments(stdout).map((document) => document.getIn(["metadata", "name"]))).toEqual([
    "websites.example.com",
    ...["passwords", "rsakeys", "sshkeys", "certificates"].map((plural) => `${plural}.secretgen.k14s.io`),
    ...["secretexports", "secretimports", "secrettemplates"].map((plural) => `${plural}.secretgen.carvel.dev`),
    // An admission policy and its binding share a name.
    ...[
      "commands.websites.example.com",
      ...["passwords", "rsakeys", "sshkeys", "certificates"].map((plural) => `commands.${plural}.secretgen.k14s.io`),
      ...["secretexports", "secrettemplates"].map((plural) => `write.${plural}.secretgen.carvel.dev`),
      ...["passwords", "rsakeys", "sshkeys", "certificates"].map((plural) => `write.${plural}.secretgen.k14s.io`),
    ].flatMap((name) => [name, name]),
  ]);
  expect(code).toBe(0);
});

test("printed objects keep integers beyond 2^53, and JSON is indented as usual", () => {
  const object = { text: 'a, "b": {[\\', empty: [{}, []], list: [1, { no: null }], id: 1 };
  const expected = `${JSON.stringify(object, null, 2).replace('"id": 1', '"id": 9007199254740993')}\n`;
  expect(formatJson([{ ...object, id: 9007199254740993n }, {}])).toBe(`${expected}{}\n`);
  expect(formatYaml([{ id: 9007199254740993n }, { a: "on" }])).toBe('id: 9007199254740993\n---\na: "on"\n');
});

test("generate refuses an operator with no generator", async () => {
  expect(await runCli(["generate", "website"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("website has no generator"),
  });
});

test.for(["thing.ts", "thing.js"])(
  "%s loads from any folder, and words that YAML 1.1 would misread are quoted",
  async (name) => {
    const { stdout } = await runCli(["crds", file(name, moduleWith("{}", 'z.object({ on: z.enum(["yes", "no"]) })'))]);
    const crd = parseAllDocuments(stdout, { version: "1.1" })[0]?.toJS();
    expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties).toEqual({
      on: { type: "string", enum: ["yes", "no"] },
    });
  },
);

test.for(
  [
    [
      "no such file",
      undefined,
      /neither a module nor a built-in controller. The built-in ones are website, terraform, secretgen/,
    ],
    ["a syntax error", "export default {", /Cannot load .*Unexpected token.*bad-1\.ts:1/],
    ["a missing package", 'import "no-such-package";', /Cannot load .*no-such-package/],
    ["an exception", '\nthrow new Error("boom");', /Cannot load .*boom \(.*bad-3\.ts:2\)/],
    [
      "no default export",
      "export const other = 1;",
      /has no controller. Its default export must come from defineController/,
    ],
    [
      "an unsupported feature",
      moduleWith('{ initial: "A", states: { A: { entry: spawnChild("x") } } }'),
      /state A uses spawnChild.*invoke a task/,
    ],
    ["a schema with no CRD form", moduleWith("{}", "z.object({ at: z.date() })"), /Thing spec\.at/],
  ].map((row, index) => [...row, index] as [string, string | undefined, RegExp, number]),
)("a module with %s gets one message and no stack trace", async ([, source, message, index]) => {
  const { stderr, code } = await runCli(["crds", source ? file(`bad-${index}.ts`, source) : "nowhere.ts"]);
  expect([code, stderr.trimEnd().split("\n")]).toEqual([1, [expect.stringMatching(message)]]);
});

describe("start-up loads only what it uses", () => {
  async function packagesLoadedBy(args: string[], nodeArgs: string[] = []) {
    const list = file("loaded", "");
    const hooks = file(
      "hooks.mjs",
      `import { appendFileSync } from "node:fs";
       export const load = (url, context, next) => (appendFileSync(${JSON.stringify(list)}, url + "\\n"), next(url, context));`,
    );
    const register = file(
      "register.mjs",
      `import { register } from "node:module"; register(${JSON.stringify(`file://${hooks}`)});`,
    );
    await runCli(args, {}, ["--import", register, ...nodeArgs]);
    const names = readFileSync(list, "utf8").matchAll(/(?:node_modules|dist\/machines)\/([^/]+)\//g);
    return [...new Set([...names].map(([, name]) => name as string))].sort();
  }

  test("--help", async () => {
    expect(await packagesLoadedBy(["--help"])).toEqual(["commander"]);
  });

  test("the library, which loads no built-in controller", async () => {
    const entries = ["kubactor", "kubactor/operands", "kubactor/testing"].flatMap((entry) => ["--import", entry]);
    const loaded = await packagesLoadedBy(["--version"], entries);
    expect(loaded).toContain("xstate");
    expect(loaded.filter((name) => BUILT_IN.includes(name))).toEqual([]);
  });

  test("run", async () => {
    expect(await packagesLoadedBy(["run", "secretgen"])).toEqual([
      "commander",
      "p-limit",
      "pino",
      "secretgen",
      "xstate",
      "yocto-queue",
      "zod",
    ]);
  });
});

describe("example files", () => {
  const readManifests = (text: string, file: string) =>
    parseManifests(Buffer.from(text), file).map(({ object }) => object);
  const clean = readFileSync(`${ROOT}machines/secretgen/examples/passwords.yaml`, "utf8");

  test.for([
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["a byte-order mark", `\uFEFF${clean}`],
    ["comments and empty documents", `# first\n---\n---\n${clean}---\n# last\n`],
  ] as const)("with %s read the same as clean ones", ([, text]) => {
    expect(readManifests(text, "file")).toEqual(readManifests(clean, "file"));
    expect(readManifests(text, "file")).toHaveLength(2);
  });

  test("a fault is named with its place", () => {
    expect(() => readManifests("a: 1\n b: 2", "x.yaml")).toThrow("x.yaml:1: Nested mappings are not allowed");
    expect(() => readManifests(`${clean}---\nkind: Password`, "x.yaml")).toThrow(
      `x.yaml:${clean.split("\n").length + 1}: apiVersion is missing.`,
    );
  });
});
