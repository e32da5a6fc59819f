import { ConfigMap, Role, RoleBinding, Secret, ServiceAccount } from "kubactor";
import { describe, expect, onTestFinished, test } from "vitest";
import { assign } from "xstate";
import { buildCrds } from "../../src/cli/commands/crds.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { startControlPlane } from "../../src/testing/control-plane/control-plane.ts";
import { isStatusWrite, isWrite, type Seen } from "../support/proxy.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, gate, untilAborted, type World } from "../support/world.ts";

const { Widget, controllerOf, looping, guarded } = defineWidget();

/** Two tasks in a row, each counted in the context. */
function twoSteps(ran: string[], first: () => unknown = () => {}) {
  const counted = assign({ count: ({ context }: any) => context.count + 1 });
  return controllerOf(
    {
      context: { count: 0 },
      initial: "One",
      states: {
        One: {
          invoke: { src: Widget.task(() => (ran.push("one"), first())), onDone: { target: "Two", actions: counted } },
        },
        Two: {
          entry: () => void ran.push("entered two"),
          invoke: {
            src: Widget.task(() => void ran.push("two"), { resume: "fail" }),
            onDone: { target: "Done", actions: counted },
            onError: "Failed",
          },
        },
        Done: {},
        Failed: {},
      },
    },
    { status: ({ count }: any) => ({ count }) },
  );
}
const ONCE_EACH = ["one", "entered two", "two"];
const writing = (phase: string) => (seen: Seen) => isStatusWrite(seen) && seen.body.includes(`"phase":"${phase}"`);
const watchIsOpen = (world: World, plural = "/widgets") => expect.poll(() => world.proxy.watching(plural)).toBe(1);

describe("a broken watch", () => {
  test("one that stays open but carries nothing is noticed by its deadline, and changes made meanwhile are handled", async () => {
    const world = await createWorld();
    await world.start(
      looping(() => {}),
      { timing: { watch: 1000 } },
    );
    await watchIsOpen(world);
    world.proxy.silence("/widgets");
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    expect(world.errors()).toEqual([expect.stringContaining("none within")]);
  });

  test("after a 410 only true differences become events, and deletions are noticed", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(
      looping(
        async ({ resource: { metadata, spec }, kube, signal }) => {
          ran.push(metadata.name);
          if (spec.note) await untilAborted(signal).finally(() => ran.push(`${metadata.name} aborted`));
          await kube.apply(ConfigMap, { metadata: { name: metadata.name }, data: { a: "b" } });
        },
        { owns: [ConfigMap] },
      ),
    );
    await world.create(Widget, "deleted", { spec: { note: "hang" } });
    for (const name of ["same", "edited", "childless"]) await world.create(Widget, name);
    for (const name of ["same", "edited", "childless"]) await world.untilPhase(Widget, name, "Ready");
    await world.settled();

    ran.length = 0;
    world.proxy.silence("watch=1");
    await world.patch(Widget, "edited", { spec: { size: 2 } });
    await world.delete(Widget, "deleted");
    await world.delete(ConfigMap, "childless");
    await world.create(Widget, "new");
    world.proxy.expire("watch=1");
    await expect.poll(() => ran.length).toBeGreaterThanOrEqual(4);
    await world.settled();
    expect(ran.sort()).toEqual(["childless", "deleted aborted", "edited", "new"]);
    expect(world.errors()).toEqual([]);
  });

  test("a missing CRD is reported once, and the controller begins when it arrives", async () => {
    const world = await createWorld();
    const late = defineWidget();
    const controller = late.looping(() => {});
    await world.launch(controller, { installHint: "the command" });
    await expect.poll(() => world.proxy.requests.length).toBeGreaterThan(3);
    expect(world.errors()).toEqual([expect.stringMatching(/no CRD for Widget.*Install it with: the command$/)]);

    await world.install(controller);
    await world.create(late.Widget, "a");
    await world.untilPhase(late.Widget, "a", "Ready");
  });

  test("each missing right is named, and the controller carries on once it is granted", async () => {
    const world = await createWorld();
    const controller = looping(() => {});
    await world.install(controller);
    await world.create(ServiceAccount, "robot");
    await world.create(Role, "robot", { rules: [] });
    await world.create(RoleBinding, "robot", {
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "robot" },
      subjects: [{ kind: "ServiceAccount", name: "robot", namespace: world.namespace }],
    });
    await world.create(Widget, "a");
    await world.launch(controller, { token: (await world.kubectl("create", "token", "robot")).trim() });
    await expect
      .poll(world.errors)
      .toEqual([expect.stringMatching(/cannot list resource "widgets".*Grant that right/)]);

    const rules = [{ apiGroups: ["*"], resources: ["widgets"], verbs: ["get", "list", "watch"] }];
    await world.patch(Role, "robot", { rules });
    await expect.poll(() => world.errors()[1]).toMatch(/cannot update resource "widgets\/status".*Grant that right/);
    await world.patch(Role, "robot", {
      rules: [...rules, { apiGroups: ["*"], resources: ["widgets/status"], verbs: ["update"] }],
    });
    await world.untilPhase(Widget, "a", "Ready");
    expect(world.errors()).toHaveLength(2);
  });
});

