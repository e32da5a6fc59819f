import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

export default defineConfig({
  resolve: {
    alias: {
      "kubactor/operands": fileURLToPath(new URL("src/operands/index.ts", import.meta.url)),
      "kubactor/testing": fileURLToPath(new URL("src/testing/index.ts", import.meta.url)),
      kubactor: fileURLToPath(new URL("src/index.ts", import.meta.url)),
    },
  },
  test: {
    // Limits for a hung test, not measurements: speed belongs in bench/.
    testTimeout: 90_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
    maxWorkers: 3,
    projects: [
      { extends: true, test: { name: "unit", include: ["test/unit/**/*.test.ts"] } },
      {
        extends: true,
        test: { name: "cluster", include: ["test/cluster/**/*.test.ts"], globalSetup: "test/support/global-setup.ts" },
      },
      // With a control plane of its own, since the visualizer watches every kind that has a chart.
      {
        extends: true,
        test: { name: "browser", include: ["test/browser/**/*.test.ts"], globalSetup: "test/support/global-setup.ts" },
      },
    ],
  },
});
