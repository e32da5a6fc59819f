import { not, setup } from "xstate";
import { SecretImport } from "../sharing/resources.ts";
import { NO_MATCH, findImportOffer, type SecretImportTasks } from "./tasks.ts";

/** The chart of a SecretImport. It keeps a copy of the Secret for exactly as long as an export offers it. */
export const machine = setup({
  types: SecretImport.types(),
  actors: {} as SecretImportTasks,
  guards: { isOffered: ({ context }) => findImportOffer(context) !== undefined },
}).createMachine({
  context: ({ input }) => input,
  initial: "Granted",
  states: {
    // The machine leaves this state as soon as the offer ends, even while a copy is running or failing.
    Granted: {
      initial: "Copying",
      always: { guard: not("isOffered"), target: "Denied" },
      on: { "resource.changed": ".Copying" },
      states: {
        Copying: {
          tags: "idempotent",
          invoke: { src: "copy", input: ({ context }) => findImportOffer(context), onDone: "Imported" },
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
