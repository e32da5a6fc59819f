import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ClusterRole, ConfigMap, Deployment, NetworkPolicy, StatefulSet } from "kubactor";
import { describe, expect, test } from "vitest";
import { fromCallback, fromPromise } from "xstate";
import { z } from "zod";
import { defineWidget } from "../../support/widget.ts";
import { createWorld, gate, unique, type World } from "../../support/world.ts";

const { Widget, controllerOf, looping } = defineWidget();
const labels = { app: "db" };
const workload = {
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: "db", image: "db:1" }] } },
};
const writesTo = (world: World, plural: string) =>
  world.proxy.writes().filter(({ url }) => url.includes(`/${plural}/`));

async function edit(world: World, spec: object) {
  const { generation } = (await world.patch(Widget, "a", { spec })).metadata;
  await world.until(Widget, "a", { status: { phase: "Ready", observedGeneration: generation } });
}

describe("kube.apply", () => {
  test.for([
    ["ingress", { ingress: [{}] }],
    ["podSelector", { podSelector: { matchLabels: { app: "none" } } }],
    ["both", { ingress: [{}], podSelector: { matchLabels: { app: "none" } } }],
  ] as const)("restores the empty values of a deny-all NetworkPolicy (%s), and is then quiet", async ([, opening]) => {
    const world = await createWorld();
    const draft = { metadata: { name: "deny" }, spec: { podSelector: {}, ingress: [] } };
    await world.start(looping(({ kube }) => kube.apply(NetworkPolicy, draft), { owns: [NetworkPolicy] }));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.patch(NetworkPolicy, "deny", { spec: opening });
    await expect
      .poll(async () => (await world.get(NetworkPolicy, "deny")).spec)
      .toEqual({ podSelector: {}, policyTypes: ["Ingress"] });
    await edit(world, { size: 2 });
    expect(writesTo(world, "networkpolicies")).toHaveLength(2);
  });

  test("leaves alone the rules of an aggregated ClusterRole, and an empty value that the server has filled", async () => {
    const world = await createWorld();
    const name = unique("aggregated");
    const work = async ({ kube }: any) => {
      const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: name } }] };
      await kube.apply(ClusterRole, { metadata: { name }, aggregationRule, rules: [] });
      await kube.apply(Deployment, { metadata: { name: "db" }, spec: { ...workload, strategy: {} } });
    };
    await world.start(looping(work, { owns: [ClusterRole, Deployment] }));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
    await world.patch(ClusterRole, name, { rules });
    await edit(world, { size: 2 });
    expect((await world.get(ClusterRole, name)).rules).toEqual(rules);
    expect([writesTo(world, "clusterroles").length, writesTo(world, "deployments").length]).toEqual([1, 1]);
  });

  test.for([
    [StatefulSet, "updateStrategy", "OnDelete"],
    [Deployment, "strategy", "Recreate"],
  ] as const)("removes a defaulted field that would refuse a later apply ($2)", async ([kind, field, type]) => {
    const world = await createWorld();
    const work = ({ kube, resource }: any) =>
      kube.apply(kind, { metadata: { name: "db" }, spec: { ...workload, [field]: resource.spec.note && { type } } });
    await world.start(looping(work, { owns: [kind] }));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    const before = await world.get(kind, "db");
    await edit(world, { note: "switch" });
    const after = await world.get(kind, "db");
    expect([after.spec[field], after.metadata.uid]).toEqual([{ type }, before.metadata.uid]);
    await edit(world, { note: null });
    expect((await world.get(kind, "db")).spec[field]).toEqual(before.spec[field]);
  });

  test("stores each character as it is", async () => {
    const world = await createWorld();
    const text = "a\u0085b\u007f\u0080\u009f\u00a0 \u2028 \u2029\ufeff\ufffe\uffff\u0000\u001b😀";
    await world.start(
      looping(({ kube }) => kube.apply(ConfigMap, { metadata: { name: "text" }, data: { text } }), {
        owns: [ConfigMap],
      }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    expect((await world.get(ConfigMap, "text")).data.text).toBe(text);
  });

  test("with inherit takes over a predecessor's fields of a child that is cached", async () => {
    const world = await createWorld();
    const controller = looping(
      ({ kube }) => kube.apply(ConfigMap, { metadata: { name: "old" }, data: { a: "1" } }, { inherit: true }),
      {
        owns: [ConfigMap],
      },
    );
    await world.install(controller);
    const { uid } = (await world.create(Widget, "a")).metadata;
    const metadata = {
      labels: { "kubactor.dev/controller": controller.name },
      annotations: { "kubactor.dev/owner": "a" },
      ownerReferences: [{ apiVersion: Widget.apiVersion, kind: "Widget", name: "a", uid, controller: true }],
    };
    await world.create(ConfigMap, "old", { metadata, data: { a: "0", stale: "yes" } });
    await world.start(controller);
    await world.untilPhase(Widget, "a", "Ready");
    expect((await world.get(ConfigMap, "old")).data).toEqual({ a: "1" });
  });
});