describe("a server in trouble", () => {
  test.for([500, 429, "down"] as const)(
    "while it is %s, hundreds of waiting objects cause no storm, and all recover",
    async (trouble) => {
      const world = await createWorld();
      const finish = gate();
      let waiting = 0;
      await world.start(looping(() => (waiting++, finish.passed), { concurrency: 200 }));
      const names = Array.from({ length: 200 }, (_, index) => `w${index}`);
      await Promise.all(names.map((name) => world.create(Widget, name)));
      await expect.poll(() => waiting).toBe(200);

      world.proxy.requests.length = 0;
      const began = Date.now();
      const recover = world.proxy.intercept(
        () => true,
        (request) => (trouble === "down" ? request.cut() : request.answer(trouble)),
      );
      finish.open();
      await expect.poll(() => world.proxy.requests.length).toBeGreaterThan(30);
      // Beyond the first failures and those already in flight, the process sends at most ten requests a second.
      expect(world.proxy.requests.length).toBeLessThanOrEqual(10 + 16 + 16 * Math.ceil((Date.now() - began) / 1000));

      recover();
      const phases = async () =>
        (await world.admin.list({ kind: Widget, namespace: world.namespace })).map(({ status }: any) => status.phase);
      await expect.poll(phases, { interval: 200 }).toEqual(names.map(() => "Ready"));
      expect(waiting).toBe(200);
      expect(world.errors().length).toBeLessThanOrEqual(1);
    },
  );

  test("nothing is sent before Retry-After has passed", async () => {
    const world = await createWorld();
    await world.start(looping(() => {}));
    world.proxy.intercept(isStatusWrite, (request) => request.answer(429, { "retry-after": "2" }), 1);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    const [refused, repeated] = world.proxy.writes();
    expect(repeated!.at).toBeGreaterThanOrEqual(refused!.at + 2000);
  });

  test("a request that gets no answer times out, and other objects carry on meanwhile", async () => {
    const world = await createWorld();
    await world.start(
      looping(() => {}),
      { timing: { request: 2000 } },
    );
    const answerAgain = world.proxy.intercept(
      (seen) => isStatusWrite(seen) && seen.url.includes("/stuck/"),
      () => {},
    );
    await world.create(Widget, "stuck");
    await expect.poll(world.proxy.writes).toHaveLength(1);
    await world.create(Widget, "other");
    await world.untilPhase(Widget, "other", "Ready");
    expect((await world.get(Widget, "stuck")).status.phase).toBeUndefined();

    answerAgain();
    await world.untilPhase(Widget, "stuck", "Ready");
    expect(world.errors()).toEqual([expect.stringContaining("none within 2 s")]);
  });

  test("a real restart of the API server loses nothing and repeats nothing", async () => {
    const plane = await startControlPlane();
    onTestFinished(() => plane.stop());
    const world = await createWorld(plane);
    const ran: string[] = [];
    const finish = gate();
    await world.start(twoSteps(ran, () => finish.passed));
    await world.create(Widget, "a");
    await expect.poll(() => ran).toEqual(["one"]);

    const restarted = plane.restartApiServer();
    await expect.poll(world.errors).not.toEqual([]);
    finish.open();
    await restarted;
    await world.until(Widget, "a", { status: { phase: "Done", count: 2 } });
    expect(ran).toEqual(ONCE_EACH);
    await world.create(Widget, "b");
    await world.untilPhase(Widget, "b", "Done");
  });
});

