import { dirname, join } from "node:path";
import type { DevContext, DevSetUp } from "kubactor";
import type { Options } from "./options.ts";
import { watchesFileOf } from "./project.ts";
import { requireAnsible } from "./run/environment.ts";

/** Offers the CRDs and samples of a project that is laid out as operator-sdk makes it: the user's, or the bundled one. */
export function dev({ options }: DevContext<Options>): DevSetUp {
  requireAnsible(process.env);
  const file = watchesFileOf(options, true);
  const config = join(dirname(file), "config");
  return { flags: [`--watches-file=${file}`], crds: [join(config, "crd/bases")], examples: [join(config, "samples")] };
}
