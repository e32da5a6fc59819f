import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, externalResource, Secret } from "kubactor";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { installCrd } from "../../../src/kube/client/install.ts";
import { runCli } from "../../support/cli.ts";
import { createWorld, unique } from "../../support/world.ts";
import { crdOf } from "../contract/servers.ts";
import { createReleaseWorld } from "../versions/releases.ts";
import { runPreview } from "./support.ts";

test("a new version of a kind is previewed while the cluster still has the old CRD", async () => {
  const world = await createReleaseWorld({ options: "fingerprint: ({ spec }) => spec" });
  const [first, upgraded, dropped] = await Promise.all([
    world.build("first"),
    world.build("upgraded"),
    world.build("dropped"),
  ]);
  const preview = (module: string, ...flags: string[]) => runPreview(world, [module, ...flags]);
  const early = await preview(first.module);
  expect([early.code, early.messages("schema")]).toEqual([0, ["Its CRD is not installed yet, so it has no objects."]]);

  await first.install();
  const running = first.start();
  for (const name of ["same", "edited"]) {
    await world.create(world.Old, name, { spec: { size: 5 } });
    await world.untilPhase(world.Old, name, "Ready");
  }
  await running.kill("SIGTERM");
  await world.patch(world.Old, "edited", { spec: { size: 7 } });

  const file = join(world.folder, "edit.json");
  writeFileSync(
    file,
    JSON.stringify({
      apiVersion: world.New.apiVersion,
      kind: "Cluster",
      metadata: { name: "same" },
      spec: { replicas: 5, zone: "a" },
    }),
  );
  const said = await preview(upgraded.module);
  expect([said.code, said.objectCount, said.names("transitions"), said.names("waiting")]).toEqual([
    0,
    2,
    [],
    ["edited"],
  ]);
  expect(said.messages("no-rollback")).toEqual([expect.stringContaining("would be stored in v1")]);
  expect((await preview(upgraded.module, "-f", file)).messages("edited")).toEqual(["Changes spec.zone."]);
  const skipped = await preview(dropped.module);
  expect([skipped.code, skipped.names("unserved")]).toEqual([1, ["edited", "same"]]);
  expect(skipped.messages("refused")).toEqual([expect.stringContaining("storedVersions")]);

  await upgraded.install();
  upgraded.start();
  await expect
    .poll(() => world.get(world.New, "edited").catch(() => {}))
    .toMatchObject({ status: { phase: "Ready", observedGeneration: 2 } });
  await world.until(world.New, "same", { status: { machine: { observedIn: "v1" } } });
  expect(
    world
      .journal()
      .slice(2)
      .map(({ name }) => `${name} runs sync`),
  ).toEqual(said.moves.filter((move) => move.includes("runs")));
});

test("someone else's kinds: checkpoints in memory, a CRD with no room for them, and a kind that is missing", async () => {
  const world = await createWorld();
  const group = `${unique("preview")}.example.com`;
  await installCrd(world.admin, crdOf(group, "Thing"));
  await world.create(externalResource(`${group}/v1`, "Thing"), "thing", { spec: {} });
  await world.create(ConfigMap, "settings");
  const module = join(world.folder, "foreign.mts");
  writeFileSync(
    module,
    `import { defineController, defineOperator, externalResource } from "kubactor";
    import { setup } from "xstate";
    const control = (name, resource, options) => {
      const machine = setup({ actors: { work: resource.task(() => process.exit(9)) } }).createMachine({
        context: ({ input }) => input,
        initial: "Working",
        states: { Working: { invoke: { src: "work" } } },
      });
      return defineController({ name, resource, machine, ...options });
    };
    const Thing = externalResource("${group}/v1", "Thing");
    export default defineOperator({
      async controllers({ connection }) {
        await connection.send({ method: "DELETE", path: "/api/v1/namespaces/${world.namespace}/configmaps/settings" }).catch(() => {});
        return [
          control("maps", externalResource("v1", "ConfigMap"), { checkpoint: "memory", fingerprint: ({ data }) => data }),
          control("auto", Thing, { checkpoint: "auto" }),
          control("strict", Thing, { watches: [{ resource: externalResource("${group}/v1", "Absent"), name: "a" }] }),
        ];
      },
      dev: () => process.exit(9),
    });`,
  );
  const said = await runPreview(world, [module, "-n", world.namespace]);
  expect([said.code, said.names("restart")]).toEqual([1, expect.arrayContaining(["settings", "thing"])]);
  expect(said.messages("stalled")).toEqual([
    expect.stringContaining("prunes status.machine"),
    expect.stringContaining("does not serve Absent"),
  ]);
});

test("the preview of an edit hides a Secret's value, and does not blame a kind that a task may be watching", async () => {
  const world = await createWorld();
  const group = `${unique("preview")}.example.com`;
  const module = join(world.folder, "edited.mts");
  writeFileSync(
    module,
    `import { ConfigMap, defineController, defineResource, Secret } from "kubactor";
    import { createMachine } from "xstate";
    import { z } from "zod";
    const Thing = defineResource({ group: "${group}", version: "v1", kind: "Thing", spec: z.object({ size: z.int() }) });
    const guard = ({ context }) => context.dependents.list(ConfigMap).length > 0;
    const states = { Waiting: { on: { "resource.changed": { guard, target: "Done" } } }, Done: {} };
    const machine = createMachine({ context: ({ input }) => input, initial: "Waiting", states });
    const fingerprint = ({ data }) => { throw new Error("bad " + atob(data.key)); };
    export default [
      defineController({ resource: Thing, machine }),
      defineController({ resource: Secret, machine, checkpoint: "memory", fingerprint }),
    ];`,
  );
  const Thing = externalResource(`${group}/v1`, "Thing");
  await installCrd(world.admin, parse((await runCli(["crds", module])).stdout));
  const { metadata } = await world.create(Thing, "thing", { spec: { size: 1 } });
  const machine = { format: 1, version: 1, uid: metadata.uid, state: "Waiting", observed: "1" };
  await world.patchStatus(Thing, "thing", { machine });
  await world.create(Secret, "login", { stringData: { key: "before" } });

  const preview = (manifest: object) => {
    const file = join(world.folder, "edit.json");
    writeFileSync(file, JSON.stringify(manifest));
    return runPreview(world, [module, "-f", file]);
  };
  const thing = await preview({
    apiVersion: Thing.apiVersion,
    kind: "Thing",
    metadata: { name: "thing" },
    spec: { size: 2 },
  });
  expect([thing.code, thing.messages("not-read")]).toEqual([2, [expect.stringContaining("depends on ConfigMap")]]);
  const secret = await preview({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "login" },
    stringData: { key: "hunter2-s3cret" },
  });
  expect(secret.messages("invalid-spec")).toEqual([expect.stringContaining("bad [hidden]")]);
});
