import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AnsibleOptions } from "./options.ts";
import { packagePath } from "../package-path.ts";

export const WATCHES_FILE = "watches.yaml";

/**
 * Returns the path of the watches file. With `orExample`, that is the bundled example's if no file is named and the
 * working directory has none.
 */
export function findWatchesFile({ watchesFile }: AnsibleOptions, orExample: boolean): string {
  return (
    watchesFile ??
    (orExample && !existsSync(WATCHES_FILE) ? packagePath("examples/greeter/watches.yaml") : WATCHES_FILE)
  );
}

/** Returns the folders in which operator-sdk keeps a project's CRDs and samples. */
export function findProjectFolders(watchesFile: string): { crds: string; samples: string } {
  const config = join(dirname(watchesFile), "config");
  return { crds: join(config, "crd/bases"), samples: join(config, "samples") };
}
