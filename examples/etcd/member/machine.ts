import { Pod, parseDuration } from "kubactor";
import { setup } from "xstate";
import { EtcdMember } from "../resources.ts";
import { deleteData, found, join, leave, pod, prepare, promote, restore, takeLead } from "./tasks.ts";

export const memberMachine = setup({
  types: EtcdMember.types(),
  actors: { prepare, restore, found, join, pod, promote, takeLead, leave, deleteData },
  guards: {
    "has joined": ({ event }) => "output" in event && event.output === "joined",
    "is first, with a snapshot": ({ event }) => "output" in event && event.output === "restore",
    "is first": ({ event }) => "output" in event && event.output === "found",
    "Pod is down": ({ context: { resource, dependents } }) => {
      const { metadata, status } = dependents.get(Pod, resource.metadata.name) ?? {};
      const isReady = status?.conditions?.some(
        (condition) => condition.type === "Ready" && condition.status === "True",
      );
      return !isReady || metadata?.deletionTimestamp !== undefined;
    },
  },
  delays: { deadAfter: ({ context }) => parseDuration(context.resource.spec.deadAfter) ?? Infinity },
}).createMachine({
  context: ({ input }) => input,
  initial: "Preparing",
  on: { "resource.deleting": ".Leaving" },
  states: {
    Preparing: {
      invoke: {
        src: "prepare",
        onDone: [
          { guard: "has joined", target: "Starting" },
          { guard: "is first, with a snapshot", target: "Restoring" },
          { guard: "is first", target: "Founding" },
          { target: "Joining" },
        ],
      },
    },
    Restoring: { invoke: { src: "restore", onDone: "Founding" } },
    Founding: { invoke: { src: "found", onDone: "Starting" } },
    Joining: { invoke: { src: "join", onDone: "Starting" } },
    Starting: {
      invoke: { src: "pod", onDone: "Promoting" },
      on: { "resource.changed": { target: "Starting", reenter: true } },
      initial: "Waiting",
      states: {
        Waiting: { after: { deadAfter: "Dead" } },
        Dead: { tags: "stalled", meta: { phase: "Dead" } },
      },
    },
    Promoting: { invoke: { src: "promote", onDone: "Voting" }, always: { guard: "Pod is down", target: "Starting" } },
    Voting: {
      tags: "ready",
      always: { guard: "Pod is down", target: "Starting" },
      on: { "resource.changed": "Starting" },
      initial: "Serving",
      states: {
        Serving: { on: { Lead: "TakingLead" } },
        // If this fails, the cluster asks again.
        TakingLead: { invoke: { src: "takeLead", onDone: "Serving", onError: "Serving" } },
      },
    },
    Leaving: { invoke: { src: "leave", onDone: "DeletingData" } },
    DeletingData: { invoke: { src: "deleteData", onDone: "Gone" } },
    Gone: { type: "final" },
  },
});
