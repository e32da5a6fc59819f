import { defineController, defineResource } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";

const Chore = defineResource({ group: "example.com", version: "v1", kind: "Chore", spec: z.object({}) });

test("in a backlog, results are stored as they come, so that a crash repeats few tasks", async () => {
  const count = 300;
  let [ran, mostUnstored] = [0, 0];
  const machine = setup({ types: Chore.types(), actors: { work: Chore.task(async () => ++ran) } }).createMachine({
    context: ({ input }) => input,
    initial: "Working",
    states: { Working: { tags: "idempotent", invoke: { src: "work", onDone: "Done" } }, Done: { tags: "ready" } },
  });
  await (await simulate(defineController({ resource: Chore, machine }))).play(async (cluster) => {
    cluster.invariant("counts", ({ list }) => {
      const stored = list(Chore).filter(({ status }) => status?.phase === "Done").length;
      mostUnstored = Math.max(mostUnstored, ran - stored);
    });
    await cluster.restart(async () => {
      for (let index = 0; index < count; index++) {
        await cluster.create(Chore, { metadata: { name: `c${index}` }, spec: {} });
      }
    });
  });
  expect(ran).toBe(count);
  expect(mostUnstored).toBeLessThanOrEqual(48);
});
