import { assign, setup } from "xstate";
import { Widget } from "./resource.ts";
import { publish } from "./tasks.ts";

/** The context is stored in the resource's status, so it must be JSON and hold no secret. */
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
      // The task is safe to run at any time. With this tag, a re-check that changes nothing writes no status.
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
    // A change that arrives in this state is held, and is delivered once a state handles it.
    Suspended: { on: { Resume: "Publishing" } },
  },
});
