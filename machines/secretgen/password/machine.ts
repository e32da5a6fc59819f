import { setup } from "xstate";
import { Password } from "./resource.ts";
import { ensureSecret } from "./tasks.ts";

export const machine = setup({
  types: Password.types(),
  actors: { ensureSecret },
}).createMachine({
  context: ({ input }) => input,
  initial: "Generating",
  states: {
    Generating: {
      tags: "idempotent",
      invoke: { src: "ensureSecret", onDone: "Generated" },
    },
    Generated: {
      tags: "ready",
      on: { "resource.changed": "Generating", "dependents.changed": "Generating" },
    },
  },
});
