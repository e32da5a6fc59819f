import { spawnSync } from "node:child_process";
import { delimiter } from "node:path";
import { messageOf } from "../../../src/resource/errors.ts";
import { pathOf, which } from "../../../src/testing/control-plane/program.ts";

/** A program that some tests need, beside Node.js and the npm packages. */
export interface Program {
  name: string;
  /** The test files that need it. A path that ends in a slash stands for all the files in that folder. */
  neededBy: string[];
  /** Whether the machine has it already. Without this, `fetch` decides what there is to do. */
  isInstalled?(env: NodeJS.ProcessEnv): boolean | Promise<boolean>;
  /** Fetches it into the user's cache, unless it is there. If this resolves to a folder, that is added to PATH. */
  fetch?(env: NodeJS.ProcessEnv): Promise<string | void>;
  /** The Debian packages that provide it. */
  debian?: string[];
}

export interface MissingProgram {
  program: Program;
  /** Why it could not be fetched or installed. */
  reason: string;
}

export const isNeededBy = ({ neededBy }: Program, file: string) =>
  neededBy.some((path) => (path.endsWith("/") ? file.startsWith(path) : file === path));

/**
 * Makes the programs available, and returns those that cannot be had. It adds what it fetches to `env.PATH`.
 * It installs system packages only if `mayUseApt`, and only those that it cannot fetch into the user's cache.
 */
export async function providePrograms(programs: Program[], env: NodeJS.ProcessEnv, mayUseApt: boolean) {
  const outcomes = await Promise.all(programs.map((program) => findOrFetch(program, env)));
  const missing = outcomes.filter((outcome) => outcome !== undefined);
  const packages = [...new Set(missing.flatMap(({ program }) => program.debian ?? []))];
  if (!mayUseApt || packages.length === 0 || !which("apt-get", pathOf(env))) return missing;

  const reason = installDebianPackages(packages, env)
    ? "Its Debian packages are installed, but it does not work."
    : "apt-get failed, as its output above shows.";
  const stillMissing: MissingProgram[] = [];
  for (const entry of missing) {
    const { program } = entry;
    if (!program.debian) stillMissing.push(entry);
    else if (!(await program.isInstalled?.(env))) stillMissing.push({ program, reason });
  }
  return stillMissing;
}

async function findOrFetch(program: Program, env: NodeJS.ProcessEnv): Promise<MissingProgram | undefined> {
  if (await program.isInstalled?.(env)) return undefined;
  if (!program.fetch) return { program, reason: "conda-forge has no build of it that the tests can use." };
  try {
    const folder = await program.fetch(env);
    // The folder goes last, so that the other programs in it do not replace the machine's own.
    if (folder) env.PATH = [...pathOf(env), folder].join(delimiter);
    return undefined;
  } catch (error) {
    return { program, reason: messageOf(error) };
  }
}

function installDebianPackages(packages: string[], env: NodeJS.ProcessEnv): boolean {
  console.error(`Installing ${packages.join(", ")} with apt-get`);
  const runApt = (...args: string[]) =>
    spawnSync("apt-get", [...args, "--quiet"], {
      env: { ...env, DEBIAN_FRONTEND: "noninteractive" },
      stdio: ["ignore", "inherit", "inherit"],
    }).status === 0;
  return runApt("update") && runApt("install", "--yes", "--no-install-recommends", ...packages);
}

/** Says which of the test files are not run for lack of a program, and how to get it. */
export function describeMissingProgram({ program, reason }: MissingProgram, files: string[]): string {
  const { name, debian } = program;
  return [
    `${name} is missing. ${reason}`,
    ...(debian ? [`  On Debian, install it with: sudo apt-get install ${debian.join(" ")}`] : []),
    ...files.filter((file) => isNeededBy(program, file)).map((file) => `  Not run: ${file}`),
  ].join("\n");
}
