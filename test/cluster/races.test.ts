import { ConfigMap, externalResource, Secret } from "kubactor";
import { of } from "rxjs";
import { describe, expect, test } from "vitest";
import { buildCrds } from "../../src/cli/commands/crds.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { isStatusWrite, isWrite } from "../support/proxy.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, gate, untilAborted } from "../support/world.ts";

const { Widget, controllerOf, looping } = defineWidget();

describe("Guarantee 1, level-triggered: what arrives while a state is being stored comes before its task", () => {
  test.for([
    ["a change", (world: any) => world.patch(Widget, "a", { spec: { size: 2 } }), { phase: "Changed" }],
    ["a deletion", (world: any) => world.delete(Widget, "a"), { phase: "Leaving" }],
    [
      "a pause",
      (world: any) => world.patch(Widget, "a", { metadata: { annotations: { "kubactor.dev/paused": "true" } } }),
      { conditions: [{}, {}, { type: "Paused" }] },
    ],
  ] as const)("%s", async ([, interfere, status]) => {
    const world = await createWorld();
    let runs = 0;
    await world.start(
      controllerOf({
        initial: "Working",
        states: {
          Working: {
            invoke: { src: Widget.task(() => runs++) },
            on: { "resource.changed": "Changed", "resource.deleting": "Leaving" },
          },
          Changed: {},
          Leaving: {},
        },
      }),
    );
    world.proxy.intercept(
      isStatusWrite,
      (request) => request.delayAnswer(() => interfere(world).then(() => world.settled())),
      1,
    );
    await world.create(Widget, "a");
    await world.until(Widget, "a", { status });
    await world.settled();
    expect(runs).toBe(0);
  });
});

