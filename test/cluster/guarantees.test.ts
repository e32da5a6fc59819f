import { again, ConfigMap, Secret, TerminalError } from "kubactor";
import { describe, expect, test } from "vitest";
import {
  assign,
  enqueueActions,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  log,
  raise,
} from "xstate";
import { of, Subject } from "rxjs";
import { isStatusWrite } from "../support/proxy.ts";
import { defineWidget } from "../support/widget.ts";
import { conditionOf, createWorld, gate, untilAborted } from "../support/world.ts";

const { Widget, controllerOf, looping, guarded } = defineWidget();

const publish = ({ resource, kube }: any) =>
  kube.apply(ConfigMap, { metadata: { name: resource.metadata.name }, data: { size: String(resource.spec.size) } });

describe("Guarantee 1, level-triggered", () => {
  test("edits made while no controller runs are taken as one change", async () => {
    const world = await createWorld();
    const sizes: number[] = [];
    const controller = looping(({ resource }) => void sizes.push(resource.spec.size), { recheck: false });
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await first.stop();

    for (const size of [2, 3, 4]) await world.patch(Widget, "a", { spec: { size } });
    await world.start(controller);
    await world.until(Widget, "a", { status: { observedGeneration: 4, phase: "Ready" } });
    expect(sizes).toEqual([1, 4]);
  });

  test("a change is held while a state ignores it, and is offered to the next before its task starts", async () => {
    const world = await createWorld();
    const slow = gate();
    const ran: string[] = [];
    await world.start(
      controllerOf({
        initial: "Busy",
        states: {
          Busy: { invoke: { src: Widget.task(() => slow.passed), onDone: "Next" } },
          Next: { invoke: { src: Widget.task(() => void ran.push("next")) }, on: { "resource.changed": "Changed" } },
          Changed: {},
        },
      }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Busy");
    await world.patch(Widget, "a", { spec: { size: 2 } });
    await world.settled();
    expect((await world.get(Widget, "a")).status).toMatchObject({ phase: "Busy", observedGeneration: 1 });

    slow.open();
    await world.until(Widget, "a", { status: { phase: "Changed", observedGeneration: 2 } });
    expect(ran).toEqual([]);
  });

  test("always is re-evaluated when the object or a dependent changes", async () => {
    const world = await createWorld();
    await world.start(
      controllerOf(
        {
          initial: "Publishing",
          states: {
            Publishing: { invoke: { src: Widget.task(publish), onDone: "AwaitingChild" } },
            AwaitingChild: {
              always: {
                guard: ({ context }: any) => context.dependents.get(ConfigMap, "a")?.data.ready,
                target: "AwaitingLabel",
              },
            },
            AwaitingLabel: {
              always: { guard: ({ context }: any) => context.resource.metadata.labels?.go, target: "Ready" },
            },
            Ready: {},
          },
        },
        { owns: [ConfigMap] },
      ),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "AwaitingChild");
    await world.patch(ConfigMap, "a", { data: { ready: "yes" } });
    await world.untilPhase(Widget, "a", "AwaitingLabel");
    await world.patch(Widget, "a", { metadata: { labels: { go: "yes" } } });
    await world.untilPhase(Widget, "a", "Ready");
  });

  test("a fingerprint decides what counts as a change, and only its hash is stored", async () => {
    const world = await createWorld();
    let runs = 0;
    await world.start(
      looping(() => runs++, { fingerprint: ({ spec, metadata }: any) => [spec.size, metadata.labels?.tier] }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");

    await world.patch(Widget, "a", { spec: { note: "not part of it" } });
    await world.until(Widget, "a", { status: { observedGeneration: 2 } });
    expect(runs).toBe(1);
    await world.patch(Widget, "a", { metadata: { labels: { tier: "platinum" } } });
    await expect.poll(() => runs).toBe(2);
    await world.settled();
    expect(JSON.stringify((await world.get(Widget, "a")).status)).not.toContain("platinum");
  });
});

describe("Guarantee 2, checkpoint, then act", () => {
  test("a task does not start until its state is stored, with its runId", async () => {
    const world = await createWorld();
    const storing = gate();
    world.proxy.intercept(isStatusWrite, (request) => storing.passed.then(() => request.pass()), 1);
    let seen: any;
    const work = async ({ runId }: any) =>
      void (seen = { runId, stored: (await world.get(Widget, "a")).status.machine });
    await world.start(
      controllerOf({ initial: "Working", states: { Working: { invoke: { id: "work", src: Widget.task(work) } } } }),
    );
    await world.create(Widget, "a");
    await expect.poll(() => world.proxy.writes()).toHaveLength(1);
    await world.settled();
    expect(seen).toBeUndefined();

    storing.open();
    await expect.poll(() => seen).toBeDefined();
    expect(seen.stored).toMatchObject({ state: "Working", tasks: { "Working/work": { runId: seen.runId } } });
  });

  test("a task whose result is stored never runs again, even if the machine stays in its state", async () => {
    const world = await createWorld();
    let runs = 0;
    const controller = controllerOf({
      initial: "Working",
      states: {
        Working: { invoke: { id: "work", src: Widget.task(() => runs++) }, on: { Go: "Next" } },
        Next: {},
      },
    });
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await world.until(Widget, "a", { status: { machine: { tasks: { "Working/work": { done: true } } } } });
    await first.stop();
    await world.start(controller);
    await world.settled();
    expect(await world.command(Widget, "a", "Go")).toMatchObject({ outcome: "accepted" });
    expect(runs).toBe(1);
  });

  test("an idempotent state's task runs before any write of status, but after the finalizer", async () => {
    const world = await createWorld();
    let seen: any;
    await world.start(
      controllerOf({
        initial: "Working",
        on: { "resource.deleting": ".Gone" },
        states: {
          Working: {
            tags: "idempotent",
            invoke: { src: Widget.task(async () => void (seen = await world.get(Widget, "a"))), onDone: "Ready" },
          },
          Ready: {},
          Gone: { type: "final" },
        },
      }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    expect(seen.status).toEqual({ observedGeneration: -1 });
    expect(seen.metadata.finalizers).toEqual([expect.stringMatching(/^kubactor\.dev\/widget\.g-/)]);
    expect(world.proxy.requests.filter(isStatusWrite)).toHaveLength(1);
  });

  test("a custom action runs after the checkpoint, and once although the write had to be repeated", async () => {
    const world = await createWorld();
    const found: Promise<any>[] = [];
    await world.start(
      controllerOf({ initial: "Idle", states: { Idle: { entry: () => void found.push(world.get(Widget, "a")) } } }),
    );
    world.proxy.intercept(isStatusWrite, (request) => request.answer(500), 2);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Idle");
    await world.settled();
    expect((await Promise.all(found)).map(({ status }) => status.phase)).toEqual(["Idle"]);
  });
});

describe("Guarantee 3, time is durable", () => {
  test("an overdue timer fires once at start-up, and not again at the next", async () => {
    const world = await createWorld();
    const controller = controllerOf(
      {
        context: { count: 0 },
        initial: "Waiting",
        states: {
          Waiting: { after: { 3600000: { actions: assign({ count: ({ context }: any) => context.count + 1 }) } } },
        },
      },
      { status: ({ count }: any) => ({ count }) },
    );
    const first = await world.start(controller);
    await world.create(Widget, "a");
    const { machine } = (await world.untilPhase(Widget, "a", "Waiting")).status;
    expect(Date.parse(machine.timers["Waiting/3600000"].at) - Date.parse(machine.history[0].at)).toBe(3_600_000);
    await first.stop();

    await world.patchStatus(Widget, "a", {
      machine: { timers: { "Waiting/3600000": { at: "2001-01-01T00:00:00Z" } } },
    });
    const second = await world.start(controller);
    await world.until(Widget, "a", { status: { count: 1 } });
    await second.stop();
    await world.start(controller);
    await world.settled();
    expect((await world.get(Widget, "a")).status.count).toBe(1);
  });

  test("a delay beyond Node's longest timer does not fire early", async () => {
    const world = await createWorld();
    await world.start(
      controllerOf({
        initial: "Waiting",
        states: { Waiting: { after: { [90 * 86_400_000]: "Expired" } }, Expired: {} },
      }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Waiting");
    await world.settled();
    expect(world.proxy.writes()).toHaveLength(1);
  });
});

describe("Guarantee 4, quiet", () => {
  test("a restart re-checks every object without a write", async () => {
    const world = await createWorld();
    let runs = 0;
    const controller = looping((args) => (runs++, publish(args)), { owns: [ConfigMap] });
    const first = await world.start(controller);
    for (const name of ["a", "b", "c"]) await world.create(Widget, name);
    for (const name of ["a", "b", "c"]) await world.untilPhase(Widget, name, "Ready");
    await world.settled();
    expect([runs, world.proxy.writes().length]).toEqual([3, 6]);
    await first.stop();

    world.proxy.requests.length = 0;
    await world.start(controller);
    await expect.poll(() => runs).toBe(6);
    await world.settled();
    expect(world.proxy.requests.filter(({ method, url }) => method !== "GET" || /\/[abc]\b/.test(url))).toEqual([]);
  });

  test("with recheck: false a restart runs nothing", async () => {
    const world = await createWorld();
    let runs = 0;
    const controller = looping(() => runs++, { recheck: false });
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await first.stop();
    await world.start(controller);
    await world.settled();
    expect(runs).toBe(1);
  });

  test("a periodic re-check that finds nothing new writes nothing, and one that does writes once", async () => {
    const world = await createWorld();
    let [runs, result] = [0, "same"];
    await world.start(
      controllerOf(
        {
          initial: "Checking",
          states: {
            Checking: {
              tags: "idempotent",
              invoke: {
                src: Widget.task(() => (runs++, result)),
                onDone: { target: "Idle", actions: assign({ result: ({ event }: any) => event.output }) },
              },
            },
            Idle: { after: { 20: "Checking" } },
          },
        },
        { status: (context: any) => ({ result: context.result }) },
      ),
    );
    await world.create(Widget, "a");
    await expect.poll(() => runs).toBeGreaterThan(10);
    expect(world.proxy.writes()).toHaveLength(1);

    result = "new";
    await world.until(Widget, "a", { status: { result } });
    const before = runs;
    await expect.poll(() => runs).toBeGreaterThan(before + 10);
    expect(world.proxy.writes()).toHaveLength(2);
  });

  test("a task that keeps failing with new messages is written once", async () => {
    const world = await createWorld();
    let runs = 0;
    await world.start(looping(() => Promise.reject(new Error(`attempt ${++runs}`))));
    await world.create(Widget, "a");
    await expect.poll(() => runs).toBeGreaterThan(6);
    expect(conditionOf(await world.get(Widget, "a"), "Reconciling")).toMatchObject({
      reason: "TaskFailed",
      message: "attempt 1",
    });
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test("polling with again() writes nothing", async () => {
    const world = await createWorld();
    const runIds: string[] = [];
    const poll = Widget.task(({ runId }) => (runIds.push(runId) < 10 ? again(5) : "found"));
    await world.start(
      controllerOf({ initial: "Polling", states: { Polling: { invoke: { src: poll, onDone: "Found" } }, Found: {} } }),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Found");
    expect([runIds.length, new Set(runIds).size, world.proxy.writes().length]).toEqual([10, 1, 2]);
  });

  test("a restart with a stalled object writes nothing, not even an Event", async () => {
    const world = await createWorld();
    let runs = 0;
    const controller = looping(() => Promise.reject((runs++, new TerminalError("hopeless"))));
    const first = await world.start(controller);
    await world.create(Widget, "failed");
    await world.create(Widget, "invalid", { spec: { size: 13 } });
    await expect.poll(() => world.events()).toHaveLength(2);
    await first.stop();

    world.proxy.requests.length = 0;
    await world.start(controller);
    await expect.poll(() => runs).toBe(2);
    await world.settled();
    expect(world.proxy.requests.filter(({ method, url }) => method !== "GET" && !url.includes("dryRun"))).toEqual([]);
  });
});

describe("Guarantee 5, one object, one actor", () => {
  const stubborn =
    (trace: string[], release: Promise<void>) =>
    async ({ signal }: any) => {
      trace.push("started");
      await untilAborted(signal).catch(() => trace.push("aborted"));
      await release;
      trace.push("settled");
    };

  test("a successor waits until the aborted task has settled", async () => {
    const world = await createWorld();
    const trace: string[] = [];
    const release = gate();
    await world.start(guarded(stubborn(trace, release.passed), () => void trace.push("clean-up")));
    await world.create(Widget, "a");
    await expect.poll(() => trace).toEqual(["started"]);
    await world.delete(Widget, "a");
    await world.untilPhase(Widget, "a", "Cleaning");
    await world.settled();
    expect(trace).toEqual(["started", "aborted"]);

    release.open();
    await world.untilGone(Widget, "a");
    expect(trace).toEqual(["started", "aborted", "settled", "clean-up"]);
  });

  const straightToFinal = (work: any) =>
    controllerOf({
      initial: "Working",
      states: {
        Working: { invoke: { src: Widget.task(work) }, on: { "resource.deleting": "Gone" } },
        Gone: { type: "final" },
      },
    });

  test("the finalizer stays until the aborted task has settled", async () => {
    const world = await createWorld();
    const trace: string[] = [];
    const release = gate();
    await world.start(straightToFinal(stubborn(trace, release.passed)));
    await world.create(Widget, "a");
    await expect.poll(() => trace).toEqual(["started"]);
    await world.delete(Widget, "a");
    await world.untilPhase(Widget, "a", "Gone");
    await world.settled();
    expect((await world.get(Widget, "a")).metadata.finalizers).toHaveLength(1);
    release.open();
    await world.untilGone(Widget, "a");
  });

  test("a task that ignores its signal is waited for only up to the limit", async () => {
    const world = await createWorld();
    const trace: string[] = [];
    await world.start(straightToFinal(stubborn(trace, new Promise(() => {}))), { timing: { settle: 200 } });
    await world.create(Widget, "a");
    await expect.poll(() => trace).toEqual(["started"]);
    await world.delete(Widget, "a");
    await world.untilGone(Widget, "a");
    expect(world.logs.map(({ msg }) => msg)).toContainEqual(expect.stringContaining("Make it honour its signal"));
  });

  test("a new object under an old name gets a new actor, also when the watch missed the deletion", async () => {
    const world = await createWorld();
    const trace: string[] = [];
    await world.start(
      looping(async ({ resource: { metadata }, signal }) => {
        trace.push(`start ${metadata.uid}`);
        await untilAborted(signal).finally(() => trace.push(`end ${metadata.uid}`));
      }),
    );
    const old = (await world.create(Widget, "a")).metadata.uid;
    await expect.poll(() => trace).toHaveLength(1);
    world.proxy.silence("/widgets");
    await world.delete(Widget, "a");
    const renewed = (await world.create(Widget, "a")).metadata.uid;
    world.proxy.expire("/widgets");
    await expect.poll(() => trace).toEqual([`start ${old}`, `end ${old}`, `start ${renewed}`]);
  });

  test("no object, however broken, stops another", async () => {
    const world = await createWorld();
    const fail = (name: string, { resource }: any) => {
      if (resource.metadata.name === name) throw new Error(`${name} broke`);
    };
    const work = Widget.task(async ({ resource, signal }) => {
      if (resource.metadata.name === "hangs") await untilAborted(signal);
      if (resource.metadata.name === "throws-nothing") throw undefined;
    });
    const controller = controllerOf(
      {
        initial: "Working",
        states: {
          Working: {
            invoke: {
              src: work,
              onDone: { target: "Ready", guard: ({ context }: any) => (fail("guard", context), true) },
            },
          },
          Ready: { entry: async ({ context }: any) => fail("action", context) },
        },
      },
      { status: (context: any) => (fail("status", context), {}) },
    );
    await world.install(controller);
    await world.create(Widget, "garbled");
    await world.patchStatus(Widget, "garbled", { machine: { format: 1, version: 1, state: [7], tasks: "many" } });
    await world.start(controller);
    for (const name of ["hangs", "throws-nothing", "guard", "action", "status", "healthy"]) {
      await world.create(Widget, name);
    }

    await world.untilPhase(Widget, "healthy", "Ready");
    await world.untilPhase(Widget, "action", "Ready");
    await world.untilCondition(Widget, "garbled", "Stalled", { reason: "UnreadableCheckpoint" });
    await world.untilCondition(Widget, "guard", "Stalled", {
      reason: "MachineError",
      message: expect.stringContaining("guard broke"),
    });
    await world.untilCondition(Widget, "status", "Stalled", {
      reason: "StatusFailed",
      message: expect.stringContaining("status broke"),
    });
    await world.untilCondition(Widget, "throws-nothing", "Reconciling", { reason: "TaskFailed" });
    expect(world.errors()).toContainEqual(expect.stringContaining("action broke"));
  });
});

describe("Guarantee 6, status can be lost or arrive late", () => {
  const approving = () =>
    controllerOf(
      {
        initial: "Publishing",
        states: {
          Publishing: { invoke: { src: Widget.task(publish), onDone: "Awaiting" } },
          Awaiting: { on: { Go: "Approved" } },
          Approved: { on: { "resource.changed": "Reviewing" } },
          Reviewing: {},
        },
      },
      { owns: [ConfigMap] },
    );

  test("with its status gone, the machine starts over and adopts its child", async () => {
    const world = await createWorld();
    await world.start(approving());
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Awaiting");
    await world.command(Widget, "a", "Go");
    const child = await world.get(ConfigMap, "a");

    await world.patch(Widget, "a", { status: null }, "status");
    await world.untilPhase(Widget, "a", "Awaiting");
    expect((await world.get(ConfigMap, "a")).metadata).toMatchObject({
      uid: child.metadata.uid,
      resourceVersion: child.metadata.resourceVersion,
    });
  });

  test("a checkpoint that is patched in later is adopted, and under another UID a change is held", async () => {
    const world = await createWorld();
    await world.start(approving());
    const { metadata } = await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Awaiting");
    await world.patchStatus(Widget, "a", { machine: { state: "Approved", uid: "from-the-backup", writeId: "old" } });
    const { status } = await world.untilPhase(Widget, "a", "Reviewing");
    expect(status.machine.uid).toBe(metadata.uid);
  });

  test("a checkpoint edited by hand is adopted, and the running task aborted", async () => {
    const world = await createWorld();
    let signal: AbortSignal | undefined;
    await world.start(
      guarded(
        (args) => untilAborted((signal = args.signal)),
        () => {},
      ),
    );
    await world.create(Widget, "a");
    await expect.poll(() => signal).toBeDefined();
    await world.patchStatus(Widget, "a", { machine: { state: "Ready" } });
    await world.untilCondition(Widget, "a", "Ready");
    expect(signal?.aborted).toBe(true);
  });

  test("a restored object does not carry on a clean-up that the backup caught", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    const controller = guarded(
      () => void ran.push("work"),
      () => void ran.push("clean-up"),
    );
    await world.install(controller);
    await world.create(Widget, "a");
    await world.patchStatus(Widget, "a", {
      machine: { format: 1, version: 1, uid: "from-the-backup", state: "Cleaning" },
    });
    await world.start(controller);
    await world.untilPhase(Widget, "a", "Ready");
    expect(ran).toEqual(["work"]);
  });

  test.for(["apply", "create"] as const)(
    "a child that remembers another UID is ours, and %s points it at this one",
    async (verb) => {
      const world = await createWorld();
      const controller = looping(
        ({ kube }) => kube[verb](ConfigMap, { metadata: { name: "a" }, data: { new: "yes" } }),
        { owns: [ConfigMap] },
      );
      await world.install(controller);
      const { metadata } = await world.create(Widget, "a");
      // The garbage collector would take such a child; the finalizer stands in for winning that race.
      const stale = {
        apiVersion: Widget.apiVersion,
        kind: "Widget",
        name: "a",
        uid: "00000000-0000-4000-8000-000000000000",
        controller: true,
      };
      await world.create(ConfigMap, "a", {
        metadata: { ownerReferences: [stale], finalizers: ["example.com/hold"] },
        data: { old: "yes" },
      });
      await world.start(controller);
      await world.untilPhase(Widget, "a", "Ready");
      const child = await world.get(ConfigMap, "a");
      expect(child.metadata.ownerReferences).toEqual([expect.objectContaining({ uid: metadata.uid })]);
      expect(child.data).toEqual(verb === "apply" ? { old: "yes", new: "yes" } : { old: "yes" });
    },
  );
});

describe("Guarantee 7, machines evolve", () => {
  const version = (number: string, state: string, options: object = {}) =>
    controllerOf(
      {
        version: number,
        context: { size: 3 },
        initial: state,
        on: { "resource.deleting": ".Gone" },
        states: { [state]: { tags: "ready" }, Gone: { type: "final" } },
      },
      options,
    );

  test("migrate lifts an older checkpoint", async () => {
    const world = await createWorld();
    const first = await world.start(version("1", "Old"));
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Old");
    await first.stop();

    const migrate = ({ version: from, context }: any) => ({ state: "New", context: { replicas: context.size, from } });
    await world.start(version("2", "New", { migrate }));
    const { status } = await world.untilPhase(Widget, "a", "New");
    expect(status.machine).toMatchObject({ version: 2, context: { replicas: 3, from: 1 } });
  });

  test.for([
    ["a newer version", version("1", "Live"), "version 2 of the machine"],
    ["an unknown state", version("2", "Renamed"), "no state Live"],
  ] as const)(
    "a checkpoint of %s stays untouched, with its finalizer, until it is reset",
    async ([, controller, reason]) => {
      const world = await createWorld();
      const first = await world.start(version("2", "Live"));
      await world.create(Widget, "a");
      const { machine } = (await world.untilPhase(Widget, "a", "Live")).status;
      await first.stop();

      await world.start(controller);
      const stalled = await world.untilCondition(Widget, "a", "Stalled", { reason: "UnreadableCheckpoint" });
      expect(stalled.message).toMatch(new RegExp(`${reason}.*kubactor reset`));
      await world.delete(Widget, "a");
      await world.settled();
      const object = await world.get(Widget, "a");
      expect(object.status.machine).toEqual(machine);
      expect(object.metadata.finalizers).toHaveLength(1);

      await world.patchStatus(Widget, "a", { machine: null });
      await world.untilGone(Widget, "a");
    },
  );
});

describe("Guarantee 8, no secrets in status", () => {
  test("a task's input and output reach neither status, logs nor Events, and an error is shortened", async () => {
    const world = await createWorld();
    await world.start(
      controllerOf({
        initial: "Fetching",
        states: {
          Fetching: {
            invoke: {
              src: Widget.task(() => "output-hunter2"),
              input: () => "input-hunter2",
              onDone: { target: "Failing", actions: log() },
            },
          },
          Failing: {
            invoke: { src: Widget.task(() => Promise.reject(new Error("x".repeat(50_000)))), input: "input-hunter2" },
          },
        },
      }),
    );
    await world.create(Widget, "a");
    const { message } = await world.untilCondition(Widget, "a", "Reconciling", { reason: "TaskFailed" });
    await expect.poll(() => world.events()).toHaveLength(1);
    expect(message).toHaveLength(1024);
    expect(JSON.stringify([world.proxy.requests, world.logs])).not.toContain("hunter2");
  });

  test.for(["create", "apply", "patch"] as const)(
    "the server's refusal to %s a Secret does not quote its values",
    async (verb) => {
      const world = await createWorld();
      await world.create(Secret, "old", { stringData: { earlier: "former-hunter2" } });
      const content = { stringData: { password: "hunter2-hunter2" }, data: { number: 12345678 }, misspelt: true };
      await world.start(
        looping(({ kube }: any) =>
          verb === "patch"
            ? kube.patch(Secret, "old", content)
            : kube[verb](Secret, { metadata: { name: "s" }, ...content }),
        ),
      );
      await world.create(Widget, "a");
      const { message } = await world.untilCondition(Widget, "a", "Reconciling", { reason: "TaskFailed" });
      const everything = JSON.stringify([message, world.logs]);
      for (const value of ["hunter2", btoa("hunter2-hunter2"), btoa("former-hunter2")]) {
        expect(everything).not.toContain(value);
      }
    },
  );
});

describe("Guarantee 9, a feature of XState either survives a restart or is refused", () => {
  test("parallel, nested and history states and a delayed raise carry on in another process", async () => {
    const world = await createWorld();
    const controller = controllerOf({
      initial: "On",
      states: {
        On: {
          type: "parallel",
          on: { Stop: { target: "Off", actions: raise({ type: "wake" }, { delay: 3_600_000, id: "alarm" }) } },
          states: {
            memory: { type: "history", history: "deep" },
            zebra: { initial: "A", states: { A: { on: { Go: "B" } }, B: { initial: "Inner", states: { Inner: {} } } } },
            apple: { initial: "A", states: { A: {} } },
          },
        },
        Off: { on: { wake: "On.memory" } },
      },
    });
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "On");
    await world.command(Widget, "a", "Go");
    await world.command(Widget, "a", "Stop");
    await first.stop();

    await world.patchStatus(Widget, "a", { machine: { timers: { "raise:alarm": { at: "2001-01-01T00:00:00Z" } } } });
    await world.start(controller);
    const { status } = await world.untilPhase(Widget, "a", "On");
    expect(status.machine.state).toEqual({ On: { zebra: { B: "Inner" }, apple: "A" } });
  });

  test("XState's own promise, callback and observable actors run, and start again after a restart", async () => {
    const world = await createWorld();
    const values = new Subject<string>();
    const trace: string[] = [];
    const listen = fromCallback<any, string>(({ input }) => {
      trace.push(`listening to ${input}`);
      return () => void trace.push("stopped");
    });
    const controller = controllerOf(
      {
        initial: "Promising",
        states: {
          Promising: {
            invoke: {
              src: fromPromise(async () => "radio"),
              onDone: { target: "Eventful", actions: assign({ topic: ({ event }: any) => event.output }) },
            },
          },
          Eventful: { invoke: { src: fromEventObservable(() => of({ type: "heard" })) }, on: { heard: "Listening" } },
          Listening: {
            invoke: [
              { src: listen, input: ({ context }: any) => context.topic },
              {
                src: fromObservable(() => values),
                onSnapshot: { actions: assign({ result: ({ event }: any) => event.snapshot.context }) },
                onDone: "Over",
              },
            ],
          },
          Over: {},
        },
      },
      { status: ({ result }: any) => ({ result }) },
    );
    const first = await world.start(controller);
    await world.create(Widget, "a");
    await expect.poll(() => values.observed).toBe(true);
    await first.stop();
    expect(values.observed).toBe(false);

    await world.start(controller);
    await expect.poll(() => values.observed).toBe(true);
    values.next("news");
    await world.until(Widget, "a", { status: { result: "news" } });
    values.complete();
    await world.untilPhase(Widget, "a", "Over");
    await expect.poll(() => trace).toEqual(["listening to radio", "stopped", "listening to radio", "stopped"]);
  });

  test.for([
    [
      "spawn, whose actor reference would not survive a restart",
      { entry: assign({ child: ({ spawn }: any) => spawn(fromPromise(async () => {})) }) },
    ],
    [
      "spawnChild on an actor with no name. Only a machine that is named in setup({ actors }) survives a restart",
      { entry: enqueueActions(({ enqueue }: any) => enqueue.spawnChild(fromPromise(async () => {}))) },
    ],
    [
      "reads the event, which would not survive a restart",
      { invoke: { src: Widget.task(() => {}), input: ({ event }: any) => event.data, onError: "Hidden" } },
    ],
  ] as const)("what only shows at run time stalls the object: %s", async ([named, state]) => {
    const world = await createWorld();
    await world.start(controllerOf({ initial: "Trying", states: { Trying: state, Hidden: {} } }));
    await world.create(Widget, "a");
    const { message } = await world.untilCondition(Widget, "a", "Stalled");
    expect(message).toContain(named);
  });
});
