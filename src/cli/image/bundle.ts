import { readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, posix, relative } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { type OutputChunk, type Plugin, rolldown, type RolldownLog } from "rolldown";
import { BUILT_IN } from "../built-in.ts";
import { findModuleFile } from "../import-module.ts";
import { PACKAGE_ROOT } from "../package.ts";
import { isInside, MAIN_FILE, PACKAGE_FOLDER, toImagePath } from "./paths.ts";
import { rewriteModule } from "./rewrite-module.ts";

export interface Bundle {
  /** The text of each file, by its path in the image. */
  files: Map<string, string>;
  /** The files of this machine whose code is in it. */
  sources: string[];
  /** The paths that a module builds from its own location, by that module's file. */
  references: Map<string, string[]>;
  warnings: string[];
}

const DIST = join(PACKAGE_ROOT, "dist");
const ENTRY = "\0entry";
const OFFICIAL_CLIENT = "@kubernetes/client-node";
const NO_OFFICIAL_CLIENT = "\0no-official-client";
/** The bundler names the variables of an index module after its folder, so the project's own gets another file name. */
const RENAMED_INDEX = ".in-project";

export function locateBuiltIn(name: string): string {
  return join(DIST, "machines", name, "index.js");
}

/** Bundles `kubactor run` with the modules that these `<controller>` arguments name, and all that they import. */
export async function bundleControllers(names: readonly string[]): Promise<Bundle> {
  const entry = formatEntry(names);
  // The official client is larger than all the rest, and only a call of `kube.clientConfig()` loads it.
  const { bundle, needsOfficialClient } = await runBundler(entry, false);
  return needsOfficialClient ? (await runBundler(entry, true)).bundle : bundle;
}

function formatEntry(names: readonly string[]): string {
  const modules = names.map((name) => {
    const isBuiltIn = BUILT_IN.includes(name);
    const path = isBuiltIn ? locateBuiltIn(name) : findModuleFile(name);
    const fields = JSON.stringify({ name, file: isBuiltIn ? undefined : relative(".", path) });
    return `{ ...${fields}, load: () => import(${JSON.stringify(realpathSync(path))}) }`;
  });
  const root = `${posix.relative(posix.dirname(MAIN_FILE), "/")}/`;
  return `import { runBundled } from ${JSON.stringify(join(DIST, "src/cli/bundled-main.js"))};
    void runBundled(new URL("${root}", import.meta.url), [${modules.join()}]);`;
}

async function runBundler(
  entry: string,
  hasOfficialClient: boolean,
): Promise<{ bundle: Bundle; needsOfficialClient: boolean }> {
  const references = new Map<string, string[]>();
  const unresolved: RolldownLog[] = [];
  let needsOfficialClient = false;
  const rewrite: Plugin = {
    name: "rewrite",
    transform(source, file, { moduleType }) {
      if (file.startsWith("\0") || !/^[jt]sx?$/.test(moduleType)) return undefined;
      const isOwn = isOwnFile(file);
      needsOfficialClient ||= !isOwn && /\bclientConfig\b/.test(source);
      const rewritten = rewriteModule(toFile(file), source, !isOwn);
      references.set(file, rewritten.references);
      return rewritten.code === source ? undefined : { code: rewritten.code, map: null };
    },
  };
  const bundler = await rolldown({
    input: { [posix.relative(PACKAGE_FOLDER, MAIN_FILE).replace(/\.js$/, "")]: ENTRY },
    platform: "node",
    transform: { target: "node20" },
    // As under `kubactor run`, a tsconfig.json changes nothing.
    tsconfig: false,
    // These comments would name the paths of this machine.
    experimental: { attachDebugInfo: "none" },
    plugins: [createResolver(entry, hasOfficialClient), renameIndex, rewrite],
    onLog(_, log) {
      if (log.code === "UNRESOLVED_IMPORT") unresolved.push(log);
    },
  });
  try {
    const { output } = await bundler.generate({
      dir: "/",
      chunkFileNames: "dist/src/chunks/[hash].js",
      // Otherwise a chunk that two modules share may run before the polyfill that they import first.
      strictExecutionOrder: true,
      keepNames: true,
      comments: { legal: true, annotation: false, jsdoc: false },
      sourcemap: "hidden",
      sourcemapExcludeSources: true,
      sourcemapPathTransform: (source, map) => toSourcePath(join(dirname(map), source)),
    });
    const chunks = output.filter((file) => file.type === "chunk");
    const sources = [...new Set(chunks.flatMap(({ moduleIds }) => moduleIds))].filter((id) => !id.startsWith("\0"));
    const files = new Map(chunks.flatMap(listChunkFiles));
    return { bundle: { files, sources, references, warnings: unresolved.map(judgeUnresolved) }, needsOfficialClient };
  } catch (error) {
    throw new Error(`Cannot bundle the controller: ${describeFailure(error as Error)}`, { cause: error });
  } finally {
    await bundler.close();
  }
}

