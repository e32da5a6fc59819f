import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { create } from "tar";
import { messageOf } from "../../resource/errors.ts";
import { PACKAGE, PACKAGE_ROOT, type PackageJson } from "../package.ts";

const SCRIPTS = { dev: "kubactor dev .", test: "tsc && kubactor verify . && vitest run" };
const TOOLS = ["@types/node", "typescript", "vitest"];

/** Reads a folder's package.json. The result is empty if there is none. */
export function readPackageJson(folder: string): PackageJson {
  const file = join(folder, "package.json");
  try {
    return existsSync(file) ? JSON.parse(new TextDecoder().decode(readFileSync(file))) : {};
  } catch (error) {
    throw new Error(`Cannot read ${file}: ${messageOf(error)}.`);
  }
}

/**
 * Builds the project's package.json. It keeps everything in `existing` except the placeholders that `npm init` writes.
 */
export function buildPackageJson(folder: string, existing: PackageJson): object {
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
    dependencies: {
      ...PACKAGE.peerDependencies,
      ...existing.dependencies,
      kubactor: resolveKubactorDependency(folder, existing),
    },
    devDependencies: { ...tools, ...existing.devDependencies, kubactor: undefined },
  };
}

/**
 * Returns the project's dependency on kubactor, which is normally the source that the running copy was installed from.
 * A copy from a local path is packed into the project instead: the path would mean nothing to a colleague or in an
 * image, and a link to a clone would bring a second xstate and zod.
 */
function resolveKubactorDependency(folder: string, existing: PackageJson): string {
  const installer =
    basename(dirname(PACKAGE_ROOT)) === "node_modules" ? readPackageJson(join(PACKAGE_ROOT, "../..")) : {};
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
