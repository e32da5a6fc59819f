// The entry point of an image from `kubactor image`, in place of main.ts.

import { fileURLToPath } from "node:url";
import type { BundledModule } from "./image/bundled-program.ts";
import { runProcess } from "./process.ts";

/** Runs the command line of an image whose file system starts at `root`. */
export function runBundled(root: URL, modules: readonly BundledModule[]): Promise<void> {
  process.setSourceMapsEnabled(true);
  // A bundled module calls this in place of `import.meta`: see image/rewrite-module.ts.
  Reflect.set(globalThis, Symbol.for("kubactor.importMeta"), (path: string) => {
    const url = new URL(path, root);
    const dirname = fileURLToPath(new URL(".", url)).slice(0, -1);
    return { url: url.href, filename: fileURLToPath(url), dirname };
  });
  return runProcess(async () => (await import("./image/bundled-program.ts")).createBundledProgram(modules));
}
