import { assign, setup } from "xstate";
import { Widget } from "./resource.ts";
import { publish } from "./tasks.ts";

/** It is stored in status, so it must be JSON and hold no secret. */
interface Context {
  configMap?: string;
}

export const machine = setup({
  types: Widget.types<Context>(),
  actors: { publish },
}).createMachine({
  context: ({ input }) => input,
  initial: "Publishing",
  states: {
    Publishing: {
      // Its task is safe to run at any time, so a re-check that finds nothing costs no write.
      tags: "idempotent",
      invoke: {
        src: "publish",
        onDone: { target: "Ready", actions: assign({ configMap: ({ event }) => event.output }) },
      },
    },
    Ready: {
      tags: "ready",
      on: { "resource.changed": "Publishing", "dependents.changed": "Publishing", Suspend: "Suspended" },
    },
    // A change that arrives here is held until a state takes it.
    Suspended: { on: { Resume: "Publishing" } },
  },
});
