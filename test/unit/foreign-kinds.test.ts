import { ConfigMap, defineController, externalResource, type KubeObject } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import type { TaskArgs } from "../../src/resource/task.ts";
import type { Simulator } from "../../src/testing/simulate.ts";

const Thing = externalResource<{ status?: any }>("example.com/v1", "Thing");
const OPEN = { type: "object", "x-kubernetes-preserve-unknown-fields": true };

function start(
  work: (args: TaskArgs<KubeObject>) => unknown,
  status: object = OPEN,
  subresources: object = { status: {} },
) {
  const schema = { openAPIV3Schema: { type: "object", properties: { status } } };
  const versions = [{ name: "v1", served: true, storage: true, subresources, schema }];
  const spec = { group: "example.com", scope: "Namespaced", names: { kind: "Thing", plural: "things" }, versions };
  const crd = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "things.example.com" },
    spec,
  };
  const machine = setup({ types: Thing.types(), actors: { work: Thing.task(work) } }).createMachine({
    context: ({ input }) => input,
    initial: "Working",
    states: { Working: { invoke: { src: "work", onDone: "Done" } }, Done: { on: { "dependents.changed": "Working" } } },
  });
  return simulate(defineController({ resource: Thing, machine, checkpoint: "auto", recheck: false }), { crds: [crd] });
}

test.for([
  ["has room", OPEN, undefined, { phase: "Done", runs: 1 }],
  [
    "has room for nothing else",
    { type: "object", properties: { machine: OPEN } },
    undefined,
    { phase: undefined, runs: 1 },
  ],
  ["prunes it", { type: "object", properties: { phase: { type: "string" } } }, undefined, { phase: "Done", runs: 2 }],
  ["has no status subresource", OPEN, {}, { phase: undefined, runs: 2 }],
] as const)('checkpoint: "auto" works with a CRD that %s', async ([, status, subresources, expected]) => {
  let runs = 0;
  await (await start(() => runs++, status, subresources)).play(async (cluster) => {
    await cluster.create(Thing, { metadata: { name: "a" } });
    await cluster.restart();
    expect({ phase: (await cluster.get(Thing, "a"))?.status?.phase, runs }).toEqual(expected);
  });
});

test("tasks share a filtered and trimmed watch, and each is woken only by what concerns it", async () => {
  const filter = ({ data }: ConfigMap) => data?.for !== undefined;
  const trim = (map: ConfigMap) => ({ ...map, data: { for: map.data!.for! } });
  const runs: string[] = [];
  const simulation = await start(({ kube, resource: { metadata } }) => {
    runs.push(metadata.name);
    return kube.watch(ConfigMap, { filter, trim, concerns: ({ object }) => object.data?.for === metadata.name });
  });
  await simulation.play(async (cluster) => {
    for (const name of ["a", "b"]) await cluster.create(Thing, { metadata: { name } });
    await cluster.create(ConfigMap, { metadata: { name: "nobodys" } });
    await cluster.create(ConfigMap, { metadata: { name: "one" }, data: { for: "b", large: "…" } });
    expect(runs).toEqual(["a", "b", "b"]);
    const caches = (cluster as Simulator).harness.process!.caches.filter(({ spec }) => spec.kind === ConfigMap);
    expect(caches.map(({ objects }) => objects.list().map((map) => (map as ConfigMap).data))).toEqual([[{ for: "b" }]]);
  });
});
