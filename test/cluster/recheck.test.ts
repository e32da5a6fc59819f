import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Secret, type TaskArgs } from "kubactor";
import { expect, test } from "vitest";
import { ROOT, startCli } from "../support/cli.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, type World } from "../support/world.ts";

const { Widget, looping, controllerOf } = defineWidget();
const OPTIONS = {
  recheck: "changed",
  owns: [ConfigMap],
  watches: [{ resource: Secret, metadataOnly: true, refs: ({ spec }: any) => [spec.note] }],
};
const applyChild = ({ kube, resource }: TaskArgs<any>) =>
  kube.apply(ConfigMap, { metadata: { name: resource.metadata.name }, data: { size: String(resource.spec.size) } });

/** Settles the Widgets, each of which refers to the Secret of its name. `restart` returns whose tasks then ran. */
async function settle(world: World, names: string[], work: (args: TaskArgs<any>) => unknown = applyChild) {
  let ran: string[] = [];
  const controller = looping((args) => (ran.push(args.resource.metadata.name), work(args)), OPTIONS);
  let running = await world.start(controller, { buildId: "one" });
  for (const name of names) await world.create(Widget, name, { spec: { note: name } });
  for (const name of names) await world.untilPhase(Widget, name, "Ready");
  await world.settled({ tasksToo: true });
  return async (whileDown: () => Promise<unknown> = async () => {}, options: object = { buildId: "one" }) => {
    await running.stop();
    await whileDown();
    ran = [];
    running = await world.start(controller, options);
    await world.settled({ tasksToo: true });
    return [...new Set(ran)].sort();
  };
}

test("a restart runs the tasks of exactly those objects for which something changed while it was down", async () => {
  const world = await createWorld();
  const changes: Record<string, (name: string) => Promise<unknown>> = {
    "checkpoint-edited": (name) => world.patchStatus(Widget, name, { machine: { context: { by: "hand" } } }),
    "child-deleted": (name) => world.delete(ConfigMap, name),
    "child-edited": (name) => world.patch(ConfigMap, name, { data: { size: "9" } }),
    "reference-created": (name) => world.create(Secret, name),
    "reference-deleted": (name) => world.delete(Secret, name),
    "reference-edited": (name) => world.patch(Secret, name, { stringData: { key: "value" } }),
    "spec-edited": (name) => world.patch(Widget, name, { spec: { size: 2 } }),
  };
  for (const name of ["reference-deleted", "reference-edited", "untouched"]) await world.create(Secret, name);
  const restart = await settle(world, [...Object.keys(changes), "untouched"]);
  const writes = world.proxy.writes().length;
  expect(writes).toBe(2 * 8);
  expect(await restart(() => world.create(Secret, "unrelated"))).toEqual([]);
  expect(world.proxy.writes()).toHaveLength(writes);

  const ran = await restart(() => Promise.all(Object.entries(changes).map(([name, change]) => change(name))));
  expect(ran).toEqual(Object.keys(changes));
  for (const name of ["child-deleted", "child-edited"]) {
    expect((await world.get(ConfigMap, name)).data).toEqual({ size: "1" });
  }
});

test("another build checks every object again, as does a process that does not know its build, and neither writes", async () => {
  const world = await createWorld();
  const restart = await settle(world, ["a"]);
  const writes = world.proxy.writes().length;
  expect(await restart(undefined, { buildId: "two" })).toEqual(["a"]);
  expect(await restart(undefined, {})).toEqual(["a"]);
  expect(await restart()).toEqual([]);
  expect(world.proxy.writes()).toHaveLength(writes);
});

test("someone else's edit that the controller's own write has overtaken is not taken for seen", async () => {
  const world = await createWorld();
  const restart = await settle(world, ["a"]);
  world.proxy.silence("/configmaps?");
  await world.patch(ConfigMap, "a", { data: { theirs: "unseen" } });
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.until(Widget, "a", { status: { phase: "Ready", observedGeneration: 2 } });
  expect(await restart()).toEqual(["a"]);
});

