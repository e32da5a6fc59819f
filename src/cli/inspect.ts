import { of } from "rxjs";
import { ClusterBackend } from "../../visualizations/server/cluster/cluster-backend.ts";
import { describeKind } from "../../visualizations/server/kinds.ts";
import type { VisualizerBackend } from "../../visualizations/server/backend.ts";
import { serve } from "../../visualizations/server/serve.ts";
import { SimulationBackend } from "../../visualizations/server/simulation/simulation-backend.ts";
import { connect } from "../kube/transport/connect.ts";
import { exampleFolderOf, manifestsFrom } from "./install.ts";
import type { Loaded } from "./load.ts";
import { compiledOffline } from "./offline.ts";
import type { ConnectionFlags } from "./target.ts";
import { interruption, print, whenAborted } from "./terminal.ts";

interface InspectFlags extends ConnectionFlags {
  port: number;
  readOnly?: boolean;
  simulate?: boolean;
}

export async function inspect(modules: readonly Loaded[], flags: InspectFlags): Promise<void> {
  const interrupted = whenAborted(interruption());
  const serving = await serve(await backendFor(modules, flags), flags.port);
  print(
    `The visualizer is at ${serving.url}\nWhoever has that URL on this machine can ${rightsOf(flags)}. Ctrl-C stops it.`,
  );
  await interrupted;
  await serving.close();
}

async function backendFor(modules: readonly Loaded[], flags: InspectFlags): Promise<VisualizerBackend> {
  const controllers = await compiledOffline(modules, flags);
  if (!flags.simulate) {
    const { namespace, readOnly } = flags;
    return new ClusterBackend({
      connection: await connect(flags),
      namespace,
      readOnly,
      given: of(controllers.map(describeKind)),
    });
  }
  if (controllers.length === 0) throw new Error("Name the controller to simulate, as in `inspect --simulate website`.");
  return new SimulationBackend(controllers, manifestsFrom(modules.map(exampleFolderOf)));
}

function rightsOf({ simulate, readOnly }: InspectFlags): string {
  if (simulate) return "use the simulation";
  return readOnly ? "read with your credentials" : "read and send commands with your credentials";
}
