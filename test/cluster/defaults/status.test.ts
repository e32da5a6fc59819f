import { ConfigMap, externalResource } from "kubactor";
import { expect, test } from "vitest";
import { assign } from "xstate";
import { createMetrics } from "../../../src/runtime/observability/metrics.ts";
import { runCli } from "../../support/cli.ts";
import { defineWidget } from "../../support/widget.ts";
import { conditionOf, createWorld, unique, untilAborted, type World } from "../../support/world.ts";

const { Widget, controllerOf, guarded } = defineWidget();
const [group] = Widget.apiVersion.split("/");
const describeWidget = async (world: World) =>
  (await runCli(["describe", `widgets.${group}/a`], { KUBECONFIG: world.kubeconfigFor() })).stdout;
const untilEvent = (world: World, reason: string, message: RegExp) =>
  expect
    .poll(() => world.events())
    .toContainEqual(expect.objectContaining({ reason, message: expect.stringMatching(message) }));

test("after an invalid edit the machine goes on with the last valid spec, and kstatus reads it as failed", async () => {
  const world = await createWorld();
  const sizes: number[] = [];
  const backUp = Widget.task(({ resource }) => void sizes.push(resource.spec.size));
  const source = ({ dependents }: any) => dependents.get(ConfigMap, "source")?.data.value;
  await world.start(
    controllerOf(
      {
        initial: "Resting",
        on: { Go: ".BackingUp", "resource.changed": ".BackingUp" },
        states: {
          Resting: { tags: "ready", after: { 100: "BackingUp" } },
          BackingUp: { tags: "idempotent", invoke: { src: backUp, onDone: "Resting" } },
        },
      },
      {
        watches: [{ resource: ConfigMap, refs: ({ spec }: any) => [spec.note] }],
        status: (context: any) => ({ result: source(context) }),
      },
    ),
  );
  await world.create(Widget, "a", { spec: { size: 2, note: "source" } });
  await world.untilCondition(Widget, "a", "Ready");
  await world.patch(Widget, "a", { spec: { size: 13 } });
  await world.untilCondition(Widget, "a", "Stalled", { reason: "InvalidSpec", message: "spec.size: is unlucky" });
  expect((await world.get(Widget, "a")).status.observedGeneration).toBe(2);

  sizes.length = 0;
  await expect.poll(() => sizes.slice(0, 3)).toEqual([2, 2, 2]);
  await world.create(ConfigMap, "source", { data: { value: "seen" } });
  await world.until(Widget, "a", { status: { result: "seen" } });
  expect(await world.command(Widget, "a", "Go")).toMatchObject({
    outcome: "refused",
    reason: expect.stringContaining("is unlucky"),
  });

  await world.patch(Widget, "a", { spec: { size: 3 } });
  await world.untilCondition(Widget, "a", "Ready", { status: "True", observedGeneration: 3 });
  expect([sizes.at(-1), conditionOf(await world.get(Widget, "a"), "Stalled")]).toEqual([3, undefined]);
});

/** The README's chart, with a result as large as the spec says. */
const publishing = (more: object = {}, states: object = {}) =>
  controllerOf({
    initial: "Publishing",
    ...more,
    states: {
      Publishing: {
        tags: "idempotent",
        invoke: {
          src: Widget.task(({ resource }) => "x".repeat(resource.spec.size)),
          onDone: { target: "Live", actions: assign({ url: ({ event }: any) => event.output }) },
        },
      },
      Live: { tags: "ready", on: { "resource.changed": "Publishing" } },
      ...states,
    },
  });

test("correcting the spec clears InvalidContext, in a state that does not take changes", async () => {
  const world = await createWorld();
  await world.start(publishing());
  await world.create(Widget, "a", { spec: { size: 200_000 } });
  await world.untilCondition(Widget, "a", "Stalled", { reason: "InvalidContext" });
  await world.patch(Widget, "a", { spec: { size: 5 } });
  await world.untilCondition(Widget, "a", "Ready", { status: "True", observedGeneration: 2 });
});

