import { Secret } from "kubactor";
import { setup } from "xstate";
import { offersTo } from "../sharing/offers.ts";
import type { Outcome, Tasks } from "./tasks.ts";

const outcome = ({ event }: { event: { output: Outcome } }): Outcome => event.output;

export const machine = setup({
  types: Secret.types(),
  actors: {} as Tasks,
  guards: {
    wrongType: (_, found: Outcome) => found === "wrongType",
    malformedSource: (_, found: Outcome) => found === "incomplete",
  },
}).createMachine({
  context: ({ input }) => input,
  initial: "Filling",
  states: {
    Filling: {
      tags: "idempotent",
      invoke: {
        src: "fill",
        input: ({ context: { resource, dependents } }) => ({
          self: resource,
          offers: offersTo(resource.metadata.namespace ?? "", dependents),
        }),
        onDone: [
          { guard: { type: "wrongType", params: outcome }, target: "Watching.WrongType" },
          { guard: { type: "malformedSource", params: outcome }, target: "Watching.Incomplete" },
          { target: "Watching.Filled" },
        ],
      },
    },
    Watching: {
      initial: "Filled",
      on: { "resource.changed": "Filling", "dependents.changed": "Filling" },
      states: { Filled: { tags: "ready" }, Incomplete: { tags: "stalled" }, WrongType: { tags: "stalled" } },
    },
  },
});
