import { ConfigMap, defineController, defineResource, Secret, type TaskArgs } from "kubactor";
import { pino } from "pino";
import type { SchedulerLike } from "rxjs";
import { expect, onTestFinished, test } from "vitest";
import { createMachine } from "xstate";
import { z } from "zod";
import { buildCrds } from "../../../src/cli/commands/crds.ts";
import { getCompiled } from "../../../src/core/controller.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { installCrd } from "../../../src/kube/client/install.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import type { Kind } from "../../../src/resource/object.ts";
import type { Scope } from "../../../src/runtime/scope.ts";
import { migrateVersions } from "../../../src/runtime/versions/migration.ts";
import { findWebhookNeeds } from "../../../src/runtime/webhooks/needs.ts";
import { serveLocalWebhooks } from "../../../src/testing/local-webhooks.ts";
import type { Seen } from "../../support/proxy.ts";
import { createWorld, unique } from "../../support/world.ts";
import { endConversionWithTest, readStoredVersions } from "./releases.ts";

const SPEED = 10;
const { clock: real } = realEnvironment();
/** It shortens the wait for other API servers, and that between two looks at the CRD. */
const fastClock: SchedulerLike = {
  now: () => real.now() * SPEED,
  schedule: (work: any, delay = 0) =>
    real.schedule(function () {
      work.call({ schedule: (state: any, left: number) => this.schedule(state, left / SPEED) });
    }, delay / SPEED),
};

const isCrdRead = ({ method, url }: Seen) => method === "GET" && url.includes("/customresourcedefinitions/");

/** A kind with objects in v1alpha1, whose migration runs in this process. */
async function createKind({
  work = () => {},
  options,
}: {
  work?: (args: TaskArgs<any>) => unknown;
  options?: object;
} = {}) {
  const world = await createWorld();
  const names = { group: `${unique("versions")}.example.com`, kind: "Cluster" };
  const crd = `clusters.${names.group}`;
  const oldSpec = z.object({ size: z.int().default(3), note: z.string().optional() });
  const spec = z.object({
    replicas: z.int().default(3),
    note: z.string().optional(),
    zone: z.string().optional(),
    tier: z.string().default("basic"),
  });
  const faults = { unluckySize: -1 };
  const up = ({ size, note }: any) => {
    if (size === faults.unluckySize) throw new Error("unlucky");
    return { replicas: size, note };
  };
  const down = ({ replicas, note }: any) => ({ size: replicas, note });
  const Old = defineResource({ ...names, version: "v1alpha1", spec: oldSpec });
  const New = defineResource({ ...names, version: "v1", spec, previous: { v1alpha1: { spec: oldSpec, up, down } } });
  const previous = { v1: { spec, up: down, down: up } };
  const Swapped = defineResource({ ...names, version: "v1alpha1", spec: oldSpec, previous });
  const Dropped = defineResource({ ...names, version: "v1", spec });
  const states = {
    Working: { invoke: { src: New.task(work), onDone: "Ready" } },
    Ready: { tags: "ready", on: { "resource.changed": "Working", "dependents.changed": "Working" } },
  };
  const controllerOf = (resource: any) =>
    defineController({ resource, machine: createMachine({ initial: "Working", states } as any), ...options });
  const controller = getCompiled(controllerOf(New));
  const { conversion } = await serveLocalWebhooks(crd, findWebhookNeeds([controller])!, {
    client: world.admin,
    isUp: () => true,
  });
  const install = (kind: Kind) => installCrd(world.admin, buildCrds([controllerOf(kind)], conversion)[0]!);
  await install(Old);
  endConversionWithTest(world, crd);

  return {
    ...world,
    Old,
    New,
    Swapped,
    Dropped,
    faults,
    controllerOf,
    install,
    storedVersions: () => readStoredVersions(world, crd),
    untilLogged: (text: string) => expect.poll(() => world.logs.map(({ msg }) => msg).join("\n")).toContain(text),
    apply: (kind: Kind, name: string, fieldManager: string, applied: object, dryRun?: "All") =>
      world.admin.request<any>(
        kind,
        { name, namespace: world.namespace },
        {
          method: "PATCH",
          patch: "apply",
          query: { fieldManager, dryRun },
          body: { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, spec: applied },
        },
      ),
    /** Starts the migration, and returns the function that stops it. */
    async migrate(scope: Scope = {}) {
      const connection = await connect({ kubeconfig: world.kubeconfigFor() });
      const stop = new AbortController();
      const ended = migrateVersions([controller], {
        client: new Client(connection, realEnvironment()),
        environment: { ...realEnvironment({ retry: [1000, 2000] }), clock: fastClock },
        log: pino({}, { write: (line) => world.logs.push(JSON.parse(line)) }),
        scope,
        signal: stop.signal,
      });
      const end = () => (stop.abort(), ended.then(() => connection.close()));
      onTestFinished(end);
      return end;
    },
    /** Waits until the migration has finished a round that it begins from now on, and looks at the CRD again. */
    async untilRoundIsOver() {
      const before = world.proxy.requests.filter(isCrdRead).length;
      await expect.poll(() => world.proxy.requests.filter(isCrdRead).length).toBeGreaterThan(Math.max(before, 1));
    },
  };
}

