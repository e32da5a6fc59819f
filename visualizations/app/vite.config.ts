import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

// The list of licences that the build writes covers only scripts.
const FONT_LICENCE = readFileSync(createRequire(import.meta.url).resolve("@fontsource-variable/inter/LICENSE"), "utf8");

export default defineConfig({
  // The page is served under a token.
  base: "./",
  logLevel: "warn",
  resolve: { alias: { "node:crypto": fileURLToPath(new URL("browser-crypto.ts", import.meta.url)) } },
  plugins: [
    {
      name: "font-licence",
      generateBundle(): void {
        this.emitFile({ type: "asset", fileName: "LICENSE-Inter.txt", source: FONT_LICENCE });
      },
    },
  ],
  build: {
    outDir: "../../dist/visualizations/page",
    emptyOutDir: true,
    // The content policy allows no data: URLs and no inline script.
    assetsInlineLimit: 0,
    modulePreload: false,
    // These are the first versions that support light-dark() in CSS.
    target: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "LICENSES.md" },
  },
});