test("an integer beyond 2^53 comes out as it went in: in another writer's status, and in a child", async () => {
  const loose = defineWidget({ spec: z.object({ id: z.unknown() }), status: z.object({ theirs: z.unknown() }) });
  const world = await createWorld();
  const copy = ({ kube, resource }: any) =>
    kube.apply(Deployment, {
      metadata: { name: "db" },
      spec: {
        ...workload,
        template: {
          ...workload.template,
          spec: { ...workload.template.spec, terminationGracePeriodSeconds: resource.spec.id },
        },
      },
    });
  const controller = loose.looping(copy, { owns: [Deployment] });
  await world.install(controller);
  const file = join(world.folder, "widget.json");
  writeFileSync(
    file,
    `{"apiVersion":"${loose.Widget.apiVersion}","kind":"Widget","metadata":{"name":"a"},"spec":{"id":9007199254740993}}`,
  );
  await world.kubectl("create", "-f", file);
  await world.kubectl(
    "patch",
    "-f",
    file,
    "--subresource=status",
    "--type=merge",
    "-p",
    '{"status":{"theirs":-9223372036854775807}}',
  );
  await world.start(controller);
  await world.untilPhase(loose.Widget, "a", "Ready");
  expect(await world.kubectl("get", "-f", file, "-o", "json")).toContain('"theirs": -9223372036854775807');
  expect(await world.kubectl("get", "deployment/db", "-o", "json")).toContain(
    '"terminationGracePeriodSeconds": 9007199254740993',
  );
});

test("kube.patch writes status through its subresource, beside the other fields", async () => {
  const world = await createWorld();
  await world.create(Deployment, "db", { spec: workload });
  await world.start(
    looping(({ kube }) => kube.patch(Deployment, "db", { spec: { replicas: 3 }, status: { replicas: 2 } })),
  );
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Ready");
  expect(await world.get(Deployment, "db")).toMatchObject({ spec: { replicas: 3 }, status: { replicas: 2 } });
});

test.for(["filter", "concerns", "trim"])("a later kube.watch of the same query has its own %s", async (option) => {
  const world = await createWorld();
  for (const name of ["one", "two"]) await world.create(ConfigMap, name, { data: { one: "1", two: "1" } });
  let runs = 0;
  const work = async ({ kube, resource }: any) => {
    const { note } = resource.spec;
    const options = {
      filter: ({ metadata }: any) => metadata.name === note,
      concerns: ({ object }: any) => object.metadata.name === note,
      trim: (object: any) => ({ ...object, data: { [note]: object.data[note] } }),
    };
    await kube.watch(ConfigMap, { [option]: options[option as "trim"] });
    runs++;
  };
  const status = ({ dependents, resource }: any) => ({
    result: dependents.get(ConfigMap, resource.spec.note)?.data[resource.spec.note],
  });
  await world.start(looping(work, { status }));
  await world.create(Widget, "a", { spec: { note: "one" } });
  await world.until(Widget, "a", { status: { result: "1" } });
  await edit(world, { note: "two" });
  const before = runs;
  await world.patch(ConfigMap, "two", { data: { two: "2" } });
  await world.until(Widget, "a", { status: { result: "2" } });
  expect(runs).toBeGreaterThan(before);
  await expect.poll(() => world.proxy.watching("/configmaps")).toBe(1);
});

test("emit in XState's own actors records an Event", async () => {
  const world = await createWorld();
  const promise = fromPromise(async ({ emit }) => emit({ type: "Promised", message: "From a promise." }));
  const callback = fromCallback(({ emit }) => emit({ type: "Called", warning: true }));
  await world.start(
    controllerOf({ initial: "Working", states: { Working: { invoke: [{ src: promise }, { src: callback }] } } }),
  );
  await world.create(Widget, "a");
  await expect
    .poll(async () => (await world.events()).map(({ type, reason, message }) => `${type} ${reason} ${message}`).sort())
    .toEqual(["Normal Promised From a promise.", "Warning Called Called"]);
});

test("a stranger's edit that our own write overtakes is still told apart by `when`", async () => {
  const world = await createWorld();
  const [edited, written] = [gate(), gate()];
  const work = async ({ kube, resource }: any) => {
    if (!resource.spec.note) return;
    await edited.passed;
    await kube.patch(ConfigMap, "shared", { data: { ours: resource.spec.note } });
    written.open();
  };
  const seen: unknown[] = [];
  const when = ({ previous, current }: any) => (seen.push([previous?.data.theirs, current?.data.theirs]), true);
  await world.create(ConfigMap, "shared", { data: { theirs: "old" } });
  await world.start(looping(work, { watches: [{ resource: ConfigMap, name: "shared", when }] }));
  await expect.poll(() => world.proxy.watching("/configmaps")).toBe(1);
  const resume = world.proxy.silence("/configmaps");
  await world.create(Widget, "a", { spec: { note: "write" } });
  await world.patch(ConfigMap, "shared", { data: { theirs: "new" } });
  edited.open();
  await written.passed;
  // That was our own write, which wakes nobody.
  seen.length = 0;
  resume();
  await expect.poll(() => seen).toEqual([["old", "new"]]);
});
