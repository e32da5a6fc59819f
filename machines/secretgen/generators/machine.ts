import type { Resource } from "kubactor";
import { assign, setup } from "xstate";
import {
  describeLostKeys,
  type GeneratedSecretContext,
  type GeneratorResource,
  secretTaskInput,
  timeUntilDue,
} from "./generated-secret.ts";
import type { GeneratorTasks } from "./tasks.ts";

const generator: Pick<Resource<GeneratorResource, { type: "Rotate"; data: undefined }>, "types"> = {
  types: () => ({}) as never,
};

/** The chart of a Password, an RSAKey and an SSHKey. Each provides its own tasks. */
export const machine = setup({
  types: generator.types<GeneratedSecretContext>(),
  actors: {} as GeneratorTasks,
  guards: {
    isDue: ({ context }) => timeUntilDue(context) <= 0,
    hasLostKey: ({ context }) => context.lost !== undefined,
    mayReplace: ({ context }) => !context.untouchable,
  },
  delays: { period: ({ context }) => timeUntilDue(context) },
}).createMachine({
  context: ({ input }) => input,
  initial: "Generating",
  states: {
    // The task creates the Secret only if there is none, so this state can safely be entered at any time.
    Generating: {
      tags: "idempotent",
      on: { "resource.changed": { target: "Generating", reenter: true } },
      invoke: {
        src: "ensureSecret",
        input: ({ context }) => ({ keys: context.keys, copied: context.copied }),
        onDone: { target: "Made", actions: assign(({ event }) => ({ lost: undefined, ...event.output })) },
      },
    },
    Made: {
      initial: "Generated",
      always: { guard: "isDue", target: "Rotating" },
      after: { period: "Generating" },
      on: {
        "resource.changed": "Generating",
        "dependents.changed": "Generating",
        Rotate: {
          guard: "mayReplace",
          target: "Rotating",
          meta: { refusal: "its Secret is someone else's, or immutable." },
        },
      },
      states: {
        Generated: { tags: "ready", always: { guard: "hasLostKey", target: "Damaged" } },
        Damaged: { tags: "stalled", meta: { message: describeLostKeys } },
      },
    },
    Rotating: { invoke: { src: "rotate", input: secretTaskInput, onDone: "Generating" } },
  },
});
