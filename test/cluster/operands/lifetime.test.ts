import { ConfigMap, defineResource, externalResource, Job, Namespace, Secret } from "kubactor";
import { defineComposite, readManifests } from "kubactor/operands";
import { expect, test } from "vitest";
import { z } from "zod";
import { getCompiled } from "../../../src/core/controller.ts";
import { CRD } from "../../../src/resource/crd/crd.ts";
import { deriveRights } from "../../../src/runtime/rights.ts";
import { folderWith } from "../../fixtures/operands/folder.ts";
import { createWorld, unique, type World } from "../../support/world.ts";

const KEEP = { "helm.sh/resource-policy": "keep" };

async function setUp(scope: "Namespaced" | "Cluster" = "Namespaced") {
  const world = await createWorld();
  const group = `${unique("addons")}.example.com`;
  const spec = z.object({ version: z.string().default("1") });
  const Addon = defineResource({ group, version: "v1", kind: "Addon", scope, spec });
  const Rule = externalResource(`${group}/v1`, "Rule");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const crd = {
    apiVersion: CRD.apiVersion,
    kind: CRD.kind,
    metadata: { name: `rulez.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Rule", plural: "rulez" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
  const controllerOf = (operands: any[], more: object = {}) => defineComposite({ resource: Addon, operands, ...more });
  return {
    world,
    Addon,
    Rule,
    crd,
    controllerOf,
    // The longest wait between attempts at a watch is out of reach, so a new kind must be noticed without it.
    start: (operands: any[], more?: object) =>
      world.start(controllerOf(operands, more), { scope: {}, timing: { retry: [20, 600_000] } }),
    untilReady: async (name = "addon") => {
      const { generation } = (await world.get(Addon, name)).metadata;
      return world.until(Addon, name, { status: { phase: "Ready", observedGeneration: generation } });
    },
  };
}

const manifestsOf = (...objects: object[]) =>
  readManifests(folderWith({ "all.yaml": objects.map((object) => JSON.stringify(object)).join("\n---\n") }));

/** Waits until the object is nobody's child. */
async function untilReleased(world: World, kind: any, name: string) {
  await expect
    .poll(async () => (await world.get(kind, name)).metadata.labels ?? {})
    .not.toHaveProperty(["kubactor.dev/controller"]);
  const { metadata } = await world.get(kind, name);
  expect([metadata.deletionTimestamp, metadata.ownerReferences]).toEqual([undefined, undefined]);
}

test.for([
  ["Cluster", "finalizer"],
  ["Cluster", "ownerReference"],
  ["Namespaced", "ownerReference"],
] as const)(
  "a %s resource cleaned up by %s leaves its CRDs and Namespaces, and takes them back",
  async ([scope, cleanUp]) => {
    const { world, Addon, Rule, crd, start, untilReady } = await setUp(scope);
    const shop = unique("shop");
    const inShop = (name: string, annotations = {}) => ({
      metadata: { name, namespace: world.namespace, annotations },
    });
    const manifests = manifestsOf(
      crd,
      { apiVersion: "v1", kind: "Namespace", metadata: { name: shop } },
      { apiVersion: "v1", kind: "ConfigMap", ...inShop("kept", KEEP) },
      { apiVersion: "v1", kind: "ConfigMap", ...inShop("plain") },
    );
    await start([{ name: "all", manifests }], { cleanUp });
    await world.create(Addon, "addon", { spec: {} });
    await untilReady();
    await expect.poll(() => world.create(Rule, "theirs")).toBeDefined();
    expect((await world.get(ConfigMap, "plain")).metadata.ownerReferences).toHaveLength(1);

    await world.delete(Addon, "addon");
    await world.untilGone(Addon, "addon");
    await untilReleased(world, CRD, crd.metadata.name);
    await untilReleased(world, Namespace, shop);
    await untilReleased(world, ConfigMap, "kept");
    expect(await world.get(Rule, "theirs")).toBeDefined();
    if (cleanUp === "finalizer") await world.untilGone(ConfigMap, "plain");

    await world.create(Addon, "other", { spec: {} });
    await world.untilCondition(Addon, "other", "Ready", { message: expect.stringContaining("exists and is not ours") });
    await world.create(Addon, "addon", { spec: {} });
    await untilReady();
  },
);

test.for(["apply", "never"])(
  "pruning keeps what the kind, the operand or a person says, with update: %s",
  async (update) => {
    const { world, Addon, start, untilReady } = await setUp();
    const [stays, goes] = [unique("stays"), unique("goes")];
    const first = (...names: string[]) => ({
      update,
      objects: ({ spec }: any) => (spec.version === "1" ? names.map((name) => ({ metadata: { name } })) : []),
    });
    await start([
      { name: "default", kind: Namespace, ...first(stays) },
      { name: "scratch", kind: Namespace, keep: false, ...first(goes) },
      { name: "keys", kind: Secret, keep: ({ metadata }: any) => metadata.name === "key", ...first("key", "token") },
      { name: "settings", kind: ConfigMap, ...first("annotated", "undecided") },
    ]);
    await world.create(Addon, "addon", { spec: {} });
    await untilReady();
    const referencesOf = async (name: string) => (await world.get(ConfigMap, name)).metadata.ownerReferences ?? [];
    for (const name of ["annotated", "undecided"]) {
      await world.patch(ConfigMap, name, { metadata: { annotations: KEEP } });
      await expect.poll(() => referencesOf(name)).toHaveLength(0);
    }
    await world.patch(ConfigMap, "undecided", { metadata: { annotations: { "helm.sh/resource-policy": null } } });
    await expect.poll(() => referencesOf("undecided")).toHaveLength(1);

    await world.patch(Addon, "addon", { spec: { version: "2" } });
    await untilReady();
    await untilReleased(world, Namespace, stays);
    await untilReleased(world, Secret, "key");
    await untilReleased(world, ConfigMap, "annotated");
    await world.untilGone(Secret, "token");
    await world.untilGone(ConfigMap, "undecided");
    expect((await world.get(Namespace, goes))?.status.phase ?? "Terminating").toBe("Terminating");

    await world.patch(Addon, "addon", { spec: { version: "1" } });
    for (const [kind, name] of [
      [Secret, "key"],
      [ConfigMap, "annotated"],
    ] as const) {
      await world.until(kind, name, { metadata: { annotations: { "kubactor.dev/owner": "addon" } } });
    }
  },
);

test("a renamed copy of an operand's object becomes its maker's own", async () => {
  const { world, Addon, start, untilReady } = await setUp();
  const objects = () => ({ metadata: { name: "settings" }, data: { a: "b" } });
  await start([{ name: "settings", kind: ConfigMap, objects }], { cleanUp: "finalizer" });
  await world.create(Addon, "addon", { spec: {} });
  await untilReady();
  const { metadata, data } = await world.get(ConfigMap, "settings");
  const { labels, annotations, ownerReferences } = metadata;
  await world.create(ConfigMap, "backup", { metadata: { labels, annotations, ownerReferences }, data });
  await untilReleased(world, ConfigMap, "backup");
  await world.delete(Addon, "addon");
  await world.untilGone(Addon, "addon");
  expect([await world.get(ConfigMap, "settings"), (await world.get(ConfigMap, "backup")).data]).toEqual([
    undefined,
    data,
  ]);
});

const migration = {
  name: "migration",
  kind: Job,
  objects: ({ spec }: any) => ({
    metadata: { name: "migrate" },
    spec: {
      ttlSecondsAfterFinished: 0,
      template: {
        spec: { restartPolicy: "Never", containers: [{ name: "a", image: `example.com/a:${spec.version}` }] },
      },
    },
  }),
};

function complete(world: World) {
  const at = "2030-01-01T00:00:00Z";
  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
  return world.patchStatus(Job, "migrate", { conditions, startTime: at, completionTime: at });
}

const removeJob = (world: World) => world.kubectl("delete", "job", "migrate");

test("a Job that has completed stays done until its manifest changes, and only then may expire", async () => {
  const { world, Addon, start, untilReady } = await setUp();
  const witness = {
    name: "after",
    requires: ["migration"],
    kind: ConfigMap,
    objects: () => ({ metadata: { name: "after" } }),
  };
  const running = await start([migration, witness]);
  await world.create(Addon, "addon", { spec: {} });
  await world.until(Job, "migrate", { kind: "Job" });
  await running.stop();
  // Nothing could remove it while the controller is away.
  expect((await complete(world)).spec.ttlSecondsAfterFinished).toBeUndefined();

  const restarted = await start([migration, witness]);
  await world.until(Job, "migrate", { spec: { ttlSecondsAfterFinished: 0 } });
  await restarted.stop();
  await removeJob(world);
  await world.delete(ConfigMap, "after");
  await start([migration, witness]);
  await world.until(ConfigMap, "after", { kind: "ConfigMap" });
  await untilReady();
  expect(await world.get(Job, "migrate")).toBeUndefined();

  await world.patch(Addon, "addon", { spec: { version: "2" } });
  const { metadata } = await world.until(Job, "migrate", {
    spec: { template: { spec: { containers: [{ image: "example.com/a:2" }] } } },
  });
  // One that is removed before it completes has not done its work.
  await removeJob(world);
  await expect.poll(async () => (await world.get(Job, "migrate"))?.metadata.uid ?? metadata.uid).not.toBe(metadata.uid);
  await world.untilCondition(Addon, "addon", "Ready", { message: expect.stringContaining("has not finished") });
  await complete(world);
  await world.admin.request(Job, metadata, { method: "DELETE", body: { propagationPolicy: "Background" } });
  await untilReady();
  expect(await world.get(Job, "migrate")).toBeUndefined();
});

test("with a checkpoint in memory, a Job that has completed is not left to expire", async () => {
  const { world, Addon, start, untilReady } = await setUp();
  await start([migration], { checkpoint: "memory" });
  await world.create(Addon, "addon", { spec: {} });
  await world.until(Job, "migrate", { kind: "Job" });
  await complete(world);
  await untilReady();
  expect((await world.get(Job, "migrate")).spec.ttlSecondsAfterFinished).toBeUndefined();
});

test.for(["an earlier operand", "the same operand", "code"])(
  "a kind is used whose CRD comes from %s",
  async (source) => {
    const { world, Addon, Rule, crd, start, untilReady } = await setUp();
    const rule = { apiVersion: Rule.apiVersion, kind: Rule.kind, metadata: { name: "rule" } };
    const ready = (object: any) => (object.kind === "Rule" ? object.healthy === true : undefined);
    const user = { name: "rules", requires: ["crds"], manifests: manifestsOf(rule), ready };
    const operands = {
      "an earlier operand": [{ name: "crds", manifests: manifestsOf(crd) }, user],
      "the same operand": [{ name: "all", manifests: manifestsOf(rule, crd), ready }],
      code: [{ name: "crds", kind: CRD, objects: () => crd }, user],
    }[source]!;
    const { runtime } = await start(operands, { cleanUp: "finalizer" });
    expect([runtime.readinessFaults(), world.errors()]).toEqual([[], []]);
    await world.create(Addon, "addon", { spec: {} });
    await world.untilCondition(Addon, "addon", "Ready", { message: expect.stringContaining("Rule rule is not ready") });
    await world.patch(Rule, "rule", { healthy: true });
    await untilReady();
    await world.delete(Rule, "rule");
    await world.until(Rule, "rule", { kind: "Rule" });
    await world.delete(Addon, "addon");
    // The garbage collector, which ends a deletion in the foreground, takes half a minute to learn of a new kind.
    await expect
      .poll(() => world.get(Rule, "rule"))
      .toSatisfy((rule: any) => !rule || !!rule.metadata.deletionTimestamp);
  },
);

test("a kind that nobody brings is named in status, and a CRD in the manifests gives the plural for the rights", async () => {
  const { world, Addon, Rule, crd, controllerOf, start } = await setUp();
  const rules = {
    name: "rules",
    manifests: manifestsOf({ apiVersion: Rule.apiVersion, kind: Rule.kind, metadata: { name: "rule" } }),
  };
  await start([rules]);
  await world.create(Addon, "addon", { spec: {} });
  const message = expect.stringContaining(`The cluster has no kind Rule in ${Rule.apiVersion}. Install its CRD`);
  await world.untilCondition(Addon, "addon", "Ready", { message });
  const rights = deriveRights(getCompiled(controllerOf([rules, { name: "crds", manifests: manifestsOf(crd) }])));
  expect(rights.find(({ resource }) => resource.kind === "Rule")?.resource.location?.plural).toBe("rulez");
});
