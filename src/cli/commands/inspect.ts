import { of } from "rxjs";
import { ClusterBackend } from "../../../visualizations/server/cluster/cluster-backend.ts";
import { describeKind } from "../../../visualizations/server/kinds.ts";
import type { VisualizerBackend } from "../../../visualizations/server/backend.ts";
import { serve } from "../../../visualizations/server/serve.ts";
import { connect } from "../../kube/transport/connect.ts";
import type { LoadedModule } from "../load.ts";
import { compileOffline } from "../offline.ts";
import type { ConnectionFlags } from "../target.ts";
import { abortOnSignal, print, whenAborted } from "../terminal.ts";

interface InspectFlags extends ConnectionFlags {
  port: number;
  readOnly?: boolean;
  simulate?: boolean;
}

/** `kubactor inspect`: serves the visualizer for a cluster or a simulation, until it is interrupted. */
export async function inspect(modules: readonly LoadedModule[], flags: InspectFlags): Promise<void> {
  const interrupted = whenAborted(abortOnSignal());
  const serving = await serve(await createBackend(modules, flags), flags.port);
  print(
    `The visualizer is at ${serving.url}\nWhoever has that URL on this machine can ${describeAccess(flags)}. Ctrl-C stops it.`,
  );
  await interrupted;
  await serving.close();
}

async function createBackend(modules: readonly LoadedModule[], flags: InspectFlags): Promise<VisualizerBackend> {
  if (flags.simulate) return (await import("../simulation.ts")).createSimulationBackend(modules, flags);
  const controllers = await compileOffline(modules, flags);
  const { namespace, readOnly } = flags;
  return new ClusterBackend({
    connection: await connect(flags),
    namespace,
    readOnly,
    given: of(controllers.map(describeKind)),
  });
}

function describeAccess({ simulate, readOnly }: InspectFlags): string {
  if (simulate) return "use the simulation";
  return readOnly ? "read with your credentials" : "read, pause and send commands with your credentials";
}
