import { Secret } from "kubactor";
import { setup } from "xstate";
import { type Outcome, offersFor, type Tasks } from "./tasks.ts";

const outcome = ({ event }: { event: { output: Outcome } }): Outcome => event.output;

/** The chart of a placeholder Secret, which is filled again whenever it or an export changes. */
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
          offers: offersFor(resource, dependents),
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
      states: {
        Filled: { tags: "ready" },
        Incomplete: {
          tags: "stalled",
          meta: { message: "An exported Secret is left out. Its status annotation says which." },
        },
        WrongType: { tags: "stalled", meta: { message: "Its type is not kubernetes.io/dockerconfigjson." } },
      },
    },
  },
});
