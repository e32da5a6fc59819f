import { defineResource } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { toCrd } from "../../../src/resource/crd/crd.ts";
import { runOn } from "../../../src/testing/real.ts";
import { createPoolController, poolIn } from "../../fixtures/validated.ts";
import { createWorld } from "../../support/world.ts";

const GROUP = "scale.webhooks.example.com";
const Pool = poolIn(GROUP);

async function startPools() {
  const world = await createWorld();
  const cluster = await runOn(world.cluster.kubeconfig, createPoolController(GROUP));
  onTestFinished(() => cluster.stop());
  return { world, cluster, kubectl: (...args: string[]) => world.kubectl("-n", cluster.namespace, ...args) };
}

test("/scale is read and written as a HorizontalPodAutoscaler does, and is judged as the object that it gives", async () => {
  const { world, cluster, kubectl } = await startPools();
  await cluster.create(Pool, { metadata: { name: "a" }, spec: { replicas: 2, zone: "east" } });
  const pathIn = (version: string) => `/apis/${GROUP}/${version}/namespaces/${cluster.namespace}/pools/a/scale`;
  const read = (version = "v1") => world.admin.rest.request<any>({ path: pathIn(version) });
  async function scaleTo(replicas: number, version = "v1") {
    const body = { ...(await read(version)), spec: { replicas } };
    await world.admin.rest.request({ method: "PUT", path: pathIn(version), body });
    await cluster.until(Pool, "a", ({ status }) => status?.replicas === replicas);
  }

  expect(await read()).toMatchObject({
    kind: "Scale",
    spec: { replicas: 2 },
    status: { replicas: 2, selector: "pool=a" },
  });
  await scaleTo(0);
  await scaleTo(5, "v1alpha1");
  for (const version of ["v1", "v1alpha1"]) {
    await expect(scaleTo(13, version)).rejects.toThrow("spec.replicas: must not be 13");
    await expect(scaleTo(0, version)).rejects.toThrow("spec.replicas may fall by at most 2.");
  }
  await expect(kubectl("scale", `pools.${GROUP}/a`, "--replicas=13")).rejects.toThrow("must not be 13");
  await kubectl("scale", `pools.${GROUP}/a`, "--current-replicas=5", "--replicas=7");
  const scaled = await cluster.until(Pool, "a", ({ status }) => status?.replicas === 7);
  expect(scaled.spec).toEqual({ replicas: 7, zone: "east" });
});

test("kubectl get selects by a selectable field", async () => {
  const { cluster, kubectl } = await startPools();
  for (const zone of ["east", "west"]) await cluster.create(Pool, { metadata: { name: zone }, spec: { zone } });
  const select = (selector: string) => kubectl("get", `pools.${GROUP}`, "--field-selector", selector, "-o", "name");
  expect(await select("spec.zone=west")).toBe(`pool.${GROUP}/west\n`);
  await expect(select("spec.replicas=1")).rejects.toThrow("field label not supported");
});

test("the largest object is validated, and a list far larger than it is converted", async () => {
  const { world, cluster } = await startPools();
  const names = "a b c d e f g".split(" ");
  const notes = "x".repeat(1_300_000);
  const tooMany = { spec: { notes, replicas: 13 } };
  await expect(world.create(Pool, "a", tooMany, cluster.namespace)).rejects.toThrow("must not be 13");
  // No controller serves this namespace, so each object is written only once.
  await Promise.all(names.map((name) => world.create(Pool, name, { spec: { notes } })));
  const kind = { apiVersion: `${GROUP}/v1alpha1`, kind: "Pool" };
  const listed: any[] = await world.admin.list({ kind, namespace: world.namespace });
  expect(listed.map(({ spec }) => [spec.size, spec.notes.length])).toEqual(names.map(() => [1, notes.length]));
  await Promise.all(names.map((name) => world.delete(Pool, name)));
});

test.for<[object, string]>([
  [
    { scale: { spec: "spec.size", status: "status.replicas" } },
    'scale.spec of Pool must be the path of a field in spec of the type integer, and "spec.size" is not.',
  ],
  [
    { scale: { spec: "spec.replicas", status: "spec.replicas" } },
    "scale.status of Pool must be the path of a field in status",
  ],
  [{ selectableFields: ["spec"] }, 'string or integer or boolean, and "spec" is not.'],
  [{ selectableFields: Array(9).fill("spec.zone") }, "Kubernetes allows 8"],
])("%j is refused", ([options, message]) => {
  expect(() => toCrd(defineResource({ ...Pool.definition, ...options } as any))).toThrow(message);
});
