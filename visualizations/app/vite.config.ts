import { defineConfig } from "vite";

export default defineConfig({
  // The page is served under a token.
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../../dist/visualizations/page",
    emptyOutDir: true,
    // The content policy allows no data: URLs and no inline script.
    assetsInlineLimit: 0,
    modulePreload: false,
    // The first with light-dark().
    target: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "LICENSES.md" },
  },
});
