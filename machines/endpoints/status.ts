import type { ConditionPatch, StatusPatch, Summary } from "kubactor";
import { type EndpointsContext, hasPendingTargets, joinMessages, listProblems } from "./context.ts";
import type { EndpointsPlan } from "./plan/plan.ts";
import type { ClusterEndpoint } from "./resource.ts";

type Status = StatusPatch<NonNullable<ClusterEndpoint["status"]>>;

const met = (reason: string, message: string): ConditionPatch => ({ status: "True", reason, message });
const unmet = (reason: string, message: string): ConditionPatch => ({ status: "False", reason, message });
const UNKNOWN: ConditionPatch = { status: "Unknown", reason: "Pending", message: "" };

/**
 * Returns the phase and conditions that endpoints-operator writes, in the same order. `buildStatus` fills in the two
 * conditions about syncing.
 */
export function projection({ phase, ready, problem, paused, observedGeneration }: Summary): Status {
  return {
    phase: problem ? "UnHealthy" : (phase ?? "Pending"),
    observedGeneration,
    conditions: {
      Initialized: met("Initialized", "cluster endpoints has been initialized"),
      SyncServiceReady: UNKNOWN,
      SyncEndpointReady: UNKNOWN,
      Ready:
        ready && !problem
          ? met("Ready", "ClusterEndpoint is available now")
          : unmet("NotReady", "ClusterEndpoint is not available now"),
      Stalled: problem && met(problem.reason, problem.message),
      Paused: paused ? met("Paused", "The kubactor.dev/paused annotation is set.") : undefined,
    },
  };
}

/** Returns the part of status that depends on the context: the hosts' health, and the conditions about syncing. */
export function buildStatus(plan: EndpointsPlan, context: EndpointsContext): Status {
  const { health, serviceError } = context;
  return {
    hosts: plan.targets.map(({ id, host, port }) => ({
      host,
      portName: port.name || undefined,
      targetPort: port.targetPort,
      health: health[id] ? (health[id].healthy ? "Healthy" : "UnHealthy") : "Pending",
      lastFailure: health[id]?.failure,
    })),
    conditions: {
      SyncServiceReady:
        serviceError === undefined
          ? met("SyncServiceReady", "sync service successfully")
          : unmet("ServiceSyncError", serviceError),
      SyncEndpointReady: endpointsCondition(plan, context),
    },
  };
}

function endpointsCondition(plan: EndpointsPlan, { health, endpointsError }: EndpointsContext): ConditionPatch {
  if (endpointsError !== undefined) return unmet("EndpointSyncError", endpointsError);
  const found = listProblems(plan, health);
  if (found.length > 0) return unmet("EndpointSyncPortError", joinMessages(found));
  return hasPendingTargets(plan, health)
    ? { ...UNKNOWN, message: "waiting for the first probes" }
    : met("SyncEndpointReady", "sync endpoint successfully");
}
