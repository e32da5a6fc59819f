import { not, setup } from "xstate";
import { SecretImport } from "../sharing/resources.ts";
import { NO_MATCH, offerFor, type Tasks } from "./tasks.ts";

export const machine = setup({
  types: SecretImport.types(),
  actors: {} as Tasks,
  guards: { isOffered: ({ context }) => offerFor(context) !== undefined },
}).createMachine({
  context: ({ input }) => input,
  initial: "Granted",
  states: {
    // It is left the moment that the offer ends, even while a copy is under way or failing.
    Granted: {
      initial: "Copying",
      always: { guard: not("isOffered"), target: "Denied" },
      on: { "resource.changed": ".Copying" },
      states: {
        Copying: {
          tags: "idempotent",
          invoke: { src: "copy", input: ({ context }) => offerFor(context), onDone: "Imported" },
        },
        Imported: { tags: "ready", on: { "dependents.changed": "Copying" } },
      },
    },
    Denied: {
      initial: "Withdrawing",
      always: { guard: "isOffered", target: "Granted" },
      on: { "resource.changed": ".Withdrawing" },
      states: {
        Withdrawing: { tags: "idempotent", invoke: { src: "withdraw", onDone: "AwaitingExport" } },
        AwaitingExport: { tags: "stalled", meta: { message: NO_MATCH }, on: { "dependents.changed": "Withdrawing" } },
      },
    },
  },
});
