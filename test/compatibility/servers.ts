import { ConfigMap, defineController, defineResource } from "kubactor";
import { assign, setup } from "xstate";
import { z } from "zod";

// Objects of this controller are stored in compatibility/checkpoints, so keep its schemas, states and actors.

export const Server = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Server",
  spec: z.object({
    replicas: z.int(),
    zone: z.string().optional(),
    disks: z.array(z.object({ name: z.string(), class: z.string().optional() })).optional(),
  }),
  commands: { BackUp: z.undefined() },
  previous: {
    v1alpha1: {
      spec: z.object({ size: z.int(), disks: z.array(z.object({ name: z.string() })).optional() }),
      up({ size, disks }) {
        if (size < 0) throw new Error("The size is negative.");
        return { replicas: size, disks };
      },
      down: ({ replicas, disks }) => ({ size: replicas, disks: disks?.map(({ name }) => ({ name })) }),
    },
  },
});

const machine = setup({
  types: Server.types<{ takenBy: string[] }>(),
  actors: {
    night: Server.schedule(() => ({ cron: "0 3 * * *", timeZone: "Europe/Berlin" })),
    turn: Server.permit({
      name: "backups",
      limit: 1,
      key: ({ spec }) => spec.zone,
      rank: () => 1,
      window: () => ({ cron: "0 0 * * *", duration: "6h", timeZone: "Europe/Berlin" }),
    }),
    copy: Server.child(ConfigMap, ({ resource }) => ({ metadata: { name: resource.metadata.name } }), {
      ready: ({ data }) => data?.copied === "yes" || "the copy is under way",
      onExit: "delete",
    }),
  },
  actions: { note: assign({ takenBy: ({ context }, region: string) => [...context.takenBy, region] }) },
}).createMachine({
  context: ({ input }) => ({ ...input, takenBy: [] }),
  type: "parallel",
  states: {
    Serving: { tags: "ready", on: { "resource.changed": { actions: { type: "note", params: "Serving" } } } },
    Backup: {
      initial: "Idle",
      states: {
        Idle: {
          invoke: { src: "night", onDone: "Working" },
          on: { BackUp: "Working", "resource.changed": { actions: { type: "note", params: "Backup" } } },
        },
        Working: {
          invoke: { src: "turn", onDone: ".Copying" },
          initial: "Queued",
          states: { Queued: {}, Copying: { invoke: { src: "copy", onDone: "Copied" } }, Copied: { type: "final" } },
          onDone: "Idle",
        },
      },
    },
  },
});

/** Backs up one Server of a zone at a time, each night or on command. Each region notes the changes that it takes. */
export const servers = defineController({ resource: Server, machine, fingerprint: ({ spec }) => spec });
