import { defineController } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { Host } from "./support.ts";

const NAMES = ["a", "b", "c", "d", "e"];
const LIMIT = 2;

const machine = setup({
  types: Host.types(),
  actors: {
    turn: Host.permit({ name: "upgrades", limit: LIMIT, key: ({ spec }) => spec.zone }),
    upgrade: Host.task(() => {}),
  },
}).createMachine({
  context: ({ input }) => input,
  initial: "Upgrading",
  states: {
    Upgrading: {
      invoke: { src: "turn", onDone: ".Working" },
      onDone: "Done",
      initial: "Queued",
      states: { Queued: {}, Working: { invoke: { src: "upgrade", onDone: "Finished" } }, Finished: { type: "final" } },
    },
    Done: { tags: "ready" },
  },
});
const controller = defineController({ resource: Host, machine });

// With a key, the Lease is also deleted at the end.
test("five objects all get their turn, and never more than the limit at once, under every fault", async () => {
  const { schedules } = await explore(
    ({ outside: working }) => {
      // The attempts of a crashed process end with it.
      working.clear();
      return controller;
    },
    async (cluster, working) => {
      const served = new Set<string>();
      let most = 0;
      const count = async () => {
        const stored = (await cluster.list(Host)).filter(
          ({ status }: any) => status?.machine?.state.Upgrading === "Working",
        );
        most = Math.max(most, stored.length);
      };
      cluster.replace(Host, "upgrade", async ({ resource, sleep, signal }) => {
        most = Math.max(most, working.add(signal).size);
        await sleep(2000).finally(() => working.delete(signal));
        served.add(resource.metadata.name);
      });
      for (const name of NAMES) {
        await cluster.create(Host, { metadata: { name }, spec: { zone: "x" } });
        await count();
      }
      for (const name of NAMES) {
        await cluster.until(Host, name, "Done");
        await count();
      }
      expect(most).toBeLessThanOrEqual(LIMIT);
      expect([...served].sort()).toEqual(NAMES);
    },
    { outside: () => new Set<AbortSignal>(), combined: 50, include: ["clock-step", "restored-store"] },
  );
  expect(schedules).toBeGreaterThan(250);
}, 120_000);
