import {
  AnyKind,
  type Controller,
  defineChildMachine,
  defineController,
  defineOperator,
  defineResource,
} from "kubactor";
import { assign, enqueueActions, setup } from "xstate";
import { z } from "zod";

const GROUP = { group: "bench.example.com", version: "v1" } as const;

export const Counter = defineResource({
  ...GROUP,
  kind: "Counter",
  spec: z.object({}),
  commands: { Add: z.object({ sender: z.string(), index: z.int() }) },
});
export const Sender = defineResource({
  ...GROUP,
  kind: "Sender",
  spec: z.object({ counter: z.string(), messages: z.int() }),
});
export const Batch = defineResource({
  ...GROUP,
  kind: "Batch",
  spec: z.object({ items: z.int(), hold: z.boolean().default(false), round: z.int().default(0) }),
});

/** For each sender, it counts how often each of its messages has come. */
const counters = defineController({
  resource: Counter,
  machine: setup({ types: Counter.types<{ counts: Record<string, number[]> }>() }).createMachine({
    context: ({ input }) => ({ ...input, counts: {} }),
    initial: "Counting",
    states: {
      Counting: {
        tags: "ready",
        on: {
          Add: {
            actions: assign({
              counts: ({ context: { counts }, event: { data } }) => {
                const own = counts[data.sender] ?? [];
                const length = Math.max(own.length, data.index + 1);
                const added = Array.from({ length }, (_, index) => (own[index] ?? 0) + Number(index === data.index));
                return { ...counts, [data.sender]: added };
              },
            }),
          },
        },
      },
    },
  }),
});

/** It sends its messages one after another, each from a run of its own. */
const senders = defineController({
  resource: Sender,
  sends: [Counter],
  machine: setup({
    types: Sender.types<{ sent: number }>(),
    actors: {
      send: Sender.task(({ kube, resource: { metadata, spec } }, index: number) =>
        kube.send(Counter, spec.counter, "Add", { sender: metadata.name, index }),
      ),
    },
  }).createMachine({
    context: ({ input }) => ({ ...input, sent: 0 }),
    initial: "Choosing",
    states: {
      Choosing: {
        always: [
          { guard: ({ context }) => context.sent < context.resource.spec.messages, target: "Sending" },
          { target: "Sent" },
        ],
      },
      Sending: {
        invoke: {
          src: "send",
          input: ({ context }) => context.sent,
          onDone: { target: "Choosing", actions: assign({ sent: ({ context }) => context.sent + 1 }) },
        },
      },
      Sent: { tags: "ready", on: { "resource.changed": "Choosing" } },
    },
  }),
});

/** Two tasks that do nothing, with a timer and then an `always` that waits for the spec between them. */
const item = setup({ types: Batch.types(), actors: { work: AnyKind.task(() => {}) } }).createMachine({
  context: ({ input }) => input,
  initial: "Preparing",
  states: {
    Preparing: { invoke: { src: "work", onDone: "Cooling" } },
    Cooling: { after: { 100: "Held" } },
    Held: { always: { guard: ({ context }) => !context.resource.spec.hold, target: "Finishing" } },
    Finishing: { invoke: { src: "work", onDone: "Finished" } },
    Finished: { type: "final" },
  },
});

/** It spawns one child machine for each item, and waits for them all. */
const batches = defineController({
  resource: Batch,
  machine: setup({
    types: Batch.types<{ finished: number }>(),
    actors: { item: defineChildMachine(item) },
  }).createMachine({
    context: ({ input }) => ({ ...input, finished: 0 }),
    initial: "Working",
    states: {
      Working: {
        entry: enqueueActions(({ context, enqueue }) => {
          for (let index = 0; index < context.resource.spec.items; index++) {
            enqueue.spawnChild("item", { id: `item-${index}` as never });
          }
        }),
        on: {
          "resource.changed": { actions: () => {} },
          ["xstate.done.actor.*" as never]: { actions: assign({ finished: ({ context }) => context.finished + 1 }) },
        },
        always: { guard: ({ context }) => context.finished === context.resource.spec.items, target: "Finished" },
      },
      Finished: { tags: "ready" },
    },
  }),
});

export const CONTROLLERS: Record<"counters" | "senders" | "batches", Controller> = { counters, senders, batches };

export default defineOperator({
  options: z.object({ only: z.enum(["counters", "senders", "batches"]).optional() }),
  controllers: ({ options: { only } }) => (only ? [CONTROLLERS[only]] : Object.values(CONTROLLERS)),
});
