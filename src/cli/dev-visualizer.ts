import { BehaviorSubject } from "rxjs";
import { ClusterBackend } from "../../visualizations/server/cluster/cluster-backend.ts";
import type { Charted } from "../../visualizations/server/kinds.ts";
import { type Serving, serve } from "../../visualizations/server/serve.ts";
import { UnstoredSteps } from "../../visualizations/server/cluster/unstored-steps.ts";
import type { Connection } from "../kube/transport/connection.ts";
import type { Worker } from "./dev-process.ts";

/** The visualizer of the local cluster, which also hears from the controllers' process. It outlasts reloads. */
export function visualize(connection: Connection, worker: Worker, port: number): Promise<Serving> {
  const given = new BehaviorSubject<Charted[]>([]);
  const controllers = new Map<string, UnstoredSteps>();
  const unstoredOf = (controller: string): UnstoredSteps => {
    const unstored = controllers.get(controller) ?? new UnstoredSteps();
    controllers.set(controller, unstored);
    return unstored;
  };
  worker.news.subscribe((news) => {
    if (news.type === "installed") given.next(news.kinds);
    else if (news.type === "step") unstoredOf(news.step.controller).record(news.step);
    else for (const unstored of controllers.values()) unstored.forgetCheckpoints();
  });
  return serve(new ClusterBackend({ connection, given, getUnstoredSteps: unstoredOf }), port);
}
