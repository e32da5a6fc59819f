import { ConfigMap, defineController } from "kubactor";
import { explore, type Simulation, simulate } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { setup } from "xstate";
import website from "../../../machines/website/index.ts";
import { Website } from "../../../machines/website/resource.ts";
import { addOven, Oven } from "./oven.ts";

// Faults of the runtime that only an unlucky order of events brings out.

test.each(["stale-cache@4", "missed-event@4"] as const)(
  "an actor whose watch is behind does not put back the child of an object that is gone: %s",
  async (fault) => {
    let trace = "";
    const scenario = async (cluster: Simulation) => {
      await cluster.create(Website, { metadata: { name: "a" }, spec: { html: "" } });
      await cluster.delete(Website, "a");
      await cluster.untilGone(ConfigMap, "a");
      trace = cluster.trace();
    };
    await explore(website, scenario, { replay: [fault] });
    expect(trace).toContain(`${fault}: the watch event that Website a was deleted`);
    expect(trace.match(/apply configmaps/g)).toHaveLength(1);
  },
);

describe("a change that is undone before the machine takes it", () => {
  const machine = setup({
    types: Oven.types(),
    actors: { set: Oven.task(() => {}), wait: Oven.task(() => {}) },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Setting",
    states: {
      Setting: { invoke: { src: "set", onDone: "Waiting" } },
      Waiting: { invoke: { src: "wait", onDone: "Set" } },
      Set: { on: { "resource.changed": "Setting" } },
    },
  });
  const controller = defineController({ resource: Oven, machine, fingerprint: ({ spec }) => spec });

  /** The task `set` reads the resource at once, or after the first edit. */
  async function degreesSet(
    readsAfter: number,
    undo: (cluster: Simulation, edit: () => Promise<void>) => Promise<void>,
  ) {
    const cluster = await simulate(controller);
    const degrees: number[] = [];
    cluster.replace(Oven, "set", async (args) => {
      await args.sleep(readsAfter);
      degrees.push(args.resource.spec.degrees);
    });
    const waiting = cluster.hold(Oven, "wait");
    await addOven(cluster);
    await cluster.edit(Oven, "a", { spec: { degrees: 250 } });
    await waiting.reached();
    await undo(cluster, () => cluster.edit(Oven, "a", { spec: { degrees: 180 } }));
    await waiting.release();
    expect((await cluster.until(Oven, "a", "Set")).status?.observedGeneration).toBe(3);
    return degrees;
  }

  test("stays held if a task has acted on it", async () => {
    expect(await degreesSet(1000, (_, edit) => edit())).toEqual([250, 180]);
  });

  test("stays held across a crash too", async () => {
    expect(await degreesSet(1000, (cluster, edit) => cluster.crash(edit))).toEqual([250, 180]);
  });

  test("is taken once when the very step that learns of the task's reading can take it", async () => {
    const brief = setup({ types: Oven.types(), actors: { set: Oven.task(() => {}) } }).createMachine({
      context: ({ input }) => input,
      initial: "Setting",
      states: {
        Setting: {
          invoke: { src: "set", onDone: "Set" },
          on: {
            "resource.changed": {
              guard: ({ context }) => context.resource.spec.degrees === 180,
              target: "Setting",
              reenter: true,
            },
          },
        },
        Set: { on: { "resource.changed": "Setting" } },
      },
    });
    const cluster = await simulate(
      defineController({ resource: Oven, machine: brief, fingerprint: ({ spec }) => spec }),
    );
    const degrees: number[] = [];
    cluster.replace(Oven, "set", async (args) => {
      await args.sleep(1000);
      if (degrees.push(args.resource.spec.degrees) === 1) await args.kube.patch(Oven, "a", { spec: { degrees: 180 } });
    });
    await addOven(cluster);
    await cluster.edit(Oven, "a", { spec: { degrees: 250 } });
    await cluster.advance(10_000);
    expect(degrees).toEqual([250, 180]);
  });

  test("is no change if none has", async () => {
    expect(await degreesSet(0, (_, edit) => edit())).toEqual([180]);
  });
});
