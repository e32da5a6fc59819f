import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import { type Controller, isController } from "../core/controller.ts";
import { messageOf, findThrowSite } from "../resource/errors.ts";
import { findOperatorDefinition, type OperatorContext, type OperatorDefinition } from "../runtime/operator.ts";
import { BUILT_IN } from "./built-in.ts";
import { addFlags, readFlags } from "./flags/operator.ts";
import { PACKAGE_ROOT } from "./package.ts";

/** The module that one `<controller>` argument of the command line names. */
export interface LoadedModule {
  /** The argument as the user gave it. */
  name: string;
  /** The folder that holds the module's `examples/`. */
  folder: string;
  builtIn: boolean;
  operator: OperatorDefinition;
}

/** Loads each module, and adds the operators' own flags to the command. */
export async function loadAll(names: readonly string[], command: Command): Promise<LoadedModule[]> {
  const modules: LoadedModule[] = [];
  for (const name of names) {
    const loaded = await load(name);
    const options = (command.name() === "generate" ? loaded.operator.generator : loaded.operator)?.options;
    if (options) addFlags(command, options, name);
    modules.push(loaded);
  }
  return modules;
}

/**
 * Returns the controllers of all modules. An operator that makes them with a function is given its options from
 * `flags`.
 */
export async function createControllers(
  modules: readonly LoadedModule[],
  flags: object,
  context: Omit<OperatorContext<never>, "options">,
): Promise<Controller[]> {
  const all: Controller[] = [];
  for (const { name, operator } of modules) {
    const options = operator.options ? readFlags(operator.options, flags) : {};
    const made =
      typeof operator.controllers === "function"
        ? await operator.controllers({ ...context, options })
        : operator.controllers;
    if (!Array.isArray(made) || !made.every(isController)) {
      throw new Error(`The controllers of ${name} must be an array of what defineController returns.`);
    }
    all.push(...made);
  }
  return all;
}

async function load(name: string): Promise<LoadedModule> {
  if (BUILT_IN.includes(name)) {
    const module: { default: unknown } = await import(`../../machines/${name}/index.js`);
    return {
      name,
      folder: join(PACKAGE_ROOT, "machines", name),
      builtIn: true,
      operator: toOperator(module.default, name),
    };
  }
  const file = [name, join(name, "index.ts"), join(name, "index.js")]
    .map((path) => resolve(path))
    .find((path) => existsSync(path) && statSync(path).isFile());
  if (!file) {
    throw new Error(
      `"${name}" is neither a module nor a built-in controller. The built-in ones are ${BUILT_IN.join(", ")}.`,
    );
  }
  return { name, folder: dirname(file), builtIn: false, operator: toOperator(await importFile(file, name), name) };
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

function toOperator(exported: unknown, name: string): OperatorDefinition {
  const controllers: unknown[] = [exported].flat();
  const operator = findOperatorDefinition(exported) ?? (controllers.every(isController) && { controllers });
  if (!operator) {
    throw new Error(
      `${name} has no controller. Its default export must come from defineController or defineOperator, or be an array of controllers.`,
    );
  }
  return operator;
}
