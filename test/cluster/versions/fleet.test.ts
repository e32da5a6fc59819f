import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { expect, test } from "vitest";
import { isStatusWrite } from "../../support/proxy.ts";
import { gate } from "../../support/world.ts";
import { createReleaseWorld, endConversion } from "./releases.ts";

const OBJECTS = 1000;
const SLOW = { timeout: 240_000, interval: 1000 };

test("1,000 live objects go to v1 while being edited, under a kill -9", { timeout: 600_000 }, async () => {
  const world = await createReleaseWorld({ options: "fingerprint: ({ spec }) => spec" });
  const { Old, New, namespace } = world;
  const [first, upgraded] = await Promise.all([world.build("first"), world.build("upgraded")]);
  const names = Array.from({ length: OBJECTS }, (_, index) => `c${String(index).padStart(4, "0")}`);
  const wanted = new Map<string, object>(names.map((name, index) => [name, { replicas: index }]));
  const list = async (kind = New) => (await world.admin.list({ kind, namespace })) as any[];
  const countBusy = async (kind = New) =>
    (await list(kind)).filter(
      ({ metadata, status }) => status.phase !== "Ready" || status.observedGeneration !== metadata.generation,
    ).length;

  await first.install();
  const old = first.start();
  const limit = pLimit(8);
  await Promise.all(names.map((name, size) => limit(() => world.create(Old, name, { spec: { size } }))));
  await expect.poll(world.journal, SLOW).toHaveLength(OBJECTS);
  await expect.poll(() => countBusy(Old), SLOW).toBe(0);
  await upgraded.install();
  await old.kill("SIGTERM");
  let running = upgraded.start();

  // An edit fails while no process converts. It is repeated until it is stored, so the last spec of each object is known.
  const edit = async (kind: typeof New, name: string, spec: object) => {
    await expect.poll(() => world.patch(kind, name, { spec }), SLOW).toBeDefined();
    await delay(50);
  };
  let isEditing = true;
  const editing = (async () => {
    for (let turn = 0; isEditing; turn++) {
      const name = names[(turn * 37) % OBJECTS]!;
      await edit(New, name, { zone: `zone-${turn}` });
      await edit(Old, name, { size: OBJECTS + turn });
      wanted.set(name, { replicas: OBJECTS + turn, zone: `zone-${turn}` });
    }
  })();

  const killed = gate();
  world.proxy.intercept(
    (seen) => isStatusWrite(seen) && seen.url.includes(`${names[OBJECTS / 4]}/status?fieldManager=kubactor-migration`),
    (request) => request.delayAnswer(() => running.kill("SIGKILL").then(() => killed.open())),
    1,
  );
  await killed.passed;
  expect(await world.storedVersions()).toEqual(["v1alpha1", "v1"]);
  running = upgraded.start();
  await expect.poll(world.storedVersions, SLOW).toEqual(["v1"]);
  isEditing = false;
  await editing;
  await expect.poll(countBusy, SLOW).toBe(0);

  // With no conversion, an object that was still stored in v1alpha1 would lose its size.
  await running.kill("SIGKILL");
  await endConversion(world, world.crd);
  await expect.poll(async () => (await world.get(Old, names[0]!)).spec).toEqual({});
  const objects = await list();
  expect(new Map(objects.map(({ metadata, spec }) => [metadata.name, spec]))).toEqual(wanted);
  const edited = objects.filter(({ metadata }) => metadata.generation > 1);
  expect(edited.length).toBeGreaterThan(0);

  // A run that the kill has cut short is resumed under its id. Any other run needs an edit of its own.
  const attempts = world.journal();
  const runs = new Map(attempts.map(({ runId, name }) => [runId, name]));
  const repeats = attempts.filter(({ runId }, index) => attempts.findIndex((other) => other.runId === runId) < index);
  const editedNames = new Set(edited.map(({ metadata }) => metadata.name));
  expect(repeats.filter(({ resumed, name }) => !resumed || !editedNames.has(name))).toEqual([]);
  const countRuns = (name: string) => [...runs.values()].filter((other) => other === name).length;
  expect(objects.filter(({ metadata }) => countRuns(metadata.name) > metadata.generation)).toEqual([]);
  const lastSeen = new Map(attempts.map(({ name, generation }) => [name, generation]));
  expect(lastSeen).toEqual(new Map(objects.map(({ metadata }) => [metadata.name, metadata.generation])));
});
