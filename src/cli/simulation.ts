import { existsSync } from "node:fs";
import { SimulationBackend } from "../../visualizations/server/simulation/simulation-backend.ts";
import type { SimulationSource } from "../../visualizations/server/simulation/simulated-cluster.ts";
import type { Manifest } from "../resource/crd/admission-policy.ts";
import { catchUncaughtErrors } from "../runtime/actor/uncaught-errors.ts";
import { readFlags } from "./flags/operator.ts";
import { readCrds } from "./import/read-crds.ts";
import type { LoadedModule } from "./load.ts";
import { createLogger } from "./log.ts";
import { exampleFolderOf, readManifestFolders } from "./manifest-files.ts";
import { compileOffline, createControllersOffline } from "./offline.ts";

/** Creates the backend of `inspect --simulate`. Operators start as they do for `crds`: offline, and with no `dev`. */
export async function createSimulationBackend(
  modules: readonly LoadedModule[],
  flags: object,
): Promise<SimulationBackend> {
  const controllers = await compileOffline(modules, flags);
  if (controllers.length === 0) throw new Error("Name the controller to simulate, as in `inspect --simulate website`.");
  const log = await createLogger("warn");
  // What an operator has to say at its start has been said by now.
  const silent = log.child({}, { level: "silent" });
  const source: SimulationSource = {
    createControllers: () => createControllersOffline(modules, flags, false, silent),
    manifests: [
      ...modules.flatMap((module) => readOwnCrds(module, flags)),
      ...readManifestFolders(modules.map(exampleFolderOf)),
    ],
  };
  // As under `run`, what a task leaves running must fail its object and not the process.
  catchUncaughtErrors(log);
  return new SimulationBackend(controllers, source);
}

function readOwnCrds({ operator }: LoadedModule, flags: object): Manifest[] {
  const options = operator.options ? readFlags(operator.options, flags) : {};
  const paths = operator.crdPaths?.({ options }).filter((path) => existsSync(path)) ?? [];
  return paths.flatMap(readCrds).map(({ object }) => object as Manifest);
}