test("a change of a dependent that is still held is raised again after a restart", async () => {
  const world = await createWorld();
  const controller = controllerOf(
    {
      initial: "Deaf",
      states: {
        Deaf: { on: { Go: "StillDeaf" } },
        StillDeaf: { on: { Go: "Listening" } },
        Listening: { on: { "dependents.changed": "Told" } },
        Told: {},
      },
    },
    OPTIONS,
  );
  const running = await world.start(controller, { buildId: "one" });
  await world.create(Widget, "a", { spec: { note: "a" } });
  await world.untilPhase(Widget, "a", "Deaf");
  await world.create(Secret, "a");
  await world.settled();
  await world.command(Widget, "a", "Go");
  await running.stop();
  await world.start(controller, { buildId: "one" });
  await world.command(Widget, "a", "Go");
  await world.untilPhase(Widget, "a", "Told");
});

test("dependents that a restart could not list are refused", async () => {
  const watches = [{ resource: Secret, map: () => [] }];
  expect(() => looping(() => {}, { ...OPTIONS, watches })).toThrow("the map of its watch on Secret");
  expect(() => looping(() => {}, { ...OPTIONS, checkpoint: "memory" })).toThrow("needs a checkpoint in status");
  expect(() => looping(() => {}, { recheck: "never" })).toThrow('recheck must be true, false or "changed"');

  const world = await createWorld();
  await world.start(looping(({ kube }) => kube.watch(ConfigMap), OPTIONS));
  await world.create(Widget, "a", { spec: {} });
  const { message } = await world.untilCondition(Widget, "a", "Stalled");
  expect(message).toContain("cannot use kube.watch");
});

test("run takes the build from --build-id and the operator's options, and without it skips nothing", async () => {
  const world = await createWorld();
  await world.install(looping(() => {}));
  const module = join(world.folder, "operator.mjs");
  const from = (path: string) => JSON.stringify(ROOT + path);
  writeFileSync(
    module,
    `import { defineController, defineOperator, defineResource } from ${from("dist/src/index.js")};
     import { createMachine } from ${from("node_modules/xstate/dist/xstate.cjs.mjs")};
     import { z } from ${from("node_modules/zod/index.js")};
     const Widget = defineResource({ group: "${Widget.apiVersion.split("/")[0]}", version: "v1", kind: "Widget", spec: z.object({}) });
     const work = Widget.task(({ resource }) => console.log("ran", resource.metadata.name));
     const machine = createMachine({ initial: "Working", states: {
       Working: { tags: "idempotent", invoke: { src: work, onDone: "Ready" } },
       Ready: { on: { "dependents.changed": "Working" } },
     } });
     export default defineOperator({
       options: z.object({ colour: z.string().default("red") }),
       controllers: [defineController({ resource: Widget, machine, recheck: "changed", concurrency: 1 })],
     });`,
  );
  let count = 0;
  /** A new object is served last, since it is made once the others have had their first reconcile. */
  const isRechecked = async (flags: string[], env = {}) => {
    const running = startCli(["run", module, "-n", world.namespace, ...flags], {
      KUBECONFIG: world.kubeconfigFor(),
      ...env,
    });
    await running.untilSays("Watching Widget");
    const name = `w${count++}`;
    await world.create(Widget, name, { spec: {} });
    await world.untilPhase(Widget, name, "Ready");
    return (await running.kill("SIGTERM")).stdout.includes("ran w0");
  };
  expect(await isRechecked(["--build-id", "one"])).toBe(true);
  expect(await isRechecked([], { KUBACTOR_BUILD_ID: "one" })).toBe(false);
  expect(await isRechecked(["--build-id", "two"])).toBe(true);
  expect(await isRechecked(["--build-id", "one", "--colour", "blue"])).toBe(true);
  expect(await isRechecked([])).toBe(true);
});
