import type { Command } from "commander";
import { type Controller, isController } from "../core/controller.ts";
import { findOperatorDefinition, type OperatorContext, type OperatorDefinition } from "../runtime/operator.ts";
import { BUILT_IN } from "./built-in.ts";
import { addFlags, readFlags } from "./flags/operator.ts";

/** The module that one `<controller>` argument of the command line names. */
export interface LoadedModule {
  /** The argument as the user gave it. */
  name: string;
  /** The folder that holds the module's `examples/`. */
  folder: string;
  builtIn: boolean;
  operator: OperatorDefinition;
}

export interface ImportedModule {
  folder: string;
  /** Its default export. */
  exported: unknown;
}

/** Loads each module, and adds the operators' own flags to the command. */
export async function loadAll(
  names: readonly string[],
  command: Command,
  importModule: (name: string) => Promise<ImportedModule>,
): Promise<LoadedModule[]> {
  const modules: LoadedModule[] = [];
  for (const name of names) {
    const { folder, exported } = await importModule(name);
    const loaded = { name, folder, builtIn: BUILT_IN.includes(name), operator: toOperator(exported, name) };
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
