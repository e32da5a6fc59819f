import type { Kube } from "kubactor";
import { type Health, serving, together, troubles } from "./facts.ts";
import { listedTargets, syncEndpoints } from "./objects/endpoints.ts";
import { syncService } from "./objects/service.ts";
import { withPort } from "./plan/address.ts";
import type { Plan } from "./plan/plan.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";

export type Probed = { type: "hosts.probed"; verdicts: Health };

interface Judged {
  plan: Plan;
  health: Health;
}

export interface Tasks {
  readEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<Health>, Plan>>;
  syncService: ReturnType<typeof ClusterEndpoint.task<Promise<void>, Plan>>;
  syncEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<void>, Judged>>;
  probeHosts: ReturnType<typeof ClusterEndpoint.callback<Judged>>;
}

/** Creates the tasks that the chart invokes. */
export function createTasks(prober: Prober): Tasks {
  return {
    readEndpoints: ClusterEndpoint.task(async ({ resource, kube }, plan: Plan): Promise<Health> => {
      const listed = await listedTargets(kube, resource.metadata.name, plan.targets);
      return Object.fromEntries(listed.map(({ id }) => [id, { healthy: true }]));
    }),

    syncService: ClusterEndpoint.task(({ resource, kube }, plan: Plan) => syncService(kube, resource, plan)),

    syncEndpoints: ClusterEndpoint.task(({ resource, kube }, { plan, health }: Judged) =>
      syncEndpoints(kube, resource.metadata.name, serving(plan, health)),
    ),

    probeHosts: ClusterEndpoint.callback(({ resource, kube, log, sendBack }, { plan, health: known }: Judged) => {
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

/** Records a Kubernetes Event for the hosts that have become unhealthy, and one for those that have recovered. */
function announce(kube: Kube, plan: Plan, before: Health, verdicts: Health): void {
  const turned = (healthy: boolean): Plan["targets"] =>
    plan.targets.filter(({ id }) => verdicts[id]?.healthy === healthy && (before[id]?.healthy ?? true) !== healthy);
  const failed = troubles({ ...plan, faults: [], targets: turned(false) }, verdicts);
  const recovered = turned(true).map(({ host, port }) => withPort(host, port.targetPort));
  if (failed.length > 0) kube.event({ type: "Warning", reason: "HostUnHealthy", message: together(failed) });
  if (recovered.length > 0) kube.event({ reason: "HostRecovered", message: together(recovered) });
}
