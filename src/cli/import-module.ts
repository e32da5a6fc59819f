import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf, findThrowSite } from "../resource/errors.ts";
import { BUILT_IN } from "./built-in.ts";
import type { ImportedModule } from "./load.ts";
import { PACKAGE_ROOT } from "./package.ts";

/** Imports the built-in controller or the file that a `<controller>` argument names. */
export async function importModule(name: string): Promise<ImportedModule> {
  if (BUILT_IN.includes(name)) {
    const module: { default: unknown } = await import(`../../machines/${name}/index.js`);
    return { folder: join(PACKAGE_ROOT, "machines", name), exported: module.default };
  }
  const file = findModuleFile(name);
  return { folder: dirname(file), exported: await importFile(file, name) };
}

/** Returns the absolute path of the module that is at `name`, or is the index of that folder. */
export function findModuleFile(name: string): string {
  const file = [name, join(name, "index.ts"), join(name, "index.js")]
    .map((path) => resolve(path))
    .find((path) => existsSync(path) && statSync(path).isFile());
  if (file) return file;
  throw new Error(
    `"${name}" is neither a module nor a built-in controller. The built-in ones are ${BUILT_IN.join(", ")}.`,
  );
}

async function importFile(file: string, name: string): Promise<unknown> {
  const { createJiti } = await import("jiti");
  // The module imports the running copies of these packages. It thus works from any folder, and never gets a second
  // copy that could disagree with them.
  const virtualModules = {
    kubactor: await import("../index.ts"),
    "kubactor/operands": await import("../operands/index.ts"),
    xstate: await import("xstate"),
    zod: await import("zod"),
  };
  const alias = { "kubactor/ansible": join(PACKAGE_ROOT, "dist/machines/ansible/index.js") };
  try {
    const module = await createJiti(import.meta.url, { virtualModules, alias, interopDefault: false }).import<{
      default?: unknown;
    }>(file);
    return module.default;
  } catch (error) {
    const message = messageOf(error).split("\nRequire stack:")[0]?.replace(/\s+/g, " ").replace(/\.$/, "");
    const place = findThrowSite(error);
    throw new Error(`Cannot load ${name}: ${message}${place ? ` (${place})` : ""}. Fix the module and try again.`, {
      cause: error,
    });
  }
}
