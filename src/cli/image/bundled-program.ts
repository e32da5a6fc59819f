import { posix } from "node:path";
import { Command } from "commander";
import { BUILT_IN } from "../built-in.ts";
import { type ImportedModule, loadAll, type LoadedModule } from "../load.ts";
import { PACKAGE } from "../package.ts";
import { defineRunCommand } from "../run/command.ts";
import { PROJECT_FOLDER } from "./paths.ts";

export interface BundledModule {
  /** The `<controller>` argument that `kubactor image` was given. */
  name: string;
  /** Its file, relative to the project's folder. A built-in controller has none. */
  file?: string;
  load(): Promise<{ default?: unknown }>;
}

/** Defines the command line of an image: `run`, for the controllers that were bundled into it. */
export function createBundledProgram(bundled: readonly BundledModule[]): Command {
  const program = new Command("kubactor").version(PACKAGE.version);
  const names = bundled.map(({ name }) => name).join(", ");
  const importModule = async (name: string): Promise<ImportedModule> => {
    const module = bundled.find((candidate) => isNamedBy(candidate, name));
    if (module) return { folder: PROJECT_FOLDER, exported: (await module.load()).default };
    throw new Error(`This image has no controller "${name}". It has: ${names}. Give manifests the same one as image.`);
  };
  let modules: LoadedModule[] = [];
  program.hook("preSubcommand", async (_, command) => {
    modules = await loadAll(command.parseOptions(program.args.slice(1)).operands, command, importModule);
  });
  defineRunCommand(program.command("run").argument("<controller...>", `of these: ${names}`), () => modules);
  return program;
}

/** A module answers to each spelling of its path, such as `.`, `./` and `index.ts`. */
function isNamedBy({ name, file }: BundledModule, given: string): boolean {
  if (file === undefined || BUILT_IN.includes(given)) return name === given;
  const resolve = (...parts: string[]): string => posix.resolve(PROJECT_FOLDER, ...parts);
  const candidates = [resolve(given), resolve(given, "index.ts"), resolve(given, "index.js")];
  return candidates.includes(resolve(name)) || candidates.includes(resolve(file));
}
