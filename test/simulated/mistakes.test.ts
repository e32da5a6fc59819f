import { ConfigMap, defineController, defineResource, Secret } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { explore, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";

const definition = { group: "example.com", version: "v1", kind: "Note", spec: z.object({}) };
const Note = defineResource(definition);
const metadata = { name: "a" };

function noting(options: object = {}, taskOptions: object = {}) {
  const copy = Note.task(async ({ kube }) => {
    const { data } = (await kube.get(ConfigMap, "defaults")) ?? {};
    await kube.apply(Secret, { metadata, stringData: data });
  }, taskOptions);
  const machine = setup({ types: Note.types(), actors: { copy } }).createMachine({
    context: ({ input }) => input,
    initial: "Copying",
    states: {
      Copying: { invoke: { src: "copy", onDone: "Copied" } },
      Copied: { on: { "dependents.changed": "Copying" } },
    },
  });
  return defineController({ resource: Note, machine, ...options });
}

test.for<[string, () => unknown]>([
  ['"own" is not an option of a controller', () => noting({ own: [Secret] })],
  ['"wen" is not an option of an entry of owns', () => noting({ owns: [{ resource: Secret, wen: () => true }] })],
  ['"labels" is not an option of a watch', () => noting({ watches: [{ resource: Secret, name: "a", labels: {} }] })],
  ['"timout" is not an option of the task "copy"', () => noting({}, { timout: 5 })],
  [
    '"shortName" is not an option of the resource Note',
    () =>
      defineResource({
        ...definition,
        shortName: "n",
      }),
  ],
  [
    '"cleanup" is not an option',
    () =>
      defineComposite({
        resource: Note,
        operands: [
          {
            name: "a",
            ensure() {},
          },
        ],
        cleanup: "finalizer",
      }),
  ],
  ['"flags" is not an option of simulate', () => simulate(noting(), { flags: {} } as object)],
  ['"skipped" is not an option of explore', () => explore(noting(), async () => {}, { skipped: [] } as object)],
])("%s", async ([message, define]) => {
  await expect(async () => define()).rejects.toThrow(message);
});

test.for([
  [{}, 1],
  [{ owns: [Secret] }, 0],
  [{ rights: [{ resource: Secret, verbs: ["get", "create", "patch"] }] }, 0],
] as const)("a child whose kind is not declared is warned of once (%#)", async ([options, warnings]) => {
  await (await simulate(noting(options))).play(async (cluster) => {
    await cluster.create(Note, { metadata, spec: {} });
    await cluster.create(Note, { metadata: { name: "b" }, spec: {} });
    expect(cluster.trace().split("makes a Secret, which is not in its owns").length - 1).toBe(warnings);
  });
});

test("a watch with only a name wakes the resources beside that object", async () => {
  const controller = noting({ owns: [Secret], watches: [{ resource: ConfigMap, name: "defaults" }] });
  await (await simulate(controller)).play(async (cluster) => {
    await cluster.create(Note, { metadata, spec: {} });
    await cluster.create(ConfigMap, { metadata: { name: "defaults" }, data: { key: "value" } });
    expect((await cluster.get(Secret, "a"))?.data).toEqual({ key: btoa("value") });
  });
});
