// What `npm run test:images` runs. These tests build with apt and npm, and take too long for `npm test`.

import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const root = fileURLToPath(new URL("../..", import.meta.url));

export default defineConfig({
  root,
  resolve: {
    alias: {
      "kubactor/operands": `${root}src/operands/index.ts`,
      "kubactor/testing": `${root}src/testing/index.ts`,
      kubactor: `${root}src/index.ts`,
    },
  },
  test: {
    include: ["test/images/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    // These limits only catch a hung test.
    testTimeout: 1_200_000,
    hookTimeout: 1_200_000,
    expect: { poll: { timeout: 120_000, interval: 200 } },
  },
});
