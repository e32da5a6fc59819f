import { ConfigMap, defineController, externalResource, Secret } from "kubactor";
import { describe, expect, test } from "vitest";
import { assign, createMachine } from "xstate";
import { isStatusWrite } from "../support/proxy.ts";
import { defineWidget } from "../support/widget.ts";
import { conditionOf, createWorld, gate } from "../support/world.ts";

const { Widget, controllerOf, looping, guarded } = defineWidget();

const tracing = (ran: unknown[], options: object = {}) =>
  guarded(
    () => void ran.push("work"),
    () => void ran.push("clean-up"),
    options,
  );

describe("bad input", () => {
  test("a spec that does not fit stalls its object, naming the field, until it is corrected", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(tracing(ran));
    await world.create(Widget, "bad", { spec: { size: 13 } });
    await world.kubectl("wait", "--for=condition=Stalled", `widgets.${Widget.apiVersion.split("/")[0]}/bad`);
    const object = await world.get(Widget, "bad");
    expect(conditionOf(object, "Stalled")).toMatchObject({ reason: "InvalidSpec", message: "spec.size: is unlucky" });
    expect([ran, object.metadata.finalizers]).toEqual([[], undefined]);

    await world.create(Widget, "good");
    await world.untilPhase(Widget, "good", "Ready");
    await world.patch(Widget, "bad", { spec: { size: 12 } });
    expect(conditionOf(await world.untilPhase(Widget, "bad", "Ready"), "Stalled")).toBeUndefined();
  });

  test.for([
    ["the last valid spec", false, 1],
    ["the spec unparsed, after a restart", true, 13],
  ] as const)("an object whose spec no longer fits is still cleaned up, with %s", async ([, restarts, size]) => {
    const world = await createWorld();
    let spec: unknown;
    const controller = guarded(
      () => {},
      ({ resource }) => void (spec = resource.spec),
    );
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.patch(Widget, "a", { spec: { size: 13 } });
    await world.untilCondition(Widget, "a", "Stalled");
    if (restarts) await first.stop().then(() => world.start(controller));
    expect(await world.command(Widget, "a", "Go")).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("is unlucky"),
    });
    await world.delete(Widget, "a");
    await world.untilGone(Widget, "a");
    expect(spec).toEqual({ size });
  });

  test.for([
    ["not JSON", { when: new Date() }, "context.result.when is of the class Date"],
    ["over its cap", "x".repeat(200_000), "over the limit of 131072"],
  ] as const)(
    "a context that is %s stalls the object, keeps the last good checkpoint, and does not block deletion",
    async ([, output, message]) => {
      const world = await createWorld();
      let runs = 0;
      const finish = gate();
      const work = Widget.task(() => (runs++, finish.passed.then(() => output)));
      await world.start(
        controllerOf({
          context: { result: "good" },
          initial: "Working",
          on: { "resource.deleting": ".Gone" },
          states: {
            Working: {
              invoke: {
                src: work,
                onDone: { target: "Done", actions: assign({ result: ({ event }: any) => event.output }) },
              },
            },
            Done: {},
            Gone: { type: "final" },
          },
        }),
      );
      await world.create(Widget, "a");
      const { writeId: _, ...good } = (await world.untilPhase(Widget, "a", "Working")).status.machine;
      finish.open();
      await world.untilCondition(Widget, "a", "Stalled", {
        reason: "InvalidContext",
        message: expect.stringContaining(message),
      });
      // An edit may have removed the cause, so the task runs once more.
      await world.patch(Widget, "a", { spec: { size: 2 } });
      await expect.poll(() => runs).toBe(2);
      await world.untilCondition(Widget, "a", "Stalled", { reason: "InvalidContext", observedGeneration: 2 });
      await world.settled();
      expect((await world.get(Widget, "a")).status.machine).toEqual({ ...good, writeId: expect.any(String) });
      expect(runs).toBe(2);
      await world.delete(Widget, "a");
      await world.untilGone(Widget, "a");
    },
  );

  test.for([
    ["of the wrong type", { count: "many" }, "status.count"],
    ["unknown to the CRD", { surprise: 1 }, "status.surprise"],
    ["too large", { result: "x".repeat(2_000_000) }, "large"],
  ] as const)("a status field that is %s shows as Stalled, and the machine carries on", async ([, fields, message]) => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(tracing(ran, { status: () => fields }));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.untilCondition(Widget, "a", "Stalled", {
      reason: "StatusRefused",
      message: expect.stringContaining(message),
    });
    await world.settled();
    const writes = world.proxy.writes().length;
    await world.patch(Widget, "a", { metadata: { labels: { another: "pass" } } });
    await world.settled();
    expect(world.proxy.writes()).toHaveLength(writes);
    await world.delete(Widget, "a");
    await world.untilGone(Widget, "a");
    expect(ran).toEqual(["work", "clean-up"]);
  });
});

