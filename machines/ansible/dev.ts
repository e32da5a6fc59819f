import type { DevContext, DevSetUp } from "kubactor";
import type { Options } from "./options.ts";
import { foldersBeside, watchesFileOf } from "./project.ts";
import { requireAnsible } from "./run/environment.ts";

/** Offers the CRDs and samples of a project that is laid out as operator-sdk makes it: the user's, or the bundled one. */
export function dev({ options }: DevContext<Options>): DevSetUp {
  requireAnsible(process.env);
  const file = watchesFileOf(options, true);
  const { crds, samples } = foldersBeside(file);
  return { flags: [`--watches-file=${file}`], crds: [crds], examples: [samples] };
}
