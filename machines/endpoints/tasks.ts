import type { Kube } from "kubactor";
import { type HealthByTarget, listServingTargets, joinMessages, listProblems } from "./context.ts";
import { readPublishedTargets, syncEndpoints } from "./objects/endpoints.ts";
import { syncService } from "./objects/service.ts";
import { withPort } from "./plan/address.ts";
import type { EndpointsPlan } from "./plan/plan.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";

export type HostsProbedEvent = { type: "hosts.probed"; changes: HealthByTarget };

const MOST_EXAMPLE_TARGETS = 5;

interface PlanAndHealth {
  plan: EndpointsPlan;
  health: HealthByTarget;
}

export interface EndpointsTasks {
  readEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<HealthByTarget>, EndpointsPlan>>;
  syncService: ReturnType<typeof ClusterEndpoint.task<Promise<void>, EndpointsPlan>>;
  syncEndpoints: ReturnType<typeof ClusterEndpoint.task<Promise<void>, PlanAndHealth>>;
  probeHosts: ReturnType<typeof ClusterEndpoint.callback<PlanAndHealth>>;
}

/** Creates the tasks that the chart invokes. */
export function createTasks(prober: Prober): EndpointsTasks {
  return {
    readEndpoints: ClusterEndpoint.task(async ({ resource, kube }, plan: EndpointsPlan): Promise<HealthByTarget> => {
      const listed = await readPublishedTargets(kube, resource.metadata.name, plan.targets);
      return Object.fromEntries(listed.map(({ id }) => [id, { healthy: true }]));
    }),

    syncService: ClusterEndpoint.task(({ resource, kube }, plan: EndpointsPlan) => syncService(kube, resource, plan)),

    syncEndpoints: ClusterEndpoint.task(({ resource, kube }, { plan, health }: PlanAndHealth) =>
      syncEndpoints(kube, resource.metadata.name, listServingTargets(plan, health)),
    ),

    probeHosts: ClusterEndpoint.callback(
      ({ resource, kube, log, sendBack }, { plan, health: known }: PlanAndHealth) => {
        const health = { ...known };
        const probing = prober.watchHealth(resource.metadata, plan, known, log).subscribe((changes) => {
          sendBack<HostsProbedEvent>({ type: "hosts.probed", changes });
          recordHealthEvents(kube, plan, health, changes);
          Object.assign(health, changes);
        });
        return () => probing.unsubscribe();
      },
      { clusterOnly: false, examples: listExampleProbes },
    ),
  };
}

/** Returns the results of probes that a simulation offers: for all probed targets at once, and for the first few alone. */
function listExampleProbes({ plan }: PlanAndHealth): Record<string, HostsProbedEvent> {
  const probed = plan.targets.filter(({ check }) => check?.probe);
  if (probed.length === 0) return {};
  const toEvent = (targets: EndpointsPlan["targets"], health: HealthByTarget[string]): HostsProbedEvent => ({
    type: "hosts.probed",
    changes: Object.fromEntries(targets.map(({ id }) => [id, health])),
  });
  const down = { healthy: false, failure: "connection refused" };
  const singles = probed.length > 1 ? probed.slice(0, MOST_EXAMPLE_TARGETS) : [];
  return {
    "all hosts are up": toEvent(probed, { healthy: true }),
    "all hosts are down": toEvent(probed, down),
    ...Object.fromEntries(
      singles.map((one) => [`${withPort(one.host, one.port.targetPort)} is down`, toEvent([one], down)]),
    ),
  };
}

/** Records a Kubernetes Event for the hosts that have become unhealthy, and one for those that have recovered. */
function recordHealthEvents(kube: Kube, plan: EndpointsPlan, before: HealthByTarget, changes: HealthByTarget): void {
  const turned = (healthy: boolean): EndpointsPlan["targets"] =>
    plan.targets.filter(({ id }) => changes[id]?.healthy === healthy && (before[id]?.healthy ?? true) !== healthy);
  const failed = listProblems({ ...plan, faults: [], targets: turned(false) }, changes);
  const recovered = turned(true).map(({ host, port }) => withPort(host, port.targetPort));
  if (failed.length > 0) kube.event({ type: "Warning", reason: "HostUnHealthy", message: joinMessages(failed) });
  if (recovered.length > 0) kube.event({ reason: "HostRecovered", message: joinMessages(recovered) });
}
