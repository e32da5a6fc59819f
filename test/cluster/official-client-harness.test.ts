import { expect, inject, onTestFinished, test } from "vitest";
import { runOn } from "../../src/testing/real.ts";
import { defineWidget } from "../support/widget.ts";

test("a test on a control plane waits for a task that uses the official client", async () => {
  const { Widget, looping } = defineWidget();
  const majors: string[] = [];
  const controller = looping(async ({ kube }) => {
    const config = await kube.clientConfig();
    const { VersionApi } = await import("@kubernetes/client-node");
    majors.push((await config.makeApiClient(VersionApi).getCode()).major);
  });
  const cluster = await runOn(inject("cluster").kubeconfig, controller);
  onTestFinished(() => cluster.stop());
  await cluster.create(Widget, { metadata: { name: "a" }, spec: {} });
  expect(majors).toEqual(["1"]);
});
