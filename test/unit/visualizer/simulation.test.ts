import { ConfigMap, defineController, defineOperator, externalResource } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { pino } from "pino";
import { map, of } from "rxjs";
import { describe, expect, onTestFinished, test } from "vitest";
import { emit, fromPromise } from "xstate";
import blog from "../../../machines/game/blog/index.ts";
import { readManifestFolders } from "../../../src/cli/manifest-files.ts";
import { createControllersOffline } from "../../../src/cli/offline.ts";
import { getCompiled } from "../../../src/core/controller.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { findOperatorDefinition } from "../../../src/runtime/operator.ts";
import type { SimulatedView, SimulationMove } from "../../../visualizations/protocol/simulation.ts";
import { describeKind } from "../../../visualizations/server/kinds.ts";
import { Replayer } from "../../../visualizations/server/simulation/replayer.ts";
import { operatorOf } from "../../support/built-in.ts";
import { ROOT } from "../../support/cli.ts";
import { chart, Widget } from "../core/harness.ts";

const LOG = pino({ level: "silent" });
const DAY = 86_400_000;

/** Begins a simulation of the first controller, or of that of `kind`. `make` adds moves, and returns the view. */
async function begin(subject: any, { kind = "", manifests = [] as any[] } = {}) {
  const operator =
    findOperatorDefinition(subject) ?? (subject.controllers ? subject : { controllers: [subject].flat() });
  const createControllers = () =>
    createControllersOffline([{ name: "", folder: "", builtIn: false, operator }], {}, false, LOG);
  const controller = (await createControllers())
    .map(getCompiled)
    .find(({ resource }) => !kind || resource.kind === kind)!;
  const createReplayer = () => {
    const tree = indexOutline(describeKind(controller).outline!);
    const replayer = new Replayer({ createControllers, manifests }, controller, tree);
    onTestFinished(() => replayer.stop());
    return replayer;
  };
  const replayer = createReplayer();
  const made: SimulationMove[] = [];
  return {
    make: async (...moves: SimulationMove[]) => {
      const view = (await replayer.answer([...made, ...moves])) as SimulatedView;
      made.push(...moves);
      return view;
    },
    replay: () => createReplayer().answer(made),
  };
}

const examplesOf = (folder: string) => readManifestFolders([`${ROOT}machines/${folder}/examples`]);
const beginBuiltIn = async (name: string, kind?: string) =>
  begin(await operatorOf(name), { kind, manifests: examplesOf(name) });
const widgets = (states: object, actors: object = {}, options: object = {}) =>
  defineController({ resource: Widget, machine: chart(states, {}, { actors }), ...options });

const pathOf = ({ details }: SimulatedView) => details.timeline.map(({ to }) => to);
const tasksOf = ({ tasks }: SimulatedView) => tasks.map(({ id }) => id);
const reasonsOf = ({ events }: SimulatedView) => events.rows.map(({ reason }) => reason);
const command = (type: string): SimulationMove => ({ do: "command", type });
const wait = (milliseconds: number): SimulationMove => ({ do: "wait", milliseconds });
const succeed = (task: string): SimulationMove => ({ do: "finish", task, example: "succeeded" });
const pods = (kind: string, name: string, outcome: "up" | "fail"): SimulationMove => ({
  do: "pods",
  of: { apiVersion: kind === "Job" ? "batch/v1" : "apps/v1", kind, name, namespace: "default" },
  outcome,
});