describe("a write in doubt", () => {
  test.for(["One", "Two", "Done"])(
    "the step into %s is stored but its answer lost: it is neither lost nor doubled",
    async (phase) => {
      const world = await createWorld();
      const ran: string[] = [];
      await world.start(twoSteps(ran));
      world.proxy.intercept(writing(phase), (request) => request.loseAnswer(), 1);
      await world.create(Widget, "a");
      await world.until(Widget, "a", { status: { phase: "Done", count: 2 } });
      await world.settled();
      expect([ran, world.proxy.writes().length]).toEqual([ONCE_EACH, 3]);
    },
  );

  test("a write that never arrived is repeated with the result that the task gave", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(twoSteps(ran));
    world.proxy.intercept(writing("Two"), (request) => request.cut(), 2);
    await world.create(Widget, "a");
    await world.until(Widget, "a", { status: { phase: "Done", count: 2 } });
    expect(ran).toEqual(ONCE_EACH);
  });

  test("a write that is stored only after the actor has looked for it is still recognised as its own", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(twoSteps(ran));
    let late: () => Promise<void>;
    world.proxy.intercept(writing("Two"), (request) => (request.cut(), (late = () => request.loseAnswer())), 1);
    world.proxy.intercept(writing("Two"), (request) => late().then(() => request.pass()), 1);
    await world.create(Widget, "a");
    await world.until(Widget, "a", { status: { phase: "Done", count: 2 } });
    expect(ran).toEqual(ONCE_EACH);
  });

  test("after a conflict the step is repeated on the new object, and the other writer's fields survive", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    await world.start(twoSteps(ran));
    const theirs = { type: "Theirs", status: "True", reason: "Because" };
    world.proxy.intercept(
      writing("Two"),
      async (request) => {
        await world.patchStatus(Widget, "a", { theirs: "kept", conditions: [theirs] });
        await request.pass();
      },
      1,
    );
    await world.create(Widget, "a");
    const { status } = await world.until(Widget, "a", { status: { phase: "Done", count: 2, theirs: "kept" } });
    expect(status.conditions).toContainEqual(theirs);
    expect([ran, world.errors()]).toEqual([ONCE_EACH, []]);
  });

  test("while the watch still shows the object from before our writes, no step runs twice", async () => {
    const world = await createWorld();
    const ran: string[] = [];
    let resume = () => {};
    await world.start(twoSteps(ran));
    world.proxy.intercept(writing("One"), (request) => ((resume = world.proxy.silence("/widgets")), request.pass()), 1);
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Done");
    resume();
    await world.settled();
    expect([ran, world.proxy.writes().length]).toEqual([ONCE_EACH, 3]);
    expect(world.proxy.requests.filter(({ method, url }) => method === "GET" && url.endsWith("/a"))).toEqual([]);
  });
});

describe("a CRD with no room for the checkpoint", () => {
  const faults = {
    "prunes status.machine": (version: any) =>
      delete version.schema.openAPIV3Schema.properties.status.properties.machine,
    "has no status subresource": (version: any) => delete version.subresources,
  };

  test.for(Object.entries(faults))(
    "one that %s gives an error that names the fix, and no task runs",
    async ([fault, damage]) => {
      const world = await createWorld();
      const own = defineWidget();
      let runs = 0;
      const controller = own.looping(() => runs++);
      const [crd] = structuredClone(buildCrds([controller])) as any[];
      damage(crd.spec.versions[0]);
      await installCrd(world.admin, crd);
      await world.launch(controller);
      for (const name of ["a", "b", "c"]) await world.create(own.Widget, name);
      await expect
        .poll(() => world.proxy.requests.filter(({ url }) => url.includes("dryRun")).length)
        .toBeGreaterThan(3);
      expect(world.errors()).toEqual([expect.stringMatching(new RegExp(`Widget: its CRD ${fault}.*kubactor crds`))]);
      expect([runs, world.proxy.writes()]).toEqual([0, []]);

      await world.install(controller);
      for (const name of ["a", "b", "c"]) await world.untilPhase(own.Widget, name, "Ready");
    },
  );

  test("one that begins to prune under a running controller is noticed", async () => {
    const world = await createWorld();
    const own = defineWidget();
    const controller = own.looping(() => {});
    await world.start(controller);
    await world.create(own.Widget, "a");
    await world.untilPhase(own.Widget, "a", "Ready");

    const [crd] = structuredClone(buildCrds([controller])) as any[];
    faults["prunes status.machine"](crd.spec.versions[0]);
    await installCrd(world.admin, crd);
    await expect.poll(async () => (await world.get(own.Widget, "a")).status.machine).toBeUndefined();
    await world.create(own.Widget, "b");
    await expect.poll(world.errors).toContainEqual(expect.stringContaining("prunes status.machine"));
  });
});

