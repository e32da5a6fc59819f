import type { DevContext, DevSetUp } from "kubactor";
import type { AnsibleOptions } from "./config/options.ts";
import { findProjectFolders, findWatchesFile } from "./config/project.ts";
import { requireAnsible } from "./run/environment.ts";

/** Gives `kubactor dev` the CRDs and samples of a project in operator-sdk's layout: the user's, or the bundled one. */
export function dev({ options }: DevContext<AnsibleOptions>): DevSetUp {
  requireAnsible(process.env);
  const file = findWatchesFile(options, true);
  const { crds, samples } = findProjectFolders(file);
  return { flags: [`--watches-file=${file}`], crds: [crds], examples: [samples] };
}
