import { existsSync } from "node:fs";
import type { Options } from "./options.ts";
import { packagePath } from "./package-path.ts";

export const WATCHES_FILE = "watches.yaml";

/** With `orExample`, the bundled project stands in if no file is named and the working directory has none. */
export function watchesFileOf({ watchesFile }: Options, orExample: boolean): string {
  return (
    watchesFile ??
    (orExample && !existsSync(WATCHES_FILE) ? packagePath("examples/greeter/watches.yaml") : WATCHES_FILE)
  );
}
