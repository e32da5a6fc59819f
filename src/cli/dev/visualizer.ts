import { BehaviorSubject } from "rxjs";
import { ClusterBackend } from "../../../visualizations/server/cluster/cluster-backend.ts";
import type { ChartedKind } from "../../../visualizations/server/kinds.ts";
import { type Serving, serve } from "../../../visualizations/server/serve.ts";
import { UnstoredSteps } from "../../../visualizations/server/cluster/unstored-steps.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { DevStatus } from "./dev-status.ts";
import type { ExampleFiles } from "./example-files.ts";
import type { WorkerProcess } from "./worker-process.ts";

/**
 * Serves the visualizer for the local cluster. It also shows the steps and the errors that the worker process reports,
 * and keeps running across reloads.
 */
export function serveVisualizer(
  connection: Connection,
  worker: WorkerProcess,
  examples: ExampleFiles,
  port: number,
): Promise<Serving> {
  const given = new BehaviorSubject<ChartedKind[]>([]);
  const controllers = new Map<string, UnstoredSteps>();
  const getUnstoredSteps = (controller: string): UnstoredSteps => {
    const unstored = controllers.get(controller) ?? new UnstoredSteps();
    controllers.set(controller, unstored);
    return unstored;
  };
  worker.messages.subscribe((message) => {
    if (message.type === "installed") given.next(message.kinds);
    else if (message.type === "step") getUnstoredSteps(message.step.controller).record(message.step);
    else for (const unstored of controllers.values()) unstored.forgetCheckpoints();
  });
  const local = new DevStatus(worker.messages, examples);
  return serve(new ClusterBackend({ connection, given, getUnstoredSteps, local }), port);
}