describe("the built-in controllers", () => {
  const DESTROY: SimulationMove = { do: "set", path: ["destroy"], value: true };

  test("a claim is destroyed once, and one with nothing to destroy is refused once", async () => {
    const { make } = await beginBuiltIn("terraform");
    const refused = await make(succeed("Open.Checking/check"), DESTROY);
    expect(pathOf(refused).slice(-3)).toEqual(["Open.Awaiting", "RefusingDestroy", "Open.Awaiting"]);

    await make(
      command("Approve"),
      succeed("Open.Initializing/initialize"),
      command("Plan"),
      succeed("Open.Planning/plan"),
    );
    await make(command("Apply"), succeed("Applying.Verifying/verifyPlan"), succeed("Applying.Running/apply"));
    const destroyed = await make(DESTROY, succeed("Destroying.Running/destroy"), wait(DAY));
    expect(pathOf(destroyed).slice(-4)).toEqual([
      "Applied.Resting",
      "Destroying.ResettingFlag",
      "Destroying.Running",
      "Open.Destroyed",
    ]);
    expect(destroyed.details.spec).toMatchObject({ destroy: false });
  });

  test("a Blog waits for each workload, stalls on one that fails, and rolls out a new image", async () => {
    const { make } = await begin(blog, { manifests: examplesOf("game/blog") });
    const waiting = await make();
    expect(waiting.details.why).toContain("StatefulSet diary-db");
    expect(waiting.workloads).toMatchObject([{ of: { kind: "StatefulSet", name: "diary-db" } }]);
    expect(tasksOf(waiting)).toEqual([]);

    const failed = await make(pods("StatefulSet", "diary-db", "up"), pods("Job", "diary-migrate", "fail"));
    expect(failed.details.health).toBe("stalled");
    expect(failed.details.why).toContain("Job diary-migrate");

    for (const image of ["blog:2", "blog:3"]) {
      const migrated = await make({ do: "edit", spec: { image } }, pods("Job", "diary-migrate", "up"));
      expect(migrated.details.why).toContain("Deployment diary-web");
      expect((await make(pods("Deployment", "diary-web", "up"))).details.health).toBe("ready");
    }
    expect((await make(pods("Deployment", "diary-web", "fail"))).details.health).not.toBe("ready");
  });

  test("a probed endpoint is pending until its probes are answered, and publishes only healthy hosts", async () => {
    const { make } = await beginBuiltIn("endpoints");
    const [example] = examplesOf("endpoints") as any[];
    example.spec.ports[0].tcpSocket.enable = true;
    const pending = await make({ do: "create", spec: example.spec });
    expect(pending.details.leaves).toEqual(["Serving.Settled.Pending"]);

    const send = (name: string) => make({ do: "emit", task: "Serving/probeHosts", example: name });
    expect((await send("all hosts are up")).details.leaves).toEqual(["Serving.Settled.Healthy"]);
    const { details, dependents } = await send("192.0.2.10:5432 is down");
    expect(details.leaves).toEqual(["Serving.Settled.UnHealthy"]);
    const published = JSON.stringify(dependents.find(({ kind }) => kind === "Endpoints"));
    expect(published).toContain("192.0.2.11");
    expect(published).not.toContain("192.0.2.10");
  });

  test("a key rotates each time that its period has passed", async () => {
    const { make } = await beginBuiltIn("secretgen", "SSHKey");
    expect(reasonsOf(await make(wait(90 * DAY - 1000)))).toEqual([]);
    expect((await make(wait(1000))).events.rows).toMatchObject([{ reason: "Rotated", count: 1 }]);
    expect(pathOf(await make(wait(90 * DAY))).filter((state) => state === "Rotating")).toHaveLength(2);
  });

  test("an import follows the export in its source namespace, and no namesake elsewhere", async () => {
    const { make } = await beginBuiltIn("secretgen", "SecretImport");
    const secretExport = examplesOf("secretgen").find(({ kind }) => kind === "SecretExport")!;
    const { apiVersion, kind } = secretExport;
    const copies = ({ dependents }: SimulatedView) =>
      dependents.flatMap(({ objects }) => objects.map(({ namespace, name }) => `${namespace}/${name}`));
    expect(copies(await make())).toEqual(["shop/admin"]);
    expect(
      copies(await make({ do: "remove", object: { apiVersion, kind, name: "admin", namespace: "default" } })),
    ).toEqual([]);
    const elsewhere = { ...secretExport, metadata: { name: "admin", namespace: "other" } };
    expect(copies(await make({ do: "put", object: elsewhere }))).toEqual([]);
    expect(copies(await make({ do: "put", object: secretExport }))).toEqual(["shop/admin"]);
  });

  test("moves that are made one by one give the same view as a replay of them all", async () => {
    const walks = [
      { ...(await begin(blog, { manifests: examplesOf("game/blog") })), move: pods("StatefulSet", "diary-db", "up") },
      { ...(await beginBuiltIn("secretgen", "Certificate")), move: command("Rotate") },
    ];
    for (const { make, replay, move } of walks) {
      let view = await make();
      for (const next of [move, { do: "restart" }, wait(DAY), { do: "touch" }] as const) view = await make(next);
      expect(await replay()).toEqual(view);
    }
  });
});

