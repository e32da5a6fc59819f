import { Secret } from "kubactor";
import { setup } from "xstate";
import { type FillResult, listPlaceholderOffers, type PlaceholderTasks } from "./tasks.ts";

const readResult = ({ event }: { event: { output: FillResult } }): FillResult => event.output;

/** The chart of a placeholder Secret, which is filled again whenever it or an export changes. */
export const machine = setup({
  types: Secret.types(),
  actors: {} as PlaceholderTasks,
  guards: {
    wrongType: (_, result: FillResult) => result === "wrongType",
    malformedSource: (_, result: FillResult) => result === "incomplete",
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
          offers: listPlaceholderOffers(resource, dependents),
        }),
        onDone: [
          { guard: { type: "wrongType", params: readResult }, target: "Watching.WrongType" },
          { guard: { type: "malformedSource", params: readResult }, target: "Watching.Incomplete" },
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
          meta: { message: "An exported Secret is left out. The placeholder's status annotation says which." },
        },
        WrongType: {
          tags: "stalled",
          meta: { message: "The Secret is not filled, because its type is not kubernetes.io/dockerconfigjson." },
        },
      },
    },
  },
});
