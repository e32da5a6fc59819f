import type { DevContext, DevSetUp } from "kubactor";
import type { Options } from "./options.ts";
import { foldersBeside, watchesFileOf } from "./project.ts";
import { requireAnsible } from "./run/environment.ts";

/** Gives `kubactor dev` the CRDs and samples of a project in operator-sdk's layout: the user's, or the bundled one. */
export function dev({ options }: DevContext<Options>): DevSetUp {
  requireAnsible(process.env);
  const file = watchesFileOf(options, true);
  const { crds, samples } = foldersBeside(file);
  return { flags: [`--watches-file=${file}`], crds: [crds], examples: [samples] };
}
