import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { pathOf, which } from "../../../src/testing/control-plane/program.ts";
import { ROOT } from "../../support/cli.ts";
import { fetchEnvironment } from "../../support/programs/conda.ts";
import { PROGRAMS } from "../../support/programs/programs.ts";
import { type Program, providePrograms } from "../../support/programs/provide.ts";

let root: string;
let env: NodeJS.ProcessEnv;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  mkdirSync(join(root, "bin"));
  env = { PATH: join(root, "bin"), XDG_CACHE_HOME: join(root, "cache") };
});
afterEach(() => rmSync(root, { recursive: true, force: true }));

/** Puts a script on PATH that records its calls. */
function addScript(name: string, body: string) {
  const script = `#!/bin/sh\nPATH=/usr/bin:/bin\necho "${name} $*" >> '${root}/calls'\n${body}\n`;
  writeFileSync(join(root, "bin", name), script, { mode: 0o755 });
}
const readCalls = () => (existsSync(`${root}/calls`) ? readFileSync(`${root}/calls`, "utf8").trim().split("\n") : []);

const INSTALL_INTO_PREFIX = 'mkdir -p "$4/bin" && cp "$0" "$4/bin/tool"';
const tool: Program = {
  name: "tool",
  neededBy: [],
  isInstalled: (given) => which("tool", pathOf(given)) !== undefined,
  fetch: (given) => fetchEnvironment(["tool"], given),
  debian: ["debian-tool"],
};

test("each test file or folder that is listed with a program exists", () => {
  expect(PROGRAMS.flatMap(({ neededBy }) => neededBy).filter((path) => !existsSync(ROOT + path))).toEqual([]);
});

test("a program that is installed is not fetched", async () => {
  for (const name of ["tool", "micromamba", "apt-get"]) addScript(name, "");
  expect(await providePrograms([tool], env, true)).toEqual([]);
  expect(readCalls()).toEqual([]);
});

test("a missing program is fetched from conda-forge once, and put on PATH", async () => {
  addScript("micromamba", INSTALL_INTO_PREFIX);
  addScript("apt-get", "");
  for (const run of [{ ...env }, { ...env }]) {
    expect(await providePrograms([tool], run, true)).toEqual([]);
    expect(which("tool", pathOf(run))).toContain(env.XDG_CACHE_HOME);
  }
  expect(readCalls()).toEqual([
    expect.stringMatching(/^micromamba .* --override-channels --channel conda-forge tool$/),
  ]);
});

test("two runs that fetch at once leave one environment", async () => {
  addScript("micromamba", INSTALL_INTO_PREFIX);
  const [first, second] = await Promise.all([fetchEnvironment(["tool"], env), fetchEnvironment(["tool"], env)]);
  expect([second, readdirSync(first)]).toEqual([first, ["tool"]]);
  // The environment, and the link to it.
  expect(readdirSync(`${root}/cache/kubactor`)).toHaveLength(2);
});

test("a failed fetch is reported in the installer's words, caches nothing, and does not lead to apt-get unasked", async () => {
  addScript("micromamba", `${INSTALL_INTO_PREFIX}; echo the disk is full; exit 1`);
  addScript("apt-get", "");
  expect(await providePrograms([tool], env, false)).toEqual([
    { program: tool, reason: expect.stringContaining("the disk is full") },
  ]);
  expect([readCalls().length, readdirSync(`${root}/cache/kubactor`)]).toEqual([1, []]);
});

test("where apt-get may be used, it installs what cannot be fetched, and the result is checked", async () => {
  addScript("apt-get", `cp "$0" '${root}/bin/tool'`);
  const broken: Program = { name: "broken", neededBy: [], isInstalled: () => false, debian: ["debian-broken"] };
  expect(await providePrograms([tool, broken], env, true)).toEqual([
    { program: broken, reason: "Its Debian packages are installed, but it does not work." },
  ]);
  expect(readCalls()).toEqual([
    "apt-get update --quiet",
    "apt-get install --yes --no-install-recommends debian-tool debian-broken --quiet",
  ]);
});

describe("npm test, on a machine with no programs", () => {
  const NEEDS_OPENSSL = "test/unit/kube/connect.test.ts";
  const NEEDS_NOTHING = "test/unit/kube/object-limits.test.ts";
  const run = (files: string[], CI?: string) =>
    spawnSync(process.execPath, [`${ROOT}node_modules/.bin/jiti`, "test/run.ts", ...files], {
      cwd: ROOT,
      env: { ...env, CI, NO_COLOR: "1" },
      encoding: "utf8",
    });

  test.for([
    ["passes", undefined, 0],
    ["fails under CI", "true", 1],
  ] as const)("runs what it can, names what is missing and what is not run, and %s", ([, CI, code]) => {
    const { status, stdout, stderr } = run([NEEDS_OPENSSL, NEEDS_NOTHING], CI);
    expect(stdout).toContain("Test Files  1 passed (1)");
    expect(stderr.match(/.* is missing\./g)).toEqual(["OpenSSL is missing."]);
    expect(stderr).toContain(`sudo apt-get install openssl\n  Not run: ${NEEDS_OPENSSL}\n`);
    expect(stderr).toContain("Test files not run: 1 of 2.");
    expect(status).toBe(code);
  });

  test("fails if it can run nothing", () => {
    expect(run([NEEDS_OPENSSL])).toMatchObject({ status: 1, stderr: expect.stringContaining("not run: 1 of 1.") });
  });
});
