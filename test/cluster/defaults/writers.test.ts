import { ConfigMap } from "kubactor";
import { expect, test } from "vitest";
import { createMetrics } from "../../../src/runtime/observability/metrics.ts";
import { isStatusWrite, isWrite } from "../../support/proxy.ts";
import { defineWidget } from "../../support/widget.ts";
import { conditionOf, createWorld, type World } from "../../support/world.ts";

const { Widget, controllerOf, looping, guarded } = defineWidget();
const publish = ({ kube, resource }: any) =>
  kube.apply(ConfigMap, { metadata: { name: "page" }, data: { size: String(resource.spec.size) } });

async function expectReported(world: World, metrics: any, target: string, message: RegExp) {
  await expect
    .poll(() => world.events())
    .toContainEqual(
      expect.objectContaining({ type: "Warning", reason: "WriteConflict", message: expect.stringMatching(message) }),
    );
  expect(await metrics.registry.metrics()).toMatch(
    new RegExp(`kubactor_write_conflicts_total{.*target="${target}"} [1-9]`),
  );
}

test("two processes with no election stop replacing each other's checkpoint, and say why", async () => {
  const world = await createWorld();
  const metrics = await createMetrics();
  let runs = 0;
  const controller = controllerOf({
    initial: "Publishing",
    states: {
      Publishing: { invoke: { src: Widget.task(() => runs++), onDone: "Live" } },
      Live: { tags: "ready", on: { "resource.changed": "Publishing", "dependents.changed": "Publishing" } },
    },
  });
  await world.start(controller, { metrics });
  await world.create(Widget, "a", { spec: { size: 1 } });
  await world.untilPhase(Widget, "a", "Live");
  await world.start(controller, { metrics });
  const message = /Another process of this controller \(field manager kubactor\/widget.*--leader-elect/;
  await world.untilCondition(Widget, "a", "Reconciling", {
    reason: "WriteConflict",
    message: expect.stringMatching(message),
  });
  await expectReported(world, metrics, "checkpoint", message);

  // Both still serve the object.
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.until(Widget, "a", { status: { phase: "Live", observedGeneration: 2 } });
  expect(runs).toBeLessThan(25);
});

test("a stranger who keeps reverting a child is named, and is answered less and less often", async () => {
  const world = await createWorld();
  const metrics = await createMetrics();
  await world.start(looping(publish, { owns: [ConfigMap] }), { metrics });
  await world.create(Widget, "a", { spec: { size: 1 } });
  const revert = async () => {
    await world.until(ConfigMap, "page", { data: { size: "1" } });
    const request = {
      method: "PATCH",
      patch: "merge",
      query: { fieldManager: "stranger" },
      body: { data: { size: "0" } },
    } as const;
    await world.admin.request(ConfigMap, { name: "page", namespace: world.namespace }, request);
  };
  for (let count = 0; count < 8; count++) await revert();
  const message = /^The field manager stranger keeps changing ConfigMap .*\/page/;
  await world.untilCondition(Widget, "a", "Reconciling", {
    reason: "WriteConflict",
    message: expect.stringMatching(message),
  });
  await expectReported(world, metrics, "child", message);
  await world.until(ConfigMap, "page", { data: { size: "1" } });
  // The first write made the child. Five repairs are free, and the waits after the next two are at least 0.5 and 1 s.
  const times = world.proxy.writes().flatMap(({ url, at }) => (url.includes("/configmaps/") ? at : []));
  expect(times.at(-1)! - times[6]!).toBeGreaterThanOrEqual(1500);

  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.until(ConfigMap, "page", { data: { size: "2" } });
});

test("a stranger who keeps changing our status fields is named too", async () => {
  const world = await createWorld();
  const metrics = await createMetrics();
  await world.start(
    looping(() => {}),
    { metrics },
  );
  await world.create(Widget, "a", { spec: { size: 1 } });
  const request = {
    method: "PATCH",
    patch: "merge",
    subresource: "status",
    query: { fieldManager: "stranger" },
  } as const;
  for (let count = 0; count < 6; count++) {
    await world.untilPhase(Widget, "a", "Ready");
    await world.admin.request(
      Widget,
      { name: "a", namespace: world.namespace },
      { ...request, body: { status: { phase: "Theirs" } } },
    );
  }
  await expectReported(world, metrics, "status", /^The field manager stranger keeps changing the status/);
  await world.untilCondition(Widget, "a", "Reconciling", { reason: "WriteConflict" });
});

test("many edits of the spec, each with its own write of the child, are no conflict", async () => {
  const world = await createWorld();
  await world.start(looping(publish, { owns: [ConfigMap] }));
  await world.create(Widget, "a", { spec: { size: 1 } });
  for (let size = 2; size < 12; size++) {
    await world.patch(Widget, "a", { spec: { size } });
    await world.until(Widget, "a", { status: { observedGeneration: size } });
  }
  expect([conditionOf(await world.get(Widget, "a"), "Reconciling"), await world.events()]).toEqual([undefined, []]);
});

test("an object that is edited before each of our writes arrives still gets its finalizer, its task and its clean-up", async () => {
  const world = await createWorld();
  const ran: string[] = [];
  await world.start(
    guarded(
      () => void ran.push("work"),
      () => void ran.push("clean-up"),
      { status: () => ({ result: "<a & b>" }) },
    ),
  );
  let edits = 0;
  world.proxy.intercept(isWrite, async (request) => {
    await world.patch(Widget, "a", { spec: { note: `edit ${++edits}` } });
    await request.pass();
  });
  await world.create(Widget, "a", { spec: { size: 1 } });
  await world.untilPhase(Widget, "a", "Ready");
  await world.delete(Widget, "a");
  await world.untilGone(Widget, "a");
  expect(ran).toEqual(["work", "clean-up"]);
});

test("a write that ignores edits of the spec still never undoes another writer's status", async () => {
  const world = await createWorld();
  await world.start(looping(() => {}));
  let count = 0;
  world.proxy.intercept(
    isStatusWrite,
    async (request) => {
      await world.patchStatus(Widget, "a", { theirs: `write ${++count}` });
      await request.pass();
    },
    5,
  );
  await world.create(Widget, "a", { spec: { size: 1 } });
  expect((await world.untilPhase(Widget, "a", "Ready")).status.theirs).toBe("write 5");
  expect(world.errors()).toEqual([]);
});
