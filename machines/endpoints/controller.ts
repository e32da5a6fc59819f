import { type Controller, defineController, EndpointSlice, Endpoints, Service } from "kubactor";
import type { Facts } from "./facts.ts";
import { createMachine } from "./machine.ts";
import { copiedMetadata } from "./objects/service.ts";
import { createPlanner } from "./plan/plan.ts";
import type { Policy } from "./plan/policy.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";
import { projection, statusOf } from "./status.ts";
import { createTasks } from "./tasks.ts";

export function endpointsController(policy: Policy, prober: Prober): Controller {
  const planOf = createPlanner(policy);
  return defineController({
    resource: ClusterEndpoint,
    machine: createMachine(planOf, createTasks(planOf, prober)),
    owns: [Service, Endpoints, EndpointSlice],
    projection,
    status: (context: Facts & { resource: ClusterEndpoint }) => statusOf(planOf(context.resource), context),
    fingerprint: (resource) => [resource.metadata.generation, copiedMetadata(resource)],
    finalizer: { replaces: ["sealos.io/cluster-endpoints.finalizers"] },
  });
}
