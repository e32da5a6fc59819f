import { ConfigMap, Secret } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { startControlPlane } from "../../../src/testing/control-plane/control-plane.ts";
import { createUser } from "../../support/user.ts";
import { defineWidget } from "../../support/widget.ts";
import { createWorld } from "../../support/world.ts";

const { Widget, controllerOf, looping } = defineWidget();
const publish = ({ kube, resource: { metadata, spec } }: any) =>
  kube.apply(ConfigMap, { metadata: { name: metadata.name }, data: { size: String(spec.size) } });

test("a watch that is told to wait a minute waits alone", async () => {
  const world = await createWorld();
  await world.start(looping(publish, { owns: [ConfigMap, Secret] }));
  await expect.poll(() => world.proxy.watching("/secrets")).toBe(1);
  const isAboutSecrets = ({ url }: { url: string }) => url.includes("/secrets");
  world.proxy.intercept(isAboutSecrets, (request) => request.answer(429, { "retry-after": "60" }));
  world.proxy.requests.length = 0;
  world.proxy.expire("/secrets");
  await expect.poll(() => world.proxy.requests.filter(isAboutSecrets)).toHaveLength(1);
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Ready");
  expect(world.proxy.requests.filter(isAboutSecrets)).toHaveLength(1);
});

test("a namespace with no rights keeps no other from being served, and is served once it has them", async () => {
  const world = await createWorld();
  const shut = await world.addNamespace();
  const user = await createUser(world);
  await user.grant("*", "*", ["*"]);
  const controller = looping(publish, { owns: [ConfigMap] });
  await world.install(controller);
  await world.create(Widget, "a");
  await world.create(Widget, "b", {}, shut);
  const { runtime } = await world.launch(controller, {
    token: user.token,
    scope: { namespaces: [world.namespace, shut] },
  });
  await world.untilPhase(Widget, "a", "Ready");
  expect(runtime.readinessFaults().join()).toContain(`in the namespace "${shut}"`);

  await user.grant("*", "*", ["*"], true);
  await expect.poll(async () => (await world.get(Widget, "b", shut)).status.phase).toBe("Ready");
});

test("an object in a namespace that cannot be listed is not taken to be absent", async () => {
  const world = await createWorld();
  const shut = await world.addNamespace();
  await world.create(ConfigMap, "source", {}, shut);
  const allow = world.proxy.intercept(
    ({ url }) => url.includes(shut),
    (request) => request.answer(403),
  );
  const exists = ({ context }: any) => context.dependents.get(ConfigMap, "source", shut) !== undefined;
  const controller = controllerOf(
    {
      initial: "Looking",
      states: {
        Looking: { always: [{ guard: exists, target: "Found" }, { target: "Missing" }] },
        Found: {},
        Missing: {},
      },
    },
    { watches: [{ resource: ConfigMap, refs: () => [{ name: "source", namespace: shut }] }] },
  );
  await world.install(controller);
  await world.create(Widget, "a");
  await world.launch(controller, { scope: { namespaces: [world.namespace, shut] } });
  await world.untilCondition(Widget, "a", "Stalled", {
    message: expect.stringContaining(`cannot list ConfigMap in ${shut}`),
  });
  allow();
  await world.untilPhase(Widget, "a", "Found");
});

test("a resync finds a change that a watch has missed, and writes nothing else", async () => {
  const world = await createWorld();
  await world.start(looping(publish, { owns: [ConfigMap] }), { timing: { watch: 1000, resync: 1000 } });
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Ready");
  const isList = ({ url }: { url: string }) => /\/widgets\?.*limit=500/.test(url);
  world.proxy.requests.length = 0;
  await expect.poll(() => world.proxy.requests.filter(isList).length).toBeGreaterThanOrEqual(2);
  expect(world.proxy.writes()).toEqual([]);

  // From now on each watch is accepted, and ends with nothing to tell.
  world.proxy.intercept(
    ({ watch }) => watch,
    (request) => request.answerEmpty(),
  );
  await expect.poll(() => world.proxy.watching("watch=1")).toBe(0);
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.until(ConfigMap, "a", { data: { size: "2" } });
});

test("after etcd is restored from a backup, old, new and edited objects are served with no restart", async () => {
  const plane = await startControlPlane();
  onTestFinished(() => plane.stop());
  const world = await createWorld(plane);
  await world.start(looping(publish, { owns: [ConfigMap] }));
  await world.create(Widget, "old");
  await world.untilPhase(Widget, "old", "Ready");
  const restore = await plane.backUp();
  // The restored server stays far behind the versions that the controller has seen.
  await world.create(Secret, "busy");
  for (let count = 0; count < 300; count++) await world.patch(Secret, "busy", { stringData: { count: String(count) } });
  await world.patch(Widget, "old", { spec: { size: 2 } });
  await world.create(Widget, "lost");
  await world.untilPhase(Widget, "lost", "Ready");
  await world.until(Widget, "old", { status: { observedGeneration: 2 } });

  // The controller's requests wait out the outage, so that only the versions can tell it of the restore.
  const restoring = restore();
  const stopHolding = world.proxy.intercept(
    () => true,
    (request) => restoring.then(() => request.pass()),
  );
  await restoring;
  stopHolding();
  await world.create(Widget, "lost");
  await world.patch(Widget, "old", { spec: { size: 2 } });
  await world.until(ConfigMap, "lost", { data: { size: "1" } });
  await world.until(ConfigMap, "old", { data: { size: "2" } });
  await world.untilCondition(Widget, "lost", "Ready");
  expect(world.errors()).toContainEqual(expect.stringContaining("as after a restore from a backup"));
}, 240_000);
