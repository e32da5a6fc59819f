import { defineController, defineResource } from "kubactor";
import { setup } from "xstate";
import { z } from "zod";

const Host = defineResource({ group: "bench.example.com", version: "v1", kind: "Host", spec: z.object({}) });

/** Each Host takes one turn in a pool of 10, for a task that does nothing. */
export default defineController({
  resource: Host,
  machine: setup({
    types: Host.types(),
    actors: { turn: Host.permit({ name: "upgrades", limit: 10 }), upgrade: Host.task(() => {}) },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Upgrading",
    states: {
      Upgrading: {
        invoke: { src: "turn", onDone: ".Working" },
        onDone: "Done",
        initial: "Queued",
        states: {
          Queued: {},
          Working: { invoke: { src: "upgrade", onDone: "Finished" } },
          Finished: { type: "final" },
        },
      },
      Done: { tags: "ready" },
    },
  }),
});
