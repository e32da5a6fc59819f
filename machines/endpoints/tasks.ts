import type { Kube } from "kubactor";
import { type Health, serving, together, troubles } from "./facts.ts";
import { listedTargets, syncEndpoints } from "./objects/endpoints.ts";
import { syncService } from "./objects/service.ts";
import { withPort } from "./plan/address.ts";
import type { Plan, Planner } from "./plan/plan.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";

export type Probed = { type: "hosts.probed"; verdicts: Health };

export interface Tasks {
  readEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<Health>>>;
  syncService: ReturnType<typeof ClusterEndpoint.task<Promise<void>>>;
  syncEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<void>, Health>>;
  probeHosts: ReturnType<typeof ClusterEndpoint.callback<Health>>;
}

export function createTasks(planOf: Planner, prober: Prober): Tasks {
  return {
    readEndpoints: ClusterEndpoint.task(async ({ resource, kube }): Promise<Health> => {
      const listed = await listedTargets(kube, resource.metadata.name, planOf(resource).targets);
      return Object.fromEntries(listed.map(({ id }) => [id, { healthy: true }]));
    }),

    syncService: ClusterEndpoint.task(({ resource, kube }) => syncService(kube, resource, planOf(resource))),

    syncEndpoints: ClusterEndpoint.task(({ resource, kube }, health: Health) =>
      syncEndpoints(kube, resource.metadata.name, serving(planOf(resource), health)),
    ),

    probeHosts: ClusterEndpoint.callback(({ resource, kube, log, sendBack }, known: Health) => {
      const plan = planOf(resource);
      const health = { ...known };
      const probing = prober.verdicts(resource.metadata, plan, known, log).subscribe((verdicts) => {
        sendBack<Probed>({ type: "hosts.probed", verdicts });
        announce(kube, plan, health, verdicts);
        Object.assign(health, verdicts);
      });
      return () => probing.unsubscribe();
    }),
  };
}

function announce(kube: Kube, plan: Plan, before: Health, verdicts: Health): void {
  const turned = (healthy: boolean): Plan["targets"] =>
    plan.targets.filter(({ id }) => verdicts[id]?.healthy === healthy && (before[id]?.healthy ?? true) !== healthy);
  const failed = troubles({ ...plan, faults: [], targets: turned(false) }, verdicts);
  const recovered = turned(true).map(({ host, port }) => withPort(host, port.targetPort));
  if (failed.length > 0) kube.event({ type: "Warning", reason: "HostUnHealthy", message: together(failed) });
  if (recovered.length > 0) kube.event({ reason: "HostRecovered", message: together(recovered) });
}
