import { ConfigMap } from "kubactor";
import { expect, test } from "vitest";
import { defineTraced } from "../../fixtures/traced.ts";
import { startCli } from "../../support/cli.ts";
import { startCollector, TRACE_OF_AN_APP } from "../../support/collector.ts";
import { createWorld, unique } from "../../support/world.ts";

async function setUp() {
  const group = `${unique("trace")}.test`;
  const [world, collector, kinds] = [await createWorld(), await startCollector(), defineTraced(group)];
  const start = () =>
    startCli(["run", "test/fixtures/traced.ts", "--group", group, "-n", world.namespace], {
      ...collector.env,
      KUBECONFIG: world.kubeconfigFor(),
    });
  return { world, collector, start, ...kinds };
}

test("two processes in turn send one whole trace to an OTLP receiver", async () => {
  const { world, collector, start, App, Volume, Registry, controllers } = await setUp();
  await world.install(...controllers);
  const first = start();
  await world.create(Registry, "main", { spec: {} });
  await world.untilPhase(Registry, "main", "Open");
  await world.create(App, "a", { spec: { size: 1 } });
  await world.untilPhase(Volume, "a", "Waiting");
  await first.kill("SIGTERM");

  const second = start();
  await world.create(ConfigMap, "disk");
  await world.untilPhase(App, "a", "Ready");
  await expect.poll(() => collector.named("Registry Add")).toHaveLength(1);
  const { stdout, stderr } = await second.kill("SIGTERM");

  const root = collector.named("App start")[0]!;
  expect(collector.outline(root)).toEqual(TRACE_OF_AN_APP);
  const trace = collector.spans.filter(({ traceId }) => traceId === root.traceId);
  expect(trace.filter((span) => !collector.parentOf(span))).toEqual([root]);
  expect(collector.named("PATCH volumes").map((span) => collector.parentOf(span)?.name)).toEqual(["task volume"]);
  expect((await world.get(ConfigMap, "a-layout")).metadata.annotations).not.toHaveProperty([
    "kubactor.dev/traceparent",
  ]);
  expect((stdout + stderr).split("\n").find((line) => line.includes("Formatting."))).toContain(root.traceId);
});
