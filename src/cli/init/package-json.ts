import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { create } from "tar";
import { messageOf } from "../../resource/errors.ts";
import { PACKAGE, PACKAGE_ROOT, type PackageJson } from "../package.ts";

const SCRIPTS = { dev: "kubactor dev .", test: "tsc && kubactor verify . && vitest run" };
const TOOLS = ["@types/node", "typescript", "vitest"];

/** Empty if the folder has none. */
export function packageJsonIn(folder: string): PackageJson {
  const file = join(folder, "package.json");
  try {
    return existsSync(file) ? JSON.parse(new TextDecoder().decode(readFileSync(file))) : {};
  } catch (error) {
    throw new Error(`Cannot read ${file}: ${messageOf(error)}.`);
  }
}

/** Keeps all that `existing` has, but for the stand-ins that `npm init` writes. */
export function packageJsonFor(folder: string, existing: PackageJson): object {
  const { test, ...scripts } = existing.scripts ?? {};
  const name = basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-");
  const tools = Object.fromEntries(TOOLS.map((tool) => [tool, PACKAGE.devDependencies[tool]]));
  return {
    name,
    private: true,
    ...existing,
    type: "module",
    scripts: { ...SCRIPTS, ...scripts, ...(test && !test.includes("no test specified") && { test }) },
    dependencies: { ...PACKAGE.peerDependencies, ...existing.dependencies, kubactor: dependencyIn(folder, existing) },
    devDependencies: { ...tools, ...existing.devDependencies, kubactor: undefined },
  };
}

/**
 * Names the running copy of kubactor as it was installed. A path on this machine would mean nothing to a colleague or
 * in an image, and a link to a clone would bring a second xstate and zod, so such a copy is packed into the project.
 */
function dependencyIn(folder: string, existing: PackageJson): string {
  const installer =
    basename(dirname(PACKAGE_ROOT)) === "node_modules" ? packageJsonIn(join(PACKAGE_ROOT, "../..")) : {};
  const source = [existing, installer]
    .map((one) => ({ ...one.devDependencies, ...one.dependencies }).kubactor)
    .find(Boolean);
  if (source && !/^((git\+)?file:|link:|[./])/.test(source)) return source;
  const file = `vendor/kubactor-${PACKAGE.version}.tgz`;
  mkdirSync(join(folder, "vendor"), { recursive: true });
  const options = { file: join(folder, file), cwd: PACKAGE_ROOT, prefix: "package", gzip: true, portable: true };
  create({ ...options, sync: true }, ["package.json", "README.md", "LICENSE", ...PACKAGE.files]);
  return `file:${file}`;
}
