import { assign, setup } from "xstate";
import { Website } from "./resource.ts";
import { publish } from "./tasks.ts";

/** Publishes the page again whenever the Website or its ConfigMap changes, unless it is suspended. */
export const machine = setup({
  types: Website.types<{ url?: string }>(),
  actors: { publish },
}).createMachine({
  context: ({ input }) => input,
  initial: "Publishing",
  states: {
    Publishing: {
      tags: "idempotent",
      invoke: { src: "publish", onDone: { target: "Live", actions: assign({ url: ({ event }) => event.output }) } },
    },
    Live: {
      tags: "ready",
      on: { "resource.changed": "Publishing", "dependents.changed": "Publishing", Suspend: "Suspended" },
    },
    Suspended: { on: { Resume: "Publishing" } },
  },
});
