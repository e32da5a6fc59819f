import { assign, setup } from "xstate";
import { SecretTemplate } from "./resource.ts";
import type { RenderResult, SecretTemplateTasks } from "./tasks.ts";

const POLL = 30_000;

/** The chart of a SecretTemplate, which is rendered again whenever it or one of its inputs changes. */
export const machine = setup({
  types: SecretTemplate.types<RenderResult & { rendered?: true }>(),
  actors: {} as SecretTemplateTasks,
  guards: { inputMissing: (_, { missing }: RenderResult) => missing !== undefined },
  // Inputs that are read as a ServiceAccount are polled: they may be of kinds that the controller may not watch.
  delays: { poll: ({ context }) => (context.resource.spec.serviceAccountName ? POLL : Infinity) },
}).createMachine({
  context: ({ input }) => input,
  initial: "Rendering",
  on: { "resource.changed": ".Rendering" },
  states: {
    Rendering: {
      tags: "idempotent",
      invoke: {
        src: "render",
        onDone: [
          {
            guard: { type: "inputMissing", params: ({ event }) => event.output },
            target: "AwaitingInput",
            actions: assign({ missing: ({ event }) => event.output.missing }),
          },
          { target: "Rendered", actions: assign({ rendered: true, missing: undefined }) },
        ],
      },
    },
    Rendered: { tags: "ready", on: { "dependents.changed": "Rendering" }, after: { poll: "Rendering" } },
    AwaitingInput: {
      tags: "stalled",
      meta: { message: ({ missing }) => missing },
      on: { "dependents.changed": "Rendering" },
      after: { poll: "Rendering" },
    },
  },
});
