import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import {
  ConfigMap,
  type Controller,
  defineController,
  defineOperator,
  defineResource,
  type ObjectOf,
  type TaskArgs,
} from "kubactor";
import { assign, setup } from "xstate";
import { z } from "zod";

// A controller that counts its finished tasks in its checkpoint, and notes each attempt in a file that processes share.

export const Tally = defineResource({
  group: "soak.example.com",
  version: "v1",
  kind: "Tally",
  spec: z.object({ value: z.int().default(0), hold: z.boolean().default(false) }),
  status: z.object({ finished: z.int().optional() }),
});
export type Tally = ObjectOf<typeof Tally>;

export interface Line {
  /** Only a task that runs under a permit notes its `end`. */
  event: "start" | "end" | "abort" | "stored";
  uid: string;
  /** How many of the object's tasks had finished. */
  finished: number;
  task?: string;
  runId?: string;
  pid?: number;
}

export function note(journal: string, line: Line): void {
  appendFileSync(journal, `${JSON.stringify(line)}\n`);
}

/** The permit that all objects share. Each also has one of its own, so that pools are made and dropped all the time. */
export const SHARED_PERMIT = "shared";

/** With a `limit`, only that many confirm at once. */
function tallies(journal: string, limit: number | undefined): Controller {
  const noted = (
    task: string,
    work: (args: TaskArgs<Tally>) => Promise<unknown>,
  ): ReturnType<typeof Tally.task<Promise<void>, number>> =>
    Tally.task(async (args, finished: number): Promise<void> => {
      const line = { uid: args.resource.metadata.uid, finished, task, runId: args.runId, pid: process.pid };
      note(journal, { ...line, event: "start" });
      while (args.resource.spec.hold) {
        await delay(20);
        if (args.signal.aborted) return note(journal, { ...line, event: "abort" });
      }
      await work(args);
      if (limit !== undefined && task === "confirm") note(journal, { ...line, event: "end" });
    });
  const input = ({ context }: { context: { finished: number } }): number => context.finished;
  const permits = limit === undefined ? [] : ([{ src: "own" }, { src: "shared" }] as const);

  const machine = setup({
    types: Tally.types<{ finished: number }>(),
    actors: {
      write: noted("write", ({ kube, resource: { metadata, spec } }) =>
        kube.apply(ConfigMap, { metadata: { name: metadata.name }, data: { value: String(spec.value) } }),
      ),
      confirm: noted("confirm", () => delay(20)),
      own: Tally.permit({ name: "own", limit: 1, key: ({ metadata }) => metadata.uid }),
      shared: Tally.permit({ name: SHARED_PERMIT, limit: limit ?? 0 }),
      remove: noted("remove", ({ kube, resource }) => kube.delete(ConfigMap, resource.metadata.name)),
    },
    actions: { count: assign({ finished: ({ context }) => context.finished + 1 }) },
  }).createMachine({
    context: ({ input: given }) => ({ ...given, finished: 0 }),
    initial: "Writing",
    on: { "resource.deleting": ".Removing" },
    states: {
      Writing: { invoke: { src: "write", input, onDone: { target: "Pausing", actions: "count" } } },
      Pausing: { after: { 100: "Confirming" } },
      Confirming: { invoke: [{ src: "confirm", input, onDone: { target: "Ready", actions: "count" } }, ...permits] },
      Ready: { tags: "ready", on: { "resource.changed": "Writing" } },
      Removing: { invoke: { src: "remove", input, onDone: { target: "Gone", actions: "count" } } },
      Gone: { type: "final" },
    },
  });
  return defineController({ resource: Tally, machine, owns: [ConfigMap], status: ({ finished }) => ({ finished }) });
}

export default defineOperator({
  options: z.object({ journal: z.string().default("journal"), limit: z.int().optional() }),
  controllers: ({ options }) => [tallies(options.journal, options.limit)],
});