describe("finalizers", () => {
  const isFinalizerWrite = (seen: Seen) => isWrite(seen) && seen.body.includes("finalizers");

  test.for([{ finalizers: [] }, { finalizers: ["example.com/theirs"] }])(
    "a deletion that overtakes adding ours leaks nothing (others: $finalizers)",
    async ({ finalizers }) => {
      const world = await createWorld();
      const ran: string[] = [];
      await world.start(
        guarded(
          () => void ran.push("work"),
          () => void ran.push("clean-up"),
        ),
      );
      world.proxy.intercept(isFinalizerWrite, (request) => world.delete(Widget, "a").then(() => request.pass()), 1);
      await world.create(Widget, "a", { metadata: { finalizers } });
      await expect.poll(world.proxy.writes).toHaveLength(1);
      await world.settled();
      expect([ran, world.errors()]).toEqual([[], []]);
      expect((await world.get(Widget, "a"))?.metadata.finalizers ?? []).toEqual(finalizers);
    },
  );

  test("another controller that edits the list at the same moment loses nothing", async () => {
    const world = await createWorld();
    await world.start(
      guarded(
        () => {},
        () => {},
      ),
    );
    const editFirst = (edit: (present: string[]) => string[]) =>
      world.proxy.intercept(
        isFinalizerWrite,
        async (request) => {
          await world.patch(Widget, "a", {
            metadata: { finalizers: edit((await world.get(Widget, "a")).metadata.finalizers) },
          });
          await request.pass();
        },
        1,
      );
    editFirst((present) => [...present, "example.com/second"]);
    await world.create(Widget, "a", { metadata: { finalizers: ["example.com/first"] } });
    const { metadata } = await world.untilPhase(Widget, "a", "Ready");
    expect(metadata.finalizers).toEqual([
      "example.com/first",
      "example.com/second",
      expect.stringContaining("kubactor.dev/"),
    ]);

    editFirst((present) => present.slice(1));
    await world.delete(Widget, "a");
    await world.until(Widget, "a", { metadata: { finalizers: ["example.com/second"] } });
  });

  test("a clean-up that fails keeps the finalizer, and its error is visible", async () => {
    const world = await createWorld();
    let [broken, attempts] = [true, 0];
    await world.start(
      guarded(
        () => {},
        () => (attempts++, broken && Promise.reject(new Error("the cloud says no"))),
      ),
    );
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await world.delete(Widget, "a");
    await expect.poll(() => attempts).toBeGreaterThan(3);
    await world.untilCondition(Widget, "a", "Reconciling", { reason: "TaskFailed", message: "the cloud says no" });
    await expect.poll(world.events).toMatchObject([{ type: "Warning", message: "the cloud says no" }]);

    broken = false;
    await world.untilGone(Widget, "a");
  });
});

test("Secrets that are not ours never reach the process", async () => {
  const world = await createWorld();
  const big = { stringData: { filler: "x".repeat(50_000) } };
  await Promise.all(Array.from({ length: 50 }, (_, index) => world.create(Secret, `stranger-${index}`, big)));
  let cached: string[] = [];
  await world.start(
    looping(({ kube }) => kube.create(Secret, { metadata: { name: "ours" } }), {
      owns: [Secret],
      status: ({ dependents }: any) =>
        void (cached = dependents.list(Secret).map(({ metadata }: any) => metadata.name)),
    }),
  );
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Ready");
  expect(cached).toEqual(["ours"]);

  const reads = world.proxy.requests.filter(({ method, url }) => method === "GET" && url.includes("/secrets"));
  expect(reads.map(({ url }) => new URL(url, "http://proxy").searchParams.get("labelSelector"))).toEqual(
    Array(2).fill(expect.stringMatching(/^kubactor\.dev\/controller in \(widget\./)),
  );
});
