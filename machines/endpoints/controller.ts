import { isDeepStrictEqual } from "node:util";
import {
  type Controller,
  type Dependents,
  defineController,
  EndpointSlice,
  Endpoints,
  type KubeObject,
  Node,
  type Resource,
  Service,
} from "kubactor";
import type { Facts } from "./facts.ts";
import { createMachine, type PlanOf } from "./machine.ts";
import { copiedMetadata } from "./objects/service.ts";
import { canonical, indexRanges } from "./plan/address.ts";
import { createClusterReader, podRangesOf, type ServiceRangeSource, serviceRangesOf } from "./plan/cluster-ranges.ts";
import { createPlanner } from "./plan/plan.ts";
import type { Policy } from "./plan/policy.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";
import { projection, statusOf } from "./status.ts";
import { createTasks } from "./tasks.ts";

/** Creates the controller that keeps a Service, its Endpoints and its EndpointSlices for each ClusterEndpoint. */
export function endpointsController(policy: Policy, prober: Prober, services: ServiceRangeSource = {}): Controller {
  const planner = createPlanner(policy);
  const readCluster = createClusterReader(services);
  const planOf: PlanOf = ({ resource, dependents }) => planner(resource, readCluster(dependents));
  return defineController({
    resource: ClusterEndpoint,
    machine: createMachine(planOf, createTasks(prober)),
    owns: [Service, Endpoints, EndpointSlice],
    watches: [
      watchRanges(Node, podRangesOf, (node) => ({
        ...node,
        metadata: { ...node.metadata, annotations: {} },
        spec: { podCIDRs: podRangesOf(node) },
        status: undefined,
      })),
      ...(services.kind ? [watchRanges(services.kind, serviceRangesOf)] : []),
    ],
    projection,
    status: (context: Facts & { resource: ClusterEndpoint; dependents: Dependents }) =>
      statusOf(planOf(context), context),
    fingerprint: (resource) => [resource.metadata.generation, copiedMetadata(resource)],
    finalizer: { replaces: ["sealos.io/cluster-endpoints.finalizers"] },
  });
}

interface RangeWatch<T extends KubeObject> {
  resource: Resource<T>;
  trim: ((object: T) => T) | undefined;
  when(this: void): boolean;
  map(
    this: void,
    change: { previous: T | undefined; current: T | undefined },
    all: { list(): ClusterEndpoint[] },
  ): ClusterEndpoint[];
}

/**
 * Watches a kind that holds the cluster's own address ranges. When a range is added or removed, the resources with a
 * host in that range are reconciled. Any other change of the object reconciles nothing.
 */
function watchRanges<T extends KubeObject>(
  resource: Resource<T>,
  rangesOf: (object: T | undefined) => string[],
  trim?: (object: T) => T,
): RangeWatch<T> {
  return {
    resource,
    trim,
    when: () => false,
    map({ previous, current }, all) {
      const [before, after] = [rangesOf(previous), rangesOf(current)];
      if (isDeepStrictEqual(before, after)) return [];
      const prefixLengthOf = indexRanges([...before, ...after]);
      const isInRange = (text: string): boolean => {
        const host = canonical(text);
        return host !== undefined && prefixLengthOf(host) !== undefined;
      };
      return all
        .list()
        .filter(
          ({ spec: { hosts, ports = [] } }) =>
            hosts?.some(isInRange) || ports.some((port) => port.hosts?.some(isInRange)),
        );
    },
  };
}
