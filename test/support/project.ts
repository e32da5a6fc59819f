import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { extract } from "tar";
import { onTestFinished } from "vitest";
import { ROOT } from "./cli.ts";

export const jsonOf = (folder: string) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

export function emptyFolder() {
  const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** As `npm install` would, but with no registry: whatever is declared is linked from the checkout, and nothing else. */
export function install(project: string) {
  const { dependencies, devDependencies } = jsonOf(project);
  const home = join(project, "node_modules/kubactor");
  mkdirSync(home, { recursive: true });
  extract({ file: join(project, dependencies.kubactor.replace("file:", "")), cwd: home, strip: 1, sync: true });
  for (const name of Object.keys({ ...dependencies, ...devDependencies, ...jsonOf(home).dependencies })) {
    mkdirSync(dirname(join(project, "node_modules", name)), { recursive: true });
    if (name !== "kubactor") symlinkSync(`${ROOT}node_modules/${name}`, join(project, "node_modules", name));
  }
  mkdirSync(join(project, "node_modules/.bin"));
  symlinkSync(join(home, jsonOf(home).bin.kubactor), join(project, "node_modules/.bin/kubactor"));
  for (const name of ["tsc", "vitest"]) {
    symlinkSync(`${ROOT}node_modules/.bin/${name}`, join(project, "node_modules/.bin", name));
  }
  return home;
}
