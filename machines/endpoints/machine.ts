import { type Dependents, messageOf } from "kubactor";
import { type AnyStateMachine, assign, setup, stateIn } from "xstate";
import {
  alignHealthWithPlan,
  type EndpointsContext,
  hasSyncError,
  hasPendingTargets,
  retryDelay,
  listProblems,
} from "./context.ts";
import type { EndpointsPlan } from "./plan/plan.ts";
import { ClusterEndpoint } from "./resource.ts";
import type { HostsProbedEvent, EndpointsTasks } from "./tasks.ts";

export type GetPlan = (context: { resource: ClusterEndpoint; dependents: Dependents }) => EndpointsPlan;

/** Creates the chart of a ClusterEndpoint. It probes the hosts, and syncs the Service and Endpoints at each change. */
export function createMachine(getPlan: GetPlan, tasks: EndpointsTasks): AnyStateMachine {
  return setup({
    types: ClusterEndpoint.types<EndpointsContext, HostsProbedEvent>(),
    actors: { ...tasks },
    guards: {
      syncFailed: ({ context }) => hasSyncError(context),
      hasProblems: ({ context }) => listProblems(getPlan(context), context.health).length > 0,
      hasPendingTargets: ({ context }) => hasPendingTargets(getPlan(context), context.health),
      deniedHostsChanged: ({ context }) => getPlan(context).denied !== context.denied,
      outdated: stateIn("#Outdated"),
    },
    actions: {
      recordHealth: assign({
        health: ({ context, event }) => ({ ...context.health, ...("changes" in event && event.changes) }),
      }),
      alignHosts: assign({ health: ({ context }) => alignHealthWithPlan(getPlan(context), context.health) }),
      recordDeniedHosts: assign({ denied: ({ context }) => getPlan(context).denied }),
      recordSyncResult: assign({
        failingSince: ({ context }) => (hasSyncError(context) ? (context.failingSince ?? context.now) : undefined),
      }),
    },
    delays: { backoff: ({ context }) => retryDelay(context) },
  }).createMachine({
    context: ({ input }) => ({ ...input, health: {} }),
    initial: "Adopting",
    meta: { phase: "Pending" },
    states: {
      Adopting: {
        description: "Hosts that are in the Endpoints already count as healthy until probes say otherwise.",
        tags: "idempotent",
        invoke: {
          src: "readEndpoints",
          input: ({ context }) => getPlan(context),
          onDone: { target: "Serving", actions: assign({ health: ({ event }) => event.output }) },
        },
      },

      Serving: {
        description: "The probes run in all child states, and send an event only when a host's health changes.",
        tags: "idempotent",
        invoke: { src: "probeHosts", input: ({ context }) => ({ plan: getPlan(context), health: context.health }) },
        entry: "recordDeniedHosts",
        on: { "resource.changed": { target: "Serving", reenter: true } },
        always: { guard: "deniedHostsChanged", target: "Serving", reenter: true },
        initial: "Syncing",
        states: {
          Syncing: {
            id: "Syncing",
            entry: "alignHosts",
            on: { "hosts.probed": { actions: "recordHealth" } },
            initial: "Service",
            states: {
              Service: {
                invoke: {
                  src: "syncService",
                  input: ({ context }) => getPlan(context),
                  onDone: { target: "Endpoints", actions: assign({ serviceError: undefined }) },
                  onError: {
                    target: "Endpoints",
                    actions: assign({ serviceError: ({ event }) => messageOf(event.error) }),
                  },
                },
              },
              Endpoints: {
                description:
                  "A change of health does not interrupt the write, or frequent changes would let no write finish.",
                invoke: {
                  src: "syncEndpoints",
                  input: ({ context }) => ({ plan: getPlan(context), health: context.health }),
                  onDone: [
                    { guard: "outdated", target: "Endpoints", reenter: true },
                    { target: "Done", actions: assign({ endpointsError: undefined }) },
                  ],
                  onError: {
                    target: "Done",
                    actions: assign({ endpointsError: ({ event }) => messageOf(event.error) }),
                  },
                },
                initial: "Current",
                states: {
                  Current: { on: { "hosts.probed": { target: "Outdated", actions: "recordHealth" } } },
                  Outdated: { id: "Outdated" },
                },
              },
              Done: { type: "final", entry: "recordSyncResult" },
            },
            onDone: [
              { guard: "syncFailed", target: "Settled.Retrying" },
              { guard: "hasProblems", target: "Settled.UnHealthy" },
              { guard: "hasPendingTargets", target: "Settled.Pending" },
              { target: "Settled.Healthy" },
            ],
          },

          Settled: {
            on: { "hosts.probed": { target: "Syncing", actions: "recordHealth" }, "dependents.changed": "Syncing" },
            initial: "Pending",
            states: {
              Pending: {},
              Healthy: { tags: "ready", meta: { phase: "Healthy" } },
              UnHealthy: { meta: { phase: "UnHealthy" } },
              Retrying: { meta: { phase: "UnHealthy" }, after: { backoff: "#Syncing" } },
            },
          },
        },
      },
    },
  });
}
