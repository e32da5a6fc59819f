import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

function entryPoints(folder: string, extension: string): { alias: Record<string, string> } {
  const locate = (entry: string): string =>
    fileURLToPath(new URL(`${folder}/${entry}index.${extension}`, import.meta.url));
  return {
    alias: { "kubactor/operands": locate("operands/"), "kubactor/testing": locate("testing/"), kubactor: locate("") },
  };
}

const resolve = entryPoints("src", "ts");
const globalSetup = "test/support/global-setup.ts";

export default defineConfig({
  test: {
    // These limits only catch a hung test. Speed is measured in bench/.
    testTimeout: 90_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 100 } },
    maxWorkers: 3,
    // Processor time bounds the suite, and a large young generation saves some by collecting garbage less often.
    execArgv: ["--min-semi-space-size=64", "--max-semi-space-size=64"],
    // Loading the source anew for each file would take a tenth of the time.
    isolate: false,
    unstubEnvs: true,
    projects: [
      { extends: true, resolve, test: { name: "unit", include: ["test/{unit,compatibility}/**/*.test.ts"] } },
      // These use the build, as a user's tests do. It also runs much faster than source that Vitest has rewritten.
      {
        extends: true,
        resolve: entryPoints("dist/src", "js"),
        test: {
          name: "simulated",
          include: ["test/simulated/**/*.test.ts"],
          server: { deps: { external: [/\/dist\/src\//] } },
        },
      },
      // An example is a project of its own, and finds kubactor among its packages.
      {
        extends: true,
        test: {
          name: "examples",
          include: ["examples/*/test/*.test.ts"],
          globalSetup: "test/support/link-examples.ts",
          server: { deps: { external: [/\/dist\/src\//] } },
        },
      },
      { extends: true, resolve, test: { name: "cluster", include: ["test/cluster/**/*.test.ts"], globalSetup } },
      // These get a control plane of their own, since the visualizer watches every kind that has a chart.
      { extends: true, resolve, test: { name: "browser", include: ["test/browser/**/*.test.ts"], globalSetup } },
    ],
  },
});
