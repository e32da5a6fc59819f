import { ConfigMap, externalResource } from "kubactor";
import { describe, expect, test } from "vitest";
import { defineWidget } from "../../support/widget.ts";
import { conditionOf, createWorld, type World } from "../../support/world.ts";

const { Widget, looping, guarded } = defineWidget();
const team = (name: string) => ({ selector: { matchLabels: { team: name } } });
const tracing = (ran: string[], name: string, options: object) =>
  guarded(
    () => void ran.push(`${name} works`),
    () => void ran.push(`${name} cleans up`),
    { name, ...options },
  );
const relabel = (world: World, name: string | null) =>
  world.patch(Widget, "a", { metadata: { labels: { team: name } } });
const untilLetGo = (world: World) => world.untilCondition(Widget, "a", "Stalled", { reason: "NotServed" });
const finalizersOf = async (world: World) => (await world.get(Widget, "a")).metadata.finalizers;

async function served(world: World) {
  await world.create(Widget, "a", { metadata: { labels: { team: "red" } } });
  await world.untilPhase(Widget, "a", "Ready");
}

describe("an object that stops matching", () => {
  test.for([
    ["selector", team("red")],
    ["filter", { filter: ({ metadata }: any) => metadata.labels?.team === "red" }],
  ] as const)(
    "the %s is let go, goes on if it matches again, and is cleaned up only when it is deleted",
    async ([, narrowing]) => {
      const world = await createWorld();
      const ran: string[] = [];
      await world.start(tracing(ran, "red", narrowing));
      await served(world);
      await relabel(world, null);
      await untilLetGo(world);
      await expect.poll(() => world.events()).toMatchObject([{ reason: "NotServed", type: "Warning" }]);
      expect([ran, await finalizersOf(world)]).toEqual([["red works"], ["kubactor.dev/red"]]);

      await relabel(world, "red");
      await world.untilCondition(Widget, "a", "Ready");
      await relabel(world, null);
      await untilLetGo(world);
      await world.delete(Widget, "a");
      await world.untilGone(Widget, "a");
      expect(ran).toEqual(["red works", "red cleans up"]);
    },
  );

  test.for(["with", "without"])("a newly shipped selector says so, for a machine %s clean-up", async (which) => {
    const world = await createWorld();
    const ran: string[] = [];
    const controllerFor = (name: string) =>
      which === "with" ? tracing(ran, "one", team(name)) : looping(() => void ran.push("one works"), team(name));
    const first = await world.start(controllerFor("red"));
    await served(world);
    await first.stop();
    await world.start(controllerFor("blue"));
    await untilLetGo(world);
    expect([ran, conditionOf(await world.get(Widget, "a"), "Ready").status]).toEqual([["one works"], "False"]);
  });

  test.for([
    ["while ours runs", "blue", false],
    ["while ours is down", "blue", true],
    ["under our name, with a finalizer of its own", "red", false],
  ] as const)("is handed to a controller that serves it %s", async ([, name, isDown]) => {
    const world = await createWorld();
    const [ours, theirs]: [string[], string[]] = [[], []];
    const red = tracing(ours, "red", team("red"));
    const first = await world.start(red);
    await served(world);
    if (isDown) await first.stop();
    await relabel(world, "blue");
    if (!isDown) await untilLetGo(world);
    await world.start(tracing(theirs, name, { ...team("blue"), finalizer: { name: "example.com/blue" } }));
    await world.until(Widget, "a", { metadata: { finalizers: expect.arrayContaining(["example.com/blue"]) } });
    if (isDown) await world.start(red);
    await expect.poll(() => finalizersOf(world)).toEqual(["example.com/blue"]);
    await world.untilCondition(Widget, "a", "Ready");

    await world.delete(Widget, "a");
    await world.untilGone(Widget, "a");
    expect([ours, theirs]).toEqual([["red works"], [`${name} cleans up`]]);
  });
});

describe("a deletion while the controller is down", () => {
  const Revision = externalResource("apps/v1", "ControllerRevision");
  const plural = `widgets.${Widget.apiVersion.split("/")[0]}`;

  async function setUp(cleansUp: boolean) {
    const world = await createWorld();
    const far = await world.addNamespace();
    const places = [world.namespace, far];
    const each =
      (act: (kube: any, namespace: string) => unknown) =>
      async ({ kube, resource }: any) => {
        for (const namespace of resource.metadata.namespace === world.namespace ? places : []) {
          await act(kube, namespace);
        }
      };
    const make = each((kube, namespace) => kube.apply(ConfigMap, { metadata: { name: "child", namespace } }));
    const remove = each((kube, namespace) => kube.delete(ConfigMap, "child", namespace));
    const controller = cleansUp ? guarded(make, remove, { owns: [ConfigMap] }) : looping(make, { owns: [ConfigMap] });
    const start = () => world.start(controller, { scope: {} });
    const first = await start();
    await world.create(Widget, "a");
    await world.untilPhase(Widget, "a", "Ready");
    await first.stop();
    const markers = () => world.admin.list({ kind: Revision, namespace: world.namespace });
    return { world, far, start, markers };
  }

  test.for(["with", "without"])("with --cascade=orphan spares all children of a machine %s clean-up", async (which) => {
    const { world, far, start, markers } = await setUp(which === "with");
    await world.kubectl("delete", plural, "a", "--cascade=orphan", "--wait=false");
    // The garbage collector takes up to half a minute to notice a new kind.
    const finalizers = async () => (await world.get(Widget, "a"))?.metadata.finalizers ?? [];
    await expect.poll(finalizers, { timeout: 75_000 }).not.toContain("orphan");
    await start();
    await world.untilGone(Widget, "a");
    await expect.poll(async () => (await world.get(ConfigMap, "child", far))?.metadata.labels ?? "none").toBe("none");
    await expect.poll(markers).toEqual([]);
    expect([await world.get(ConfigMap, "child"), await world.get(ConfigMap, "child", far)]).not.toContain(undefined);
  });

  test("without it takes the children in other namespaces too", async () => {
    const { world, far, start } = await setUp(false);
    await world.delete(Widget, "a");
    await start();
    await world.untilGone(ConfigMap, "child", far);
  });
});