describe("Guarantee 1, level-triggered: a stranger's edit is not mistaken for our own write", () => {
  test.for([
    ["that changes nothing", { ours: "1" }, false],
    ["that overtakes the watch", { ours: "2" }, true],
  ] as const)("beside a patch %s", async ([, data, lagging]) => {
    const world = await createWorld();
    await world.create(ConfigMap, "shared", { data: { ours: "1" } });
    let [runs, resume] = [0, () => {}];
    await world.start(
      looping(({ kube }) => ++runs === 1 && kube.patch(ConfigMap, "shared", { data }), {
        watches: [{ resource: ConfigMap, map: () => [{ name: "a" }] }],
      }),
    );
    await expect.poll(() => world.proxy.watching("/configmaps")).toBe(1);
    world.proxy.intercept(
      (seen) => isWrite(seen) && seen.url.includes("/configmaps"),
      async (request) => {
        if (lagging) resume = world.proxy.silence("/configmaps");
        await world.patch(ConfigMap, "shared", { data: { theirs: "1" } });
        await world.settled();
        await request.pass();
      },
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    resume();
    await expect.poll(() => runs).toBe(2);
  });
});

describe("Guarantee 5, one object, one actor", () => {
  test("an object nested deep enough to overflow the stack stops no other", async () => {
    const world = await createWorld();
    const controller = looping(() => {});
    await world.install(controller);
    await world.create(Widget, "a-deep");
    const data = `${"[".repeat(9000)}${"]".repeat(9000)}`;
    await world.kubectl(
      "patch",
      `widgets.${Widget.apiVersion.split("/")[0]}/a-deep`,
      "--subresource=status",
      "--type=merge",
      "-o",
      "name",
      "-p",
      `{"status":{"command":{"id":"1","type":"Go","data":${data}}}}`,
    );
    await world.create(Widget, "healthy");
    await world.start(controller);
    await world.untilPhase(Widget, "healthy", "Ready");
    await world.delete(Widget, "a-deep").catch(() => {});
  });

  test("an object whose status may not be written keeps no other from starting", async () => {
    const world = await createWorld();
    const controller = looping(() => {});
    await world.install(controller);
    for (const name of ["a", "b", "c"]) await world.create(Widget, name);
    world.proxy.intercept(
      ({ url }) => /\/[ab]\/status/.test(url),
      (request) => request.answer(403),
    );
    await world.start(controller);
    await world.untilPhase(Widget, "c", "Ready");
  });

  test("an object that matches again waits for the task of its former actor", async () => {
    const world = await createWorld();
    const release = gate();
    let runs = 0;
    const work = ({ signal }: any) => (runs++, untilAborted(signal).catch(() => release.passed));
    await world.start(looping(work, { selector: { matchLabels: { on: "yes" } } }));
    await world.create(Widget, "a", { metadata: { labels: { on: "yes" } } });
    await expect.poll(() => runs).toBe(1);
    for (const on of ["no", "yes"]) await world.patch(Widget, "a", { metadata: { labels: { on } } });
    await world.settled();
    expect(runs).toBe(1);
    release.open();
    await expect.poll(() => runs).toBe(2);
  });

  test("a watch that a task cannot have fails that task, and frees its slot", async () => {
    const world = await createWorld();
    await world.start(looping(({ kube, resource }) => resource.spec.note && kube.watch(Secret), { concurrency: 1 }));
    world.proxy.intercept(
      ({ url }) => url.includes("/secrets"),
      (request) => request.answer(403),
    );
    await world.create(Widget, "watcher", { spec: { note: "watches" } });
    await world.untilCondition(Widget, "watcher", "Reconciling", { message: "injected 403" });
    await world.create(Widget, "other");
    await world.untilPhase(Widget, "other", "Ready");
  });
});

test("a busy dependent does not undo a failing task's backoff, and a change of the resource does", async () => {
  const world = await createWorld();
  let runs = 0;
  const controller = looping(() => Promise.reject(new Error(`attempt ${++runs}`)), {
    watches: [{ resource: ConfigMap, map: () => [{ name: "a" }] }],
  });
  await world.start(controller, { timing: { taskRetry: [3_600_000, 3_600_000] } });
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Reconciling");
  for (const name of ["one", "two", "three"]) await world.create(ConfigMap, name);
  await world.settled();
  expect(runs).toBe(1);
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await expect.poll(() => runs).toBe(2);
});

test("after a restart, an edited object does not queue behind the re-checks, and they still finish", async () => {
  const world = await createWorld();
  const names = Array.from({ length: 20 }, (_, index) => `w${10 + index}`);
  const first = await world.start(looping(() => {}));
  for (const name of names) await world.create(Widget, name);
  for (const name of names) await world.untilPhase(Widget, name, "Ready");
  await first.stop();

  const slow = gate();
  const served: string[] = [];
  await world.start(looping(({ resource }) => (served.push(resource.metadata.name), slow.passed), { concurrency: 1 }));
  await world.settled();
  await world.patch(Widget, "w29", { spec: { size: 2 } });
  await world.settled();
  slow.open();
  await expect.poll(() => new Set(served).size).toBe(20);
  expect(served[1]).toBe("w29");
});

test('a resume: "fail" task that an orderly shutdown kept from starting runs in the next process', async () => {
  const world = await createWorld();
  const finish = gate();
  const seen: unknown[] = [];
  const fragile = Widget.task(async () => void seen.push((await world.get(Widget, "a")).status.machine.tasks), {
    resume: "fail",
  });
  const controller = controllerOf({
    initial: "One",
    states: {
      One: { invoke: { src: Widget.task(() => finish.passed), onDone: "Two" } },
      Two: { invoke: { src: fragile, onDone: "Done", onError: "Failed" } },
      Done: {},
      Failed: {},
    },
  });
  const first = await world.start(controller);
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "One");
  await world.settled();
  const stopped = first.stop(60_000);
  finish.open();
  await stopped;
  await world.start(controller);
  await world.untilPhase(Widget, "a", "Done");
  // The mark is gone before the task starts, so a crash from here on does give Interrupted.
  expect(seen).toEqual([{ "Two/task": { runId: expect.any(String) } }]);
});