describe("what runs", () => {
  /** A controller with each kind of code that could reach outside. Each notes its name in `ran` if it is called. */
  function createSpied(ran: string[], clusterOnly: boolean | undefined) {
    const spy = (name: string) => () => void ran.push(name);
    const actors = {
      task: Widget.task(spy("task")),
      promise: fromPromise(async () => spy("promise")()),
      callback: Widget.callback(spy("callback")),
      observable: Widget.observable(() => of(1).pipe(map(spy("observable")))),
      declared: Widget.task(spy("declared"), { clusterOnly: true }),
      exempt: Widget.task(spy("exempt"), { clusterOnly: false }),
      child: Widget.child(ConfigMap, () => (spy("child")(), { metadata: { name: "a" } })),
      exemptChild: Widget.child(ConfigMap, () => (spy("exemptChild")(), { metadata: { name: "b" } }), {
        clusterOnly: false,
      }),
    };
    const invoke = Object.keys(actors).map((src) => ({ src }));
    const entry = [spy("action"), emit({ type: "Entered" })];
    return widgets({ Busy: { entry, invoke } }, actors, { clusterOnly, validate: spy("validate") });
  }

  test("only what is declared clusterOnly, and an operator starts offline and without its dev", async () => {
    const ran: string[] = [];
    const operator = defineOperator({
      controllers: ({ offline }) => (offline || ran.push("start-up"), [createSpied(ran, undefined)]),
      dev: () => (ran.push("dev"), {}),
    });
    const { make } = await begin(operator);
    const view = await make({ do: "restart" }, wait(DAY));
    expect(ran.sort()).toEqual(["child", "declared"]);
    expect(view.tasks.map(({ name }) => name).sort()).toEqual([
      "callback",
      "exempt",
      "exemptChild",
      "observable",
      "promise",
      "task",
    ]);
    expect(reasonsOf(view)).toContain("Entered");
    expect(view.details.tasks.filter(({ error }) => error)).toEqual([]);
    await expect(make({ do: "run", task: "Busy/task" })).rejects.toThrow("is not declared clusterOnly");
    expect(ran).not.toContain("task");
  });

  test("a controller's declaration covers all but its actions and the tasks that say otherwise", async () => {
    const ran: string[] = [];
    const view = await (await begin(createSpied(ran, true))).make();
    expect([...new Set(ran)].sort()).toEqual([
      "callback",
      "child",
      "declared",
      "observable",
      "promise",
      "task",
      "validate",
    ]);
    expect(tasksOf(view).sort()).toEqual(["Busy/exempt", "Busy/exemptChild"]);
  });

  test("an operand's hook waits unless the operand or its controller is declared", async () => {
    const waiting = async (ofOperand: object, ofController: object) => {
      const operands = [{ name: "dns", ensure() {}, ...ofOperand }];
      const { tasks } = await (await begin(defineComposite({ resource: Widget, operands, ...ofController }))).make();
      return tasks.length;
    };
    expect(await waiting({}, {})).toBe(1);
    expect(await waiting({ clusterOnly: true }, {})).toBe(0);
    expect(await waiting({}, { clusterOnly: true })).toBe(0);
    expect(await waiting({ ensure: undefined, clusterOnly: false }, { clusterOnly: true })).toBe(1);
  });

  test("a declaration that is not a boolean, or is misspelt, is refused", () => {
    const define =
      (work: unknown, options = {}) =>
      () =>
        widgets({ A: { invoke: { src: "it" } } }, { it: work }, options);
    expect(define(Widget.task(() => {}, { clusterOnly: "no" as any }))).toThrow(
      "clusterOnly that is not true or false",
    );
    expect(define(Widget.callback(() => {}, { clusteronly: true } as any))).toThrow("clusteronly");
    expect(
      define(
        Widget.task(() => {}),
        { clusterOnly: "no" },
      ),
    ).toThrow("clusterOnly must be true or false");
  });

  test("while holding, a cluster-only task can be failed or run, and releasing runs it", async () => {
    const { make } = await beginBuiltIn("website");
    const task = "Publishing/publish";
    expect((await make({ do: "hold" })).tasks).toMatchObject([{ id: task, mayRun: true }]);
    expect((await make({ do: "fail", task, message: "No room." })).details.why).toContain("No room.");
    expect((await make({ do: "run", task })).dependents).toMatchObject([{ kind: "ConfigMap", total: 1 }]);
    expect((await make({ do: "touch" })).details.leaves).toEqual(["Publishing"]);
    expect((await make({ do: "release" })).details.leaves).toEqual(["Live"]);
  });
});

