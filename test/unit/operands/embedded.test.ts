import { ConfigMap, Deployment, defineResource } from "kubactor";
import { defineOperands } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";
import { getCompiled } from "../../../src/core/controller.ts";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import {
  addShop,
  config,
  namesIn,
  rollOut,
  Shop as Plain,
  shopCondition,
  workload,
} from "../../fixtures/operands/shop.ts";

const Shop = defineResource({ ...Plain.definition!, commands: { Close: z.undefined(), Open: z.undefined() } });
const define = () => defineOperands({ resource: Shop, operands: [config("a"), workload("b", { requires: ["a"] })] });
const parts = define();
const { createMachine } = setup({ types: Shop.types() });

test("a graph is kept up in one state of a larger machine, and removed in another", async () => {
  const controller = parts.defineController({
    machine: createMachine({
      context: ({ input }) => input,
      initial: "Open",
      states: {
        Open: { ...parts.keep, on: { Close: "Closing" } },
        Closing: { ...parts.remove, onDone: "Closed" },
        Closed: { on: { Open: "Open" } },
      },
    }),
  });
  expect(verifyChart(getCompiled(controller))).toEqual([]);
  await (await simulate(controller)).play(async (cluster) => {
    await addShop(cluster);
    expect((await shopCondition(cluster)).message).toContain("Operand b is not ready");
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    await rollOut(cluster, "b");
    await cluster.delete(ConfigMap, "a");
    expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ version: "2" });
    expect((await cluster.get(Shop, "shop"))?.status).toMatchObject({
      phase: "Open",
      conditions: [{ status: "True" }],
    });

    await cluster.send(Shop, "shop", "Close");
    await cluster.until(Shop, "shop", "Closed");
    expect([await namesIn(cluster), await namesIn(cluster, Deployment)]).toEqual([[], []]);
    await cluster.send(Shop, "shop", "Open");
    expect(await namesIn(cluster, Deployment)).toEqual(["b"]);
  });
});

test("install goes on to the next state once all are ready", async () => {
  const machine = createMachine({
    context: ({ input }) => input,
    initial: "Installing",
    states: {
      Installing: { ...parts.install, onDone: "Installed" },
      Installed: { tags: "ready", on: { "resource.changed": "Installing" } },
    },
  });
  await (await simulate(parts.defineController({ machine }))).play(async (cluster) => {
    await addShop(cluster);
    expect((await cluster.get(Shop, "shop"))?.status?.phase).toBe("Installing");
    await rollOut(cluster, "b");
    expect((await cluster.get(Shop, "shop"))?.status?.phase).toBe("Installed");
  });
});

test("a machine with the states of two graphs is refused", () => {
  const states = { One: { ...parts.install, onDone: "Two" }, Two: define().keep };
  const machine = createMachine({ context: ({ input }) => input, initial: "One", states });
  expect(() => parts.defineController({ machine })).toThrow("it has the states of two graphs");
});