test("an observable that ends starts anew when its idempotent state is entered again", async () => {
  const world = await createWorld();
  let subscriptions = 0;
  const invoke = {
    src: Widget.observable(() => of(subscriptions++)),
    onDone: [
      { guard: () => subscriptions > 5, target: "Done" },
      { target: "Listening", reenter: true },
    ],
  };
  await world.start(
    controllerOf({ initial: "Listening", states: { Listening: { tags: "idempotent", invoke }, Done: {} } }),
  );
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Done");
});

test("an unknown status field that begins with `machine` is not taken for a pruned checkpoint", async () => {
  const world = await createWorld();
  await world.start(looping(() => {}, { status: () => ({ machineType: "large" }) }));
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Stalled", { reason: "StatusRefused" });
});

describe("a child in another namespace", () => {
  async function setUp(adopt = false) {
    const world = await createWorld();
    const own = defineWidget();
    const elsewhere = await world.addNamespace();
    const controller = own.looping(
      ({ kube }) => kube.apply(ConfigMap, { metadata: { name: "child", namespace: elsewhere } }, { adopt }),
      { owns: [ConfigMap] },
    );
    await world.start(controller, { scope: {} });
    await world.create(own.Widget, "a");
    await world.untilPhase(own.Widget, "a", "Ready");
    return { world, controller, Owner: own.Widget, elsewhere, child: () => world.get(ConfigMap, "child", elsewhere) };
  }

  test("is not adopted away from its owner", async () => {
    const { world, Owner } = await setUp(true);
    await world.create(Owner, "rival");
    await world.untilCondition(Owner, "rival", "Reconciling", {
      message: expect.stringContaining(`belongs to ${world.namespace}/a of widget.`),
    });
  });

  test("outlives an owner that is deleted with --cascade=orphan", async () => {
    const { world, Owner, child } = await setUp();
    await world.admin.request(
      Owner,
      { name: "a", namespace: world.namespace },
      { method: "DELETE", body: { propagationPolicy: "Orphan" } },
    );
    // What the garbage collector does, where there is one.
    await world.patch(Owner, "a", { metadata: { finalizers: null } }).catch(() => {});
    await expect.poll(async () => (await child()).metadata.labels).toBeUndefined();
  });

  test("stays when the owner's version is no longer served, since the owner lives on", async () => {
    const { world, controller, Owner, elsewhere, child } = await setUp();
    const [crd] = structuredClone(buildCrds([controller])) as any[];
    const [version] = crd.spec.versions;
    crd.spec.versions = [
      { ...version, served: false },
      { ...version, name: "v2", storage: false },
    ];
    // With the watches silent, the actor learns of this from its own requests.
    world.proxy.silence("/widgets");
    await installCrd(world.admin, crd);
    await expect.poll(() => world.get(Owner, "a").catch(() => "unserved")).toBe("unserved");
    world.proxy.intercept(
      (seen) => isWrite(seen) && seen.url.includes("/configmaps"),
      (request) => request.answer(403),
      1,
    );
    await world.admin.request(
      ConfigMap,
      { name: "child", namespace: elsewhere },
      { method: "PATCH", patch: "merge", body: { metadata: { annotations: { "kubactor.dev/applied": "edited" } } } },
    );
    await expect.poll(world.errors).toContainEqual(expect.stringContaining("Cannot update a Widget"));
    await expect
      .poll(
        () => world.proxy.requests.filter(({ method, url }) => method === "GET" && url.endsWith("/widgets/a")).length,
      )
      .toBeGreaterThan(3);
    expect(await child()).toBeDefined();
    expect(await world.get(externalResource(Owner.apiVersion.replace("v1", "v2"), "Widget"), "a")).toBeDefined();
  });
});