describe("moves", () => {
  test("a permit keeps its window, and nothing in its state runs before the grant", async () => {
    const window = () => ({ cron: "0 2 * * *", duration: "1h" });
    const actors = {
      turn: Widget.permit({ name: "upgrades", limit: 1, window }),
      kid: chart({ Busy: { invoke: { src: "work" } } }),
    };
    const { make } = await begin(
      widgets({ Up: { invoke: [{ src: "turn" }, { src: "work" }, { id: "kid", src: "kid" }] } }, actors),
    );
    const { tasks, windows, now } = await make();
    expect([tasks, windows]).toEqual([[], [{ pool: "upgrades", opensAt: now + 7_200_000 }]]);
    expect(tasksOf(await make(wait(7_200_000)))).toEqual(["Up/work", "kid>Busy/work"]);
  });

  test("an example that the object mentions is created too, and its tasks can be answered", async () => {
    const controller = widgets({ Busy: { invoke: { src: "work", onDone: "Done" } }, Done: {} }, {}, {});
    const manifests = ["a", "b", "unmentioned"].map((name) => ({
      apiVersion: "example.com/v1",
      kind: "Widget",
      metadata: { name, labels: { partner: "b" } },
      spec: {},
    }));
    const { make } = await begin(controller, { manifests });
    expect(tasksOf(await make())).toEqual(["Busy/work", "Widget b: Busy/work"]);
    expect(tasksOf(await make({ do: "finish", task: "Widget b: Busy/work" }))).toEqual(["Busy/work"]);
  });

  test('a restart interrupts a task with resume: "fail"', async () => {
    const once = Widget.task(() => {}, { resume: "fail" });
    const { make } = await begin(widgets({ Busy: { invoke: { src: "once", onError: "Lost" } }, Lost: {} }, { once }));
    expect((await make({ do: "restart" })).details.leaves).toEqual(["Lost"]);
  });

  test("a kind with no known CRD is served, and an example that is refused is named", async () => {
    const Issuer = externalResource("certs.example.com/v1", "Issuer");
    const controller = widgets(
      {
        Waiting: {
          always: { guard: ({ context }: any) => Boolean(context.dependents.get(Issuer, "ca")), target: "Found" },
        },
        Found: {},
      },
      {},
      { watches: [{ resource: Issuer, name: "ca" }] },
    );
    const { make } = await begin(controller, {
      manifests: [{ apiVersion: "v1", kind: "Secret", metadata: { name: "Bad Name" } }],
    });
    const { drafts, refusedExamples } = await make();
    expect(refusedExamples).toEqual([expect.stringMatching(/^Secret Bad Name: .*metadata\.name/)]);
    expect((await make({ do: "put", object: { ...drafts[0], metadata: { name: "ca" } } })).details.leaves).toEqual([
      "Found",
    ]);
  });

  test("an impossible move is named, and leaves no trace", async () => {
    const { make } = await begin(
      widgets({ Busy: { invoke: { src: "work" }, after: { 1000: { target: "Busy", reenter: true } } } }),
    );
    const before = await make(wait(5000));
    const refusals: [SimulationMove, string][] = [
      [wait(DAY), "Move 2 cannot be made: It causes more than 500 steps of the machines. Let less time pass at once."],
      [{ do: "edit", spec: { size: "big" } }, "spec.size"],
      [{ do: "set", path: ["a", "b"], value: true }, "The spec has no place for the field b"],
      [{ do: "finish", task: "Busy/work", example: "constructor" }, 'has no example "constructor"'],
      [{ do: "emit", task: "Busy/work", value: 1 }, "emits nothing"],
      [{ do: "put", object: { kind: "Secret" } }, "An object needs an apiVersion, a kind and a metadata.name"],
      [{ do: "create", spec: {} }, "Only the first move"],
      [command("Fly"), "There is no command Fly"],
      [pods("Job", "none", "up"), "Job none has no Pod"],
    ];
    for (const [move, message] of refusals) await expect(make(move)).rejects.toThrow(message);
    expect(await make(wait(0))).toEqual(before);
  });
});
