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
import type { EndpointsContext } from "./context.ts";
import { createMachine, type GetPlan } from "./machine.ts";
import { copiedMetadata } from "./objects/service.ts";
import { canonicalize, indexRanges } from "./plan/address.ts";
import {
  createClusterReader,
  readPodRanges,
  type ServiceRangeSource,
  readServiceRanges,
} from "./plan/cluster-ranges.ts";
import { createPlanner } from "./plan/plan.ts";
import type { AddressPolicy } from "./plan/policy.ts";
import type { Prober } from "./probing/prober.ts";
import { ClusterEndpoint } from "./resource.ts";
import { projection, buildStatus } from "./status.ts";
import { createTasks } from "./tasks.ts";

/** Creates the controller that keeps a Service, its Endpoints and its EndpointSlices for each ClusterEndpoint. */
export function endpointsController(
  policy: AddressPolicy,
  prober: Prober,
  services: ServiceRangeSource = {},
): Controller {
  const planner = createPlanner(policy);
  const readCluster = createClusterReader(services);
  const getPlan: GetPlan = ({ resource, dependents }) => planner(resource, readCluster(dependents));
  return defineController({
    resource: ClusterEndpoint,
    machine: createMachine(getPlan, createTasks(prober)),
    owns: [Service, Endpoints, EndpointSlice],
    watches: [
      watchRanges(Node, readPodRanges, (node) => ({
        ...node,
        metadata: { ...node.metadata, annotations: {} },
        spec: { podCIDRs: readPodRanges(node) },
        status: undefined,
      })),
      ...(services.kind ? [watchRanges(services.kind, readServiceRanges)] : []),
    ],
    clusterOnly: true,
    projection,
    status: (context: EndpointsContext & { resource: ClusterEndpoint; dependents: Dependents }) =>
      buildStatus(getPlan(context), context),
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
  readRanges: (object: T | undefined) => string[],
  trim?: (object: T) => T,
): RangeWatch<T> {
  return {
    resource,
    trim,
    when: () => false,
    map({ previous, current }, all) {
      const [before, after] = [readRanges(previous), readRanges(current)];
      if (isDeepStrictEqual(before, after)) return [];
      const findPrefixLength = indexRanges([...before, ...after]);
      const isInRange = (text: string): boolean => {
        const host = canonicalize(text);
        return host !== undefined && findPrefixLength(host) !== undefined;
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