test("it keeps the generation, and costs no write once storedVersions is trimmed", async () => {
  const world = await createKind();
  await world.create(world.Old, "a", { spec: { size: 4 } });
  await world.install(world.New);
  await world.create(world.New, "b", { spec: {} });
  const stop = await world.migrate();
  await expect.poll(world.storedVersions).toEqual(["v1"]);
  await stop();
  const { metadata, spec } = await world.get(world.New, "a");
  expect([metadata.generation, spec]).toEqual([1, { replicas: 4, tier: "basic" }]);
  expect(metadata.managedFields).toMatchObject([
    { apiVersion: world.New.apiVersion, fieldsV1: { "f:spec": { "f:replicas": {} } } },
  ]);

  await world.patch(world.Old, "a", { metadata: { labels: { edited: "in-v1alpha1" } } });
  world.proxy.requests.length = 0;
  await world.migrate();
  await world.untilRoundIsOver();
  expect(world.proxy.writes()).toEqual([]);
  expect((await world.get(world.New, "a")).metadata.generation).toBe(1);
});

test("a label on an object that is still stored in v1alpha1 does not raise its generation", async () => {
  const world = await createKind();
  await world.create(world.Old, "a", { spec: { size: 4 } });
  await world.install(world.New);
  expect((await world.patch(world.New, "a", { metadata: { labels: { a: "b" } } })).metadata.generation).toBe(1);
});

test("it waits for its own storage version, and begins again after a rollback that came and went", async () => {
  const world = await createKind();
  await world.create(world.Old, "a");
  await world.install(world.Swapped);
  await world.migrate();
  await world.untilLogged("its CRD has the storage version v1alpha1");
  expect(world.proxy.writes()).toEqual([]);

  const isRewrite = ({ url }: Seen) => url.includes("/clusters/a/status");
  const rollBack = async () => {
    await world.install(world.Swapped);
    await world.install(world.New);
  };
  world.proxy.intercept(isRewrite, (request) => request.delayAnswer(rollBack), 1);
  await world.install(world.New);
  await expect.poll(world.storedVersions).toEqual(["v1"]);
  const order = world.proxy.writes().filter(({ url }) => url.includes("/status"));
  expect(order.map((seen) => (isRewrite(seen) ? "rewrite" : "trim"))).toEqual(["rewrite", "rewrite", "trim"]);
});

test("an object that cannot be converted keeps storedVersions as they are, until up is mended", async () => {
  const world = await createKind();
  await world.create(world.Old, "a", { spec: { size: 13 } });
  await world.create(world.Old, "b", { spec: { size: 4 } });
  world.faults.unluckySize = 13;
  await world.install(world.New);
  await world.migrate();
  await world.untilLogged(`Cluster ${world.namespace}/a: The spec cannot be converted from v1alpha1 to v1: unlucky.`);
  expect(await world.storedVersions()).toEqual(["v1alpha1", "v1"]);
  expect((await world.get(world.Old, "a")).spec).toEqual({ size: 13 });

  world.faults.unluckySize = -1;
  await expect.poll(world.storedVersions).toEqual(["v1"]);
  const { metadata, spec } = await world.get(world.New, "a");
  expect([metadata.annotations, spec.replicas]).toEqual([undefined, 13]);
  expect(world.proxy.writes().filter(({ url }) => url.includes("/b/status"))).toHaveLength(1);
});

