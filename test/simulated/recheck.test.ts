import { ConfigMap } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { defineWidget } from "../support/widget.ts";

test.for([
  { given: "a controller", runs: 1 },
  { given: "a function", runs: 2 },
])('with recheck: "changed" and $given as the subject, a restart makes $runs runs in all', async ({ given, runs }) => {
  const { Widget, looping } = defineWidget();
  let count = 0;
  const controller = looping(({ kube }) => (count++, kube.apply(ConfigMap, { metadata: { name: "child" } })), {
    recheck: "changed",
    owns: [ConfigMap],
  });
  const cluster = await simulate(given === "a function" ? () => controller : controller);
  onTestFinished(() => cluster.stop());
  await cluster.create(Widget, { metadata: { name: "a" }, spec: {} });
  await cluster.restart();
  expect(count).toBe(runs);
  await cluster.restart(() => cluster.delete(ConfigMap, "child"));
  expect(await cluster.get(ConfigMap, "child")).toBeDefined();
});
