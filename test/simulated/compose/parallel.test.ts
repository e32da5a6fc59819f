import { ConfigMap, defineController } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { expect, test } from "vitest";
import { assign, setup } from "xstate";
import { Farm, startFarm } from "./support.ts";

const note = (region: string) =>
  assign({ seen: ({ context }: any) => [...(context.seen ?? []), `${region} ${context.resource.spec.size}`] });

function controllerOf(options: object = {}) {
  const machine = setup({ types: Farm.types<any>(), actors: { copy: Farm.task(() => {}) } }).createMachine({
    context: ({ input }) => input,
    initial: "Alive",
    states: {
      Alive: {
        type: "parallel",
        states: {
          Life: {
            initial: "Running",
            states: { Running: { tags: "ready", on: { "resource.changed": { actions: note("Life") } } } },
          },
          Backups: {
            initial: "Idle",
            states: {
              Idle: { on: { Go: "Copying", "resource.changed": { actions: note("Backups") } } },
              Copying: { invoke: { src: "copy", onDone: "Idle" }, on: { Stop: "Broken" } },
              Broken: { tags: "stalled" },
            },
          },
        },
      },
    },
  });
  return defineController({ resource: Farm, machine, ...options });
}

test("each region takes a change once, and observedGeneration moves when all have, also across a crash", async () => {
  const { cluster, status } = await startFarm(controllerOf());
  const copy = cluster.hold(Farm, "copy");
  await cluster.send(Farm, "a", "Go");
  await cluster.edit(Farm, "a", { spec: { size: 2 } });
  await cluster.crash();
  expect(await status()).toMatchObject({
    observedGeneration: 1,
    machine: { format: 1, context: { seen: ["Life 2"] } },
  });
  await cluster.edit(Farm, "a", { spec: { size: 3 } });
  await copy.release();
  const { observedGeneration, machine } = await status();
  expect([observedGeneration, machine.context.seen, machine.partlyObserved]).toEqual([
    3,
    ["Life 2", "Life 3", "Backups 3"],
    undefined,
  ]);
});

test("an edit that one region has taken is offered to it again when it is undone", async () => {
  const { cluster, status } = await startFarm(controllerOf({ fingerprint: ({ spec }: any) => spec }));
  cluster.hold(Farm, "copy");
  await cluster.send(Farm, "a", "Go");
  for (const size of [2, 1]) await cluster.edit(Farm, "a", { spec: { size } });
  expect((await status()).machine.context.seen).toEqual(["Life 2", "Life 1"]);
});

test("the phase and the reason name the region that is in trouble, or at work, or ready", async () => {
  const { cluster, status, condition } = await startFarm(controllerOf());
  const shown = async () => [(await status()).phase, (await condition()).reason];
  expect(await shown()).toEqual(["Running", "Running"]);
  cluster.hold(Farm, "copy");
  await cluster.send(Farm, "a", "Go");
  expect(await shown()).toEqual(["Copying", "Copying"]);
  await cluster.send(Farm, "a", "Stop");
  expect(await shown()).toEqual(["Broken", "Broken"]);
});

test("the parallel states of operands keep their own phase", async () => {
  const operands = [{ name: "map", kind: ConfigMap, objects: () => ({ metadata: { name: "map" } }) }];
  const { cluster, status } = await startFarm(defineComposite({ resource: Farm, operands, cleanUp: "finalizer" }));
  cluster.replace(Farm, "delete-map", () => Promise.reject(new Error("Not now.")));
  await cluster.delete(Farm, "a");
  expect((await status()).phase).toBe("Removing");
});
