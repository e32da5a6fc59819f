import { type Dependents, messageOf } from "kubactor";
import { type AnyStateMachine, assign, setup, stateIn } from "xstate";
import { alignedWith, type Facts, hasSyncError, isUndecided, retryDelay, troubles } from "./facts.ts";
import type { Plan } from "./plan/plan.ts";
import { ClusterEndpoint } from "./resource.ts";
import type { Probed, Tasks } from "./tasks.ts";

export type PlanOf = (context: { resource: ClusterEndpoint; dependents: Dependents }) => Plan;

/** Creates the chart of a ClusterEndpoint. It probes the hosts, and syncs the Service and Endpoints at each change. */
export function createMachine(planOf: PlanOf, tasks: Tasks): AnyStateMachine {
  return setup({
    types: ClusterEndpoint.types<Facts, Probed>(),
    actors: { ...tasks },
    guards: {
      syncFailed: ({ context }) => hasSyncError(context),
      anyTrouble: ({ context }) => troubles(planOf(context), context.health).length > 0,
      anyUndecided: ({ context }) => isUndecided(planOf(context), context.health),
      deniedHostsChanged: ({ context }) => planOf(context).denied !== context.denied,
      outdated: stateIn("#Outdated"),
    },
    actions: {
      noteVerdicts: assign({
        health: ({ context, event }) => ({ ...context.health, ...("verdicts" in event && event.verdicts) }),
      }),
      alignHosts: assign({ health: ({ context }) => alignedWith(planOf(context), context.health) }),
      noteDeniedHosts: assign({ denied: ({ context }) => planOf(context).denied }),
      noteOutcome: assign({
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
          input: ({ context }) => planOf(context),
          onDone: { target: "Serving", actions: assign({ health: ({ event }) => event.output }) },
        },
      },

      Serving: {
        description: "The probes run throughout, and speak up only when a host's health changes.",
        tags: "idempotent",
        invoke: { src: "probeHosts", input: ({ context }) => ({ plan: planOf(context), health: context.health }) },
        entry: "noteDeniedHosts",
        on: { "resource.changed": { target: "Serving", reenter: true } },
        always: { guard: "deniedHostsChanged", target: "Serving", reenter: true },
        initial: "Syncing",
        states: {
          Syncing: {
            id: "Syncing",
            entry: "alignHosts",
            on: { "hosts.probed": { actions: "noteVerdicts" } },
            initial: "Service",
            states: {
              Service: {
                invoke: {
                  src: "syncService",
                  input: ({ context }) => planOf(context),
                  onDone: { target: "Endpoints", actions: assign({ serviceError: undefined }) },
                  onError: {
                    target: "Endpoints",
                    actions: assign({ serviceError: ({ event }) => messageOf(event.error) }),
                  },
                },
              },
              Endpoints: {
                description: "A write is never cut short by a new verdict, or a stream of them would let none finish.",
                invoke: {
                  src: "syncEndpoints",
                  input: ({ context }) => ({ plan: planOf(context), health: context.health }),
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
                  Current: { on: { "hosts.probed": { target: "Outdated", actions: "noteVerdicts" } } },
                  Outdated: { id: "Outdated" },
                },
              },
              Done: { type: "final", entry: "noteOutcome" },
            },
            onDone: [
              { guard: "syncFailed", target: "Settled.Retrying" },
              { guard: "anyTrouble", target: "Settled.UnHealthy" },
              { guard: "anyUndecided", target: "Settled.Pending" },
              { target: "Settled.Healthy" },
            ],
          },

          Settled: {
            on: { "hosts.probed": { target: "Syncing", actions: "noteVerdicts" }, "dependents.changed": "Syncing" },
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