test("with watched namespaces it rewrites those and never trims, and another shard rewrites nothing", async () => {
  const world = await createKind();
  await world.create(world.Old, "a");
  await world.create(world.Old, "elsewhere", {}, await world.addNamespace());
  await world.install(world.New);
  await world.migrate({ shard: { index: 1, count: 2 } });
  await world.migrate({ namespaces: [world.namespace] });
  await world.untilLogged("This process watches only some namespaces, so it leaves the storedVersions");
  const rewrites = world.proxy.writes().filter(({ url }) => url.includes("/status"));
  expect(rewrites.map(({ url }) => /(\w+)\/status/.exec(url)?.[1])).toEqual(["a"]);
  expect(await world.storedVersions()).toEqual(["v1alpha1", "v1"]);
});

test("appliers in two versions keep each other's fields, conflict, and can remove their own", async () => {
  const { Old, New, apply, install } = await createKind();
  await apply(Old, "a", "gitops", { size: 5, note: "x" });
  await install(New);
  await apply(New, "a", "placement", { zone: "west", tier: "large" });
  await expect(apply(New, "a", "placement", { replicas: 1 })).rejects.toThrow('conflict with "gitops"');
  expect((await apply(Old, "a", "gitops", { note: "x" })).spec).toEqual({ size: 3, note: "x" });
  await apply(Old, "a", "gitops", { size: 6 });
  const placed = { zone: "east", tier: "large" };
  expect((await apply(New, "a", "placement", placed)).spec).toEqual({ replicas: 6, ...placed });
  expect((await apply(New, "a", "gitops", { note: "y" })).spec).toEqual({ replicas: 3, note: "y", ...placed });
  expect((await apply(New, "a", "placement", { zone: "east" })).spec.tier).toBe("basic");
});

test("kube.apply repairs managed fields that name a dropped version", async () => {
  const world = await createKind({
    work: ({ resource, kube }) =>
      kube.unowned.apply(world.Dropped, { metadata: { name: "target" }, spec: { zone: resource.metadata.uid } }),
    options: { filter: ({ metadata }: any) => metadata.name === "a" },
  });
  await world.apply(world.Old, "target", "gitops", { size: 5, note: "x" });
  await world.install(world.New);
  const stop = await world.migrate();
  await expect.poll(world.storedVersions).toEqual(["v1"]);
  await stop();
  await world.install(world.Dropped);
  await expect
    .poll(() => world.apply(world.Dropped, "target", "gitops", {}, "All").catch(String))
    .toContain("invalid group/version");

  const { metadata } = await world.create(world.Dropped, "a");
  await world.launch(world.controllerOf(world.Dropped));
  await world.until(world.Dropped, "target", { spec: { replicas: 5, note: "x", zone: metadata.uid } });
  await expect(world.apply(world.Dropped, "target", "other", { note: "y" })).rejects.toThrow('conflict with "gitops"');
});

test("moving a child's owner reference runs no task, and the child can still be kept afterwards", async () => {
  let runs = 0;
  const world = await createKind({
    async work({ resource, kube }) {
      runs++;
      const annotations = resource.spec.note ? { "kubactor.dev/keep": "true" } : undefined;
      if (runs === 1 || annotations) await kube.apply(ConfigMap, { metadata: { name: "child", annotations } });
      if (runs === 1 || annotations) await kube.create(Secret, { metadata: { name: "unlisted" } });
    },
    options: { owns: [ConfigMap], rights: [{ resource: Secret, verbs: ["get", "create"] }], recheck: false },
  });
  const { Old, New } = world;
  const readOwners = async (kind: Kind, name: string) =>
    (await world.get(kind, name)).metadata.ownerReferences?.map(({ apiVersion }: any) => apiVersion);
  const first = await world.launch(world.controllerOf(Old));
  await world.create(Old, "a");
  await world.untilPhase(Old, "a", "Ready");
  await first.stop();
  await world.install(New);
  await (await world.launch(world.controllerOf(New))).started;
  await world.migrate();
  await expect.poll(world.storedVersions).toEqual(["v1"]);
  await world.settled({ tasksToo: true });
  expect([runs, await readOwners(ConfigMap, "child")]).toEqual([1, [New.apiVersion]]);
  await world.untilLogged("The controller may create a Secret, but not list and patch them.");

  await world.patch(New, "a", { spec: { note: "keep" } });
  await world.until(New, "a", { status: { phase: "Ready", observedGeneration: 2 } });
  expect(await readOwners(ConfigMap, "child")).toBeUndefined();
  expect(await readOwners(Secret, "unlisted")).toEqual([New.apiVersion]);
});