test("an object with no room for its checkpoint says so, and is still cleaned up", async () => {
  const world = await createWorld();
  let cleaned = 0;
  const states = {
    Cleaning: { invoke: { src: Widget.task(() => cleaned++), onDone: "Gone" } },
    Gone: { type: "final" },
  };
  await world.start(publishing({ on: { "resource.deleting": ".Cleaning" } }, states), {
    timing: { retry: [500, 2000] },
  });
  await world.create(Widget, "a", { spec: { size: 125_000, note: "n".repeat(1_480_000) } });
  await untilEvent(world, "UpdateFailed", /too large/);
  await world.untilCondition(Widget, "a", "Stalled", {
    reason: "StatusRefused",
    message: expect.stringContaining("too large"),
  });
  expect(await describeWidget(world)).toMatch(/Why: .*too large/);
  await world.delete(Widget, "a");
  await world.untilGone(Widget, "a");
  expect(cleaned).toBe(1);
});

test.for(["Invalid", "Forbidden"])(
  "a policy that refuses status as %s is told of in an Event and by describe",
  async (reason) => {
    const world = await createWorld();
    const controller = guarded(
      () => {},
      () => {},
    );
    await world.install(controller);
    const name = unique("frozen");
    const [Policy, Binding] = ["", "Binding"].map((end) =>
      externalResource("admissionregistration.k8s.io/v1", `ValidatingAdmissionPolicy${end}`),
    );
    const resourceRules = [
      { apiGroups: [group], apiVersions: ["*"], resources: ["widgets/status"], operations: ["UPDATE"] },
    ];
    const validations = [
      { expression: `object.metadata.namespace != "${world.namespace}"`, message: "Status is frozen", reason },
    ];
    await world.create(Policy!, name, { spec: { matchConstraints: { resourceRules }, validations } });
    await world.create(Binding!, name, { spec: { policyName: name, validationActions: ["Deny"] } });
    await world.create(Widget, "a");
    await expect
      .poll(() => world.patchStatus(Widget, "a", { theirs: unique("try") }).then(() => "", String))
      .toContain("Status is frozen");

    await world.start(controller);
    await untilEvent(world, "UpdateFailed", /Status is frozen/);
    expect(await describeWidget(world)).toMatch(/Why: .*Status is frozen/);
    expect(world.errors().join()).not.toContain("Grant that right");
    await world.delete(Widget, "a");
    await world.untilGone(Widget, "a");
  },
);

test("a failing task in a ready state leaves Ready with the state's reason", async () => {
  const world = await createWorld();
  const src = Widget.task(() => Promise.reject(new Error("The probe is down.")));
  await world.start(controllerOf({ initial: "Live", states: { Live: { tags: "ready", invoke: { src } } } }));
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Reconciling", { reason: "TaskFailed", message: "The probe is down." });
  expect(conditionOf(await world.get(Widget, "a"), "Ready")).toMatchObject({
    status: "True",
    reason: "Live",
    message: "",
  });
});

test("the metrics count, and judge, each parallel region by itself", async () => {
  const world = await createWorld();
  const metrics = await createMetrics();
  const hang = Widget.task(({ signal }) => untilAborted(signal));
  const { runtime } = await world.start(
    controllerOf({
      type: "parallel",
      states: {
        Serving: { initial: "Up", states: { Up: { tags: "ready", on: { Stop: "Down" } }, Down: {} } },
        Backup: { initial: "Running", states: { Running: { invoke: { src: hang } } } },
        Tuning: { initial: "Idle", states: { Idle: { on: { Go: { target: "Idle", reenter: true } } } } },
      },
    }),
    { metrics },
  );
  const read = async (series: string, ...names: string[]) => {
    runtime.updateGauges();
    const { values } = await metrics.registry.getSingleMetric(series)!.get();
    return values.map(({ labels, value }: any) => [...names.map((name) => labels[name]), value].join(" ")).sort();
  };
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Ready");
  for (let count = 0; count < 3; count++) await world.command(Widget, "a", "Go");
  await expect
    .poll(() => read("kubactor_transitions_total", "state"))
    .toEqual(["Backup.Running 1", "Serving.Up 1", "Tuning.Idle 4"]);
  const healths = () => read("kubactor_objects", "state", "health");
  expect(await healths()).toEqual(["Backup.Running working 1", "Serving.Up ready 1", "Tuning.Idle resting 1"]);
  await world.command(Widget, "a", "Stop");
  await expect.poll(healths).toEqual(["Backup.Running working 1", "Serving.Down waiting 1", "Tuning.Idle resting 1"]);
});
