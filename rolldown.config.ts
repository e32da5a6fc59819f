import { readFileSync } from "node:fs";
import { defineConfig, type Plugin, type RolldownOptions } from "rolldown";
import { Visitor } from "rolldown/utils";
import { BUILT_IN } from "./src/cli/built-in.ts";

const MODULES = `${import.meta.dirname}/node_modules`;
/** The packages whose hundreds of files would double the time that a controller takes to start, with their licences. */
const INCLUDED: Record<string, string> = { rxjs: "LICENSE.txt", yaml: "LICENSE" };

const licences: Plugin = {
  name: "licences",
  generateBundle(): void {
    for (const [name, file] of Object.entries(INCLUDED)) {
      const source = readFileSync(`${MODULES}/${name}/${file}`);
      this.emitFile({ type: "asset", fileName: `src/chunks/LICENSE-${name}.txt`, source });
    }
  },
};

/**
 * Turns `{ ...a, b }` into `{ ...null, ...a, b }`, which means the same. Node.js 20 gives each result of the first form a
 * hidden class of its own if it adds a key. That takes ten times as long, and slows all code that reads the result.
 */
const fastSpread: Plugin = {
  name: "fast-spread",
  generateBundle(_options, files): void {
    for (const file of Object.values(files)) {
      if (file.type !== "chunk") continue;
      const starts: number[] = [];
      new Visitor({
        ObjectExpression({ properties: [first, second] }): void {
          if (first?.type === "SpreadElement" && second) starts.push(first.start);
        },
      }).visit(this.parse(file.code));
      file.code = [0, ...starts].map((start, index) => file.code.slice(start, starts[index])).join("...null, ");
    }
  },
};

/** Each entry keeps its path. What they share goes two folders down too, so that one relative path holds for all. */
function bundle(entries: string[], plugins: Plugin[] = []): RolldownOptions {
  return {
    input: Object.fromEntries(entries.map((entry) => [entry, `${entry}.ts`])),
    platform: "node",
    transform: { target: "node20" },
    external: (id) => !/^([./\0]|kubactor(\/|$)|tslib$)/.test(id) && !(id in INCLUDED),
    resolve: { alias: { rxjs: `${MODULES}/rxjs/dist/esm/index.js` }, conditionNames: ["module", "import", "default"] },
    plugins,
    output: { dir: "dist", chunkFileNames: "src/chunks/[name].js", minifyInternalExports: false },
  };
}

export default defineConfig([
  bundle(
    [
      ...["src", "src/operands", "src/testing", ...BUILT_IN.map((name) => `machines/${name}`)].map(
        (it) => `${it}/index`,
      ),
      "src/cli/main",
      "src/cli/bundled-main",
      "visualizations/server/layout-thread",
    ],
    [licences, fastSpread],
  ),
  // These stand alone.
  // The runner's image has no packages, so all that the step program does not use of kubactor is left out.
  { ...bundle(["machines/terraform/step/main"]), treeshake: { moduleSideEffects: false } },
  bundle(["bench/passwords/rivals/limit"]),
  bundle(["bench/passwords/rivals/informer"]),
]);
