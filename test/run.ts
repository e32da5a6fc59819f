// What `npm test` runs: fetches the programs that the selected test files need, and then runs Vitest.
// The arguments are Vitest's, as in `npm test -- cluster/terraform`. With `--quick`, which is what
// `npm run test:quick` passes, it leaves out the files that are slow or need a program.

import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { PROGRAMS } from "./support/programs/programs.ts";
import { describeMissingProgram, isNeededBy, providePrograms } from "./support/programs/provide.ts";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

/** The tests that need no program, but take too long for `--quick`. A path that ends in a slash is a folder. */
const SLOW = ["test/simulated/explore/", "examples/etcd/test/explore.test.ts"];

const exclude = (paths: string[]) => paths.map((path) => `--exclude=${path.replace(/\/$/, "/**")}`);

/** Returns Vitest's exit code. */
function runVitest(args: string[]): number {
  const vitest = join(ROOT, "node_modules/vitest/vitest.mjs");
  return spawnSync(process.execPath, [vitest, ...args], { cwd: ROOT, stdio: "inherit" }).status ?? 1;
}

/** Asks Vitest which files the arguments select. If it refuses them, it has said why, and this returns undefined. */
function listTestFiles(args: string[]): string[] | undefined {
  const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  const list = join(folder, "files.json");
  try {
    if (runVitest(["list", "--filesOnly", `--json=${list}`, ...args]) !== 0) return undefined;
    return JSON.parse(readFileSync(list, "utf8")).map(({ file }: { file: string }) => relative(ROOT, file));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function runTests(args: string[]): Promise<number> {
  if (args.includes("--help") || args.includes("-h")) return runVitest(["run", "--help"]);
  if (args.includes("--quick")) {
    const exclusions = exclude([...SLOW, ...PROGRAMS.flatMap(({ neededBy }) => neededBy)]);
    return runVitest(["run", ...args.filter((arg) => arg !== "--quick"), ...exclusions]);
  }
  const files = listTestFiles(args);
  if (!files) return 1;

  const isCi = Boolean(process.env.CI);
  const needed = PROGRAMS.filter((program) => files.some((file) => isNeededBy(program, file)));
  // A developer would not expect a test command to install system packages.
  const missing = await providePrograms(needed, process.env, isCi && process.getuid?.() === 0);
  if (missing.length === 0) return runVitest(["run", ...args]);

  const notRun = files.filter((file) => missing.some(({ program }) => isNeededBy(program, file)));
  const code = notRun.length < files.length ? runVitest(["run", ...args, ...exclude(notRun)]) : 1;
  console.error(`\n${missing.map((entry) => describeMissingProgram(entry, files)).join("\n\n")}\n`);
  console.error(
    `Test files not run: ${notRun.length} of ${files.length}.${isCi ? " Under CI, that is a failure." : ""}`,
  );
  return isCi ? 1 : code;
}

process.exitCode = await runTests(process.argv.slice(2));