function createResolver(entry: string, hasOfficialClient: boolean): Plugin {
  return {
    name: "resolve",
    resolveId: {
      // oxlint-disable-next-line no-control-regex
      filter: { id: /^(\0entry|(kubactor|xstate|zod)(\/.*)?|@kubernetes\/client-node)$/ },
      handler(id, importer = "", { kind }) {
        if (id === ENTRY) return id;
        if (id === OFFICIAL_CLIENT && isInside(DIST, importer) && !hasOfficialClient) return NO_OFFICIAL_CLIENT;
        // As under `kubactor run`, the project gets the running copies. A package may need another xstate or zod.
        const getsRunningCopy = id.startsWith("kubactor") || (id !== OFFICIAL_CLIENT && isProjectFile(importer));
        return getsRunningCopy ? this.resolve(id, join(DIST, "src/index.js"), { kind }) : undefined;
      },
    },
    load: {
      // oxlint-disable-next-line no-control-regex
      filter: { id: /^\0|\.node$/ },
      handler(id) {
        if (id === ENTRY) return entry;
        if (id === NO_OFFICIAL_CLIENT) {
          return `throw new Error("This image lacks ${OFFICIAL_CLIENT}, since no module spells out clientConfig.");`;
        }
        if (!id.endsWith(".node")) return undefined;
        throw new Error(`${relative(".", id)} is a native addon. Build this controller's image with a Dockerfile.`);
      },
    },
  };
}

/** Keeps the name of the project's folder out of the bundle, so that the digest does not depend on it. */
const renameIndex: Plugin = {
  name: "rename-index",
  async resolveId(id, importer = "", { kind }) {
    if (importer !== ENTRY && !isProjectFile(importer)) return undefined;
    const resolved = await this.resolve(id, importer, { kind });
    if (!resolved || !/^(index|mod)\.\w+$/.test(relative(".", resolved.id))) return resolved;
    return { ...resolved, id: resolved.id.replace(/(?=\.\w+$)/, RENAMED_INDEX) };
  },
  load: { filter: { id: new RegExp(RENAMED_INDEX) }, handler: (id) => readFileSync(toFile(id), "utf8") },
};

function toFile(id: string): string {
  return id.replace(`${RENAMED_INDEX}.`, ".");
}

function isOwnFile(file: string): boolean {
  return isInside(DIST, file) || file === join(PACKAGE_ROOT, "package.json");
}

function isProjectFile(file: string): boolean {
  return !file.startsWith("\0") && !isOwnFile(file) && !toImagePath(file).includes("/node_modules/");
}

function toSourcePath(file: string): string {
  return isOwnFile(file) ? posix.join(PACKAGE_FOLDER, relative(PACKAGE_ROOT, file)) : toImagePath(toFile(file));
}

/** Only a chunk with the project's code gets its source map, since Node.js holds each map in memory. */
function listChunkFiles({ fileName, code, map, moduleIds }: OutputChunk): [string, string][] {
  const path = posix.join(PACKAGE_FOLDER, fileName);
  if (!map || !moduleIds.some(isProjectFile)) return [[path, code]];
  return [
    [path, `${code}\n//# sourceMappingURL=${encodeURIComponent(basename(path))}.map\n`],
    [`${path}.map`, map.toString()],
  ];
}

/** Throws if the project imports what is not installed. In a package that may be optional, so it is only a warning. */
function judgeUnresolved({ exporter, id = "" }: RolldownLog): string {
  const fault = `${relative(".", toFile(id))} imports ${exporter}, which is not installed`;
  if (isProjectFile(id)) throw new Error(`${fault}. Run npm install.`);
  return `${fault}, so the image lacks it.`;
}

function describeFailure(error: Error & { errors?: RolldownLog[] }): string {
  const { message, loc, id = loc?.file } = error.errors?.[0] ?? (error as RolldownLog);
  const [summary = ""] = stripVTControlCharacters(message).trim().split("\n");
  return summary.replace(/^\[\w+\] (Error: )?/, "") + (id && loc ? ` (${relative(".", toFile(id))}:${loc.line})` : "");
}
