import { defineController } from "kubactor";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { Farm, startFarm } from "./support.ts";

const machineOf = (actors: object, states: object): any =>
  setup({ types: Farm.types<any, any>(), actors: actors as any }).createMachine({
    context: ({ input }: any) => input,
    initial: Object.keys(states)[0],
    states: states as any,
  });
const child = machineOf(
  { check: Farm.task(() => {}) },
  {
    First: { tags: "idempotent", invoke: { src: "check", onDone: "Second" } },
    Second: { tags: "idempotent", invoke: { src: "check", onDone: "Done" } },
    Done: { after: { 1000: "Cooling" } },
    Cooling: { after: { 1000: "Cold" } },
    Cold: { type: "final" },
  },
);
const Working = { tags: "idempotent", invoke: { id: "kid", src: "child", onDone: "Done" } };
const controller = defineController({ resource: Farm, machine: machineOf({ child }, { Working, Done: {} }) });

test.for([
  ["Cooling", 1000],
  ["kid>Cooling", 1000],
  ["child>Done", 0],
  ["Done", 2000],
] as const)("until finds the state %s", async ([state, elapsed]) => {
  const { cluster } = await startFarm(controller);
  const start = cluster.now();
  await cluster.until(Farm, "a", state);
  expect(cluster.now() - start).toBe(elapsed);
});

test("a failed until names the child machines' states", async () => {
  const { cluster } = await startFarm(controller);
  await expect(cluster.until(Farm, "a", "Warm")).rejects.toThrow("Its states are: Working, Done, child>First,");
  await expect(cluster.until(Farm, "a", "Cooling", { within: 500 })).rejects.toThrow(
    "Its child machines: kid in Done.",
  );
});

test("the trace has each transition of a child machine once, also while the write is deferred", async () => {
  const { cluster } = await startFarm(controller);
  await cluster.until(Farm, "a", "Done");
  expect(cluster.trace().match(/(?<=Farm a, child machine kid: ).*/g)).toEqual([
    "starts in First",
    "First → Second (check.done)",
    "Second → Done (check.done)",
    "Done → Cooling (after.1000)",
    "Cooling → Cold (after.1000)",
  ]);
  expect(await cluster.path(Farm, "a")).toEqual(["Working", "Done"]);
});