describe("status", () => {
  test("a new object is not taken to be up to date before any controller has seen it", async () => {
    const world = await createWorld();
    await world.install(looping(() => {}));
    await world.create(Widget, "a");
    expect((await world.get(Widget, "a")).status).toEqual({ observedGeneration: -1 });
  });

  test("a projection that is never the same twice does not make the actor write for ever", async () => {
    const world = await createWorld();
    let count = 0;
    await world.start(looping(() => {}, { status: () => ({ count: count++ }) }));
    world.proxy.intercept(isStatusWrite, (request) => request.delayAnswer(() => world.settled()));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.settled();
    await world.settled();
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test.for([{}, { trim: (object: any) => ({ ...object, metadata: {} }) }])(
    "a write leaves other managers' fields theirs (%#)",
    async (options) => {
      const world = await createWorld();
      await world.start(looping(() => {}, options));
      const metadata = { name: "a", labels: { a: "b" }, annotations: { c: "d" } };
      const body = { apiVersion: Widget.apiVersion, kind: "Widget", metadata, spec: { size: 2 } };
      const request = { method: "PATCH", patch: "apply", query: { fieldManager: "gitops" }, body } as const;
      const applied = await world.admin.request(Widget, { name: "a", namespace: world.namespace }, request);
      expect((await world.untilPhase(Widget, "a", "Ready")).metadata.managedFields[0]).toEqual(
        applied.metadata.managedFields?.[0],
      );
    },
  );

  test("a stranger's edit of a projected field is undone", async () => {
    const world = await createWorld();
    await world.start(looping(() => {}));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.patchStatus(Widget, "a", { phase: "Wrong", conditions: null });
    await world.untilCondition(Widget, "a", "Ready");
    expect((await world.get(Widget, "a")).status.phase).toBe("Ready");
  });
});

describe("commands", () => {
  const switching = (work: () => unknown = () => {}, options: object = {}) =>
    controllerOf(
      {
        initial: "Checking",
        states: {
          Checking: { tags: "idempotent", invoke: { src: Widget.task(work), onDone: "Off" } },
          Off: { on: { Go: "On", Set: { actions: assign({ result: ({ event }: any) => event.data.value }) } } },
          On: { on: { Stop: "Off" } },
        },
      },
      { status: ({ result }: any) => ({ result }), ...options },
    );

  test("one is cleared in the same write as its transition, and a refused one says why", async () => {
    const world = await createWorld();
    await world.start(switching());
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Off");
    await world.command(Widget, "a", "Go", { ifGeneration: 1 });
    const [, write, ...more] = world.proxy.writes();
    const { status } = JSON.parse(write!.body);
    expect([status.phase, status.command, status.machine.lastCommand.outcome, more]).toEqual([
      "On",
      undefined,
      "accepted",
      [],
    ]);

    expect(await world.command(Widget, "a", "Go")).toMatchObject({
      outcome: "refused",
      reason: "On does not accept Go.",
    });
    await world.command(Widget, "a", "Stop");
    await world.command(Widget, "a", "Set", { data: { value: "given" } });
    expect((await world.get(Widget, "a")).status).toMatchObject({ phase: "Off", result: "given" });
  });

  test("one waits while the machine is in idempotent states", async () => {
    const world = await createWorld();
    const finish = gate();
    await world.start(switching(() => finish.passed));
    await world.create(Widget, "a");
    await world.settled();
    const outcome = world.command(Widget, "a", "Go");
    await world.settled();
    finish.open();
    expect(await outcome).toMatchObject({ outcome: "accepted" });
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test("one that arrives together with a change is refused, unless it names the new generation", async () => {
    const world = await createWorld();
    const first = await world.start(switching());
    for (const name of ["blind", "stale", "informed"]) await world.create(Widget, name);
    for (const name of ["blind", "stale", "informed"]) await world.untilPhase(Widget, name, "Off");
    await first.stop();
    for (const [name, ifGeneration] of Object.entries({ blind: undefined, stale: 1, informed: 2 })) {
      await world.patch(Widget, name, { spec: { size: 2 } });
      await world.patchStatus(Widget, name, { command: { id: "1", type: "Go", ifGeneration } });
    }
    await world.start(switching());
    const refused = (reason: string) => ({
      status: {
        phase: "Off",
        machine: { lastCommand: { outcome: "refused", reason: expect.stringContaining(reason) } },
      },
    });
    await world.until(Widget, "blind", refused("changed as the command arrived"));
    await world.until(Widget, "stale", refused("meant for generation 1"));
    await world.untilPhase(Widget, "informed", "On");
  });

  test("another status field can be mapped onto commands", async () => {
    const world = await createWorld();
    const commands = {
      read: ({ status }: any) => status?.action && { type: status.action },
      clear: () => ({ action: undefined }),
    };
    await world.start(switching(undefined, { commands }));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Off");
    for (const [action, phase] of [
      ["Go", "On"],
      ["Stop", "Off"],
      ["Go", "On"],
    ] as const) {
      await world.patchStatus(Widget, "a", { action });
      expect((await world.untilPhase(Widget, "a", phase)).status.action).toBeUndefined();
    }
  });
});

describe("deletion", () => {
  test("a machine with no clean-up gets no finalizer, and does not put back what is being deleted", async () => {
    const world = await createWorld();
    await world.start(
      looping(({ kube }) => kube.apply(ConfigMap, { metadata: { name: "child" } }), { owns: [ConfigMap] }),
    );
    await world.create(Widget, "a", { metadata: { finalizers: ["example.com/theirs"] } });
    expect((await world.untilPhase(Widget, "a", "Ready")).metadata.finalizers).toEqual(["example.com/theirs"]);
    await world.delete(Widget, "a");
    await world.settled();
    await world.delete(ConfigMap, "child");
    await world.settled();
    expect(await world.get(ConfigMap, "child")).toBeUndefined();
  });

  test("a deletion made while no controller ran is cleaned up", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    const first = await world.start(tracing(ran));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await first.stop();
    await world.delete(Widget, "a");
    await world.start(tracing(ran));
    await world.untilGone(Widget, "a");
    expect([ran, world.errors()]).toEqual([["work", "clean-up"], []]);
  });

  test("a predecessor's finalizer is replaced by ours, or stands in for it on an object that is already being deleted", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    const controller = tracing(ran, { finalizer: { name: "example.com/new", replaces: ["example.com/old"] } });
    await world.install(controller);
    for (const name of ["alive", "dying"]) {
      await world.create(Widget, name, { metadata: { finalizers: ["example.com/old"] } });
    }
    await world.delete(Widget, "dying");
    await world.start(controller);
    expect((await world.untilPhase(Widget, "alive", "Ready")).metadata.finalizers).toEqual(["example.com/new"]);
    await world.untilGone(Widget, "dying");
    expect(ran.sort()).toEqual(["clean-up", "work"]);
  });

  test("a predecessor's finalizer is simply removed by a machine with no clean-up", async () => {
    const world = await createWorld();
    await world.start(looping(() => {}, { finalizer: { replaces: ["example.com/old"] } }));
    await world.create(Widget, "a", { metadata: { finalizers: ["example.com/old"] } });
    expect((await world.untilPhase(Widget, "a", "Ready")).metadata.finalizers).toBeUndefined();
  });

  test.for([
    ["selector", { selector: { matchLabels: { managed: "yes" } } }],
    ["filter", { filter: ({ metadata }: any) => metadata.labels?.managed === "yes" }],
  ] as const)(
    "with cleanUpUnmatched, an object that stops matching the %s is treated as deleted, also while no controller runs",
    async ([, given]) => {
      const narrowing = { ...given, cleanUpUnmatched: true };
      const world = await createWorld();
      const ran: string[] = [];
      const label = (managed: string) => world.patch(Widget, "a", { metadata: { labels: { managed } } });
      const released = () =>
        expect.poll(async () => (await world.get(Widget, "a")).metadata.finalizers).toBeUndefined();
      const first = await world.start(tracing(ran, narrowing));
      await world.create(Widget, "a");
      await world.settled();
      expect(world.proxy.writes()).toEqual([]);

      await label("yes");
      await world.untilPhase(Widget, "a", "Ready");
      await label("no");
      await released();
      await label("yes");
      await world.untilPhase(Widget, "a", "Ready");
      await first.stop();
      await label("no");
      await world.start(tracing(ran, narrowing));
      await released();
      expect(ran).toEqual(["work", "clean-up", "work", "clean-up"]);
    },
  );
});

test("the paused annotation suspends an actor, visibly, until it is removed", async () => {
  const world = await createWorld();
  const finish = gate();
  const ran: string[] = [];
  await world.start(
    controllerOf({
      initial: "One",
      states: {
        One: { invoke: { src: Widget.task(() => (ran.push("one"), finish.passed)), onDone: "Two" } },
        Two: { invoke: { src: Widget.task(() => void ran.push("two")), onDone: "Done" }, on: { Go: "Done" } },
        Done: { on: { "resource.changed": "Changed" } },
        Changed: {},
      },
    }),
  );
  const pause = (name: string, value: string | null) =>
    world.patch(Widget, name, { metadata: { annotations: { "kubactor.dev/paused": value } } });
  await world.create(Widget, "a");
  await expect.poll(() => ran).toEqual(["one"]);
  await pause("a", "true");
  await world.untilCondition(Widget, "a", "Paused");
  finish.open();
  await world.untilPhase(Widget, "a", "Two");
  await world.patch(Widget, "a", { spec: { size: 2 } });
  expect(await world.command(Widget, "a", "Go")).toMatchObject({
    outcome: "refused",
    reason: "The resource is paused.",
  });
  await world.create(Widget, "born-paused", { metadata: { annotations: { "kubactor.dev/paused": "true" } } });
  await world.untilCondition(Widget, "born-paused", "Paused");
  expect(ran).toEqual(["one"]);

  await pause("a", null);
  expect(conditionOf(await world.untilPhase(Widget, "a", "Changed"), "Paused")).toBeUndefined();
  expect(ran).toEqual(["one", "two"]);
});

describe("a checkpoint in memory", () => {
  const machineOf = (task: unknown) =>
    createMachine({
      initial: "Working",
      states: {
        Working: { tags: "idempotent", invoke: { src: task, onDone: "Ready" } },
        Ready: { tags: "ready", on: { "resource.changed": "Working" } },
      },
    } as any);

  test("a built-in kind has a machine, reports failures as Events, and starts afresh after a restart", async () => {
    const world = await createWorld();
    const copy = Secret.task(async ({ resource, kube }) => {
      if (!resource.data) throw new Error("nothing to copy");
      runs++;
      await kube.apply(ConfigMap, {
        metadata: { name: resource.metadata.name },
        data: { keys: Object.keys(resource.data).join() },
      });
    });
    let runs = 0;
    const controller = defineController({
      resource: Secret,
      machine: machineOf(copy),
      checkpoint: "memory",
      fingerprint: ({ data }) => data,
      owns: [ConfigMap],
    });
    const first = await world.start(controller);
    await world.create(Secret, "a");
    await expect
      .poll(world.events)
      .toMatchObject([{ reason: "TaskFailed", message: "nothing to copy", involvedObject: { kind: "Secret" } }]);
    await world.patch(Secret, "a", { stringData: { one: "1" } });
    await world.until(ConfigMap, "a", { data: { keys: "one" } });
    await world.settled();
    await first.stop();

    const before = runs;
    await world.start(controller);
    await expect.poll(() => runs).toBe(before + 1);
    await world.settled();
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test("someone else's CRD still gets its status projected, and a restart writes nothing", async () => {
    const world = await createWorld();
    await world.install(looping(() => {}));
    const Theirs = externalResource(Widget.apiVersion, "Widget");
    const controller = defineController({
      resource: Theirs,
      machine: machineOf(Theirs.task(() => {})),
      checkpoint: "memory",
    });
    await world.create(Widget, "a");
    await world.patchStatus(Widget, "a", { theirs: "kept" });
    const first = await world.start(controller);
    const { status } = await world.untilPhase(Widget, "a", "Ready");
    expect(status).toEqual({
      phase: "Ready",
      observedGeneration: 1,
      theirs: "kept",
      conditions: [expect.objectContaining({ type: "Ready" })],
    });
    await first.stop();
    await world.start(controller);
    await world.settled();
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test("the primary watch can be metadata-only", async () => {
    const world = await createWorld();
    const seen: any[] = [];
    const machine = machineOf(Secret.task(({ resource }) => void seen.push(resource)));
    await world.start(
      defineController({
        resource: Secret,
        machine,
        checkpoint: "memory",
        metadataOnly: true,
        fingerprint: ({ metadata }) => metadata.labels,
      }),
    );
    await world.create(Secret, "a", { stringData: { key: "value" } });
    await expect
      .poll(() => seen)
      .toEqual([{ apiVersion: "v1", kind: "Secret", metadata: expect.objectContaining({ name: "a" }) }]);
  });
});

test("a trimmed primary loses nothing on the server when its status is written", async () => {
  const world = await createWorld();
  let note: unknown = "unset";
  const trim = ({ apiVersion, kind, metadata, spec }: any) => ({
    apiVersion,
    kind,
    metadata: { name: metadata.name },
    spec: { size: spec.size },
  });
  await world.start(looping(({ resource }) => void (note = resource.spec.note), { trim }));
  await world.create(Widget, "a", { metadata: { annotations: { large: "kept" } }, spec: { note: "kept" } });
  await world.until(Widget, "a", {
    status: { phase: "Ready" },
    spec: { note: "kept" },
    metadata: { annotations: { large: "kept" } },
  });
  await world.settled();
  expect([note, world.proxy.writes().length]).toEqual([undefined, 1]);
});
