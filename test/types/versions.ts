import { ConfigMap, defineController, defineResource, type ObjectOf } from "kubactor";
import { expectTypeOf } from "vitest";
import { setup } from "xstate";
import { z } from "zod";

const names = { group: "example.com", version: "v1", kind: "Cluster" };
const spec = z.object({ replicas: z.int(), tier: z.enum(["basic", "large"]).default("basic") });
const old = z.object({ size: z.int().default(3) });

const Cluster = defineResource({
  ...names,
  spec,
  previous: {
    v1alpha1: {
      spec: old,
      up: (given) => {
        expectTypeOf(given).toEqualTypeOf<{ size: number }>();
        return { replicas: given.size };
      },
      down: (given) => {
        expectTypeOf(given).toEqualTypeOf<{ replicas: number; tier: "basic" | "large" }>();
        return {};
      },
    },
    v1beta1: {
      spec: z.object({ members: z.string(), mode: z.enum(["on", "off"]) }),
      up: ({ members }) => ({ replicas: members.length, tier: "large" }),
      down: ({ replicas }) => ({ members: String(replicas), mode: "on" }),
      served: false,
    },
  },
});
type Cluster = ObjectOf<typeof Cluster>;
expectTypeOf<Cluster["spec"]>().toEqualTypeOf<{ replicas: number; tier: "basic" | "large" }>();

const up = () => ({ replicas: 1 });
const down = () => ({ size: 1 });
// @ts-expect-error: a required field is missing
defineResource({ ...names, spec, previous: { v1alpha1: { spec: old, up: () => ({}), down } } });
// @ts-expect-error: the field has another type
defineResource({ ...names, spec, previous: { v1alpha1: { spec: old, up, down: () => ({ size: "1" }) } } });
// @ts-expect-error: the old version has no such field
defineResource({ ...names, spec, previous: { v1alpha1: { spec: old, up: ({ replicas }) => ({ replicas }), down } } });
// @ts-expect-error: conversion is synchronous
defineResource({ ...names, spec, previous: { v1alpha1: { spec: old, up: async () => up(), down } } });
// @ts-expect-error: both directions are needed
defineResource({ ...names, spec, previous: { v1alpha1: { spec: old, up } } });

const machine = setup({ types: Cluster.types() }).createMachine({ context: ({ input }) => input });

defineController({
  resource: Cluster,
  machine,
  async validate({ resource, previous, kube }) {
    expectTypeOf(resource).toEqualTypeOf<Cluster>();
    expectTypeOf(previous).toEqualTypeOf<Cluster | undefined>();
    expectTypeOf(await kube.get(ConfigMap, "limits")).toEqualTypeOf<ConfigMap | undefined>();
    // @ts-expect-error: this kube only reads
    await kube.apply(ConfigMap, { metadata: { name: "limits" } });
    return resource.spec.replicas > 9 ? "spec.replicas is too large." : undefined;
  },
});
defineController({ resource: Cluster, machine, validate: () => {} });
// @ts-expect-error: it returns what is wrong, not whether something is
defineController({ resource: Cluster, machine, validate: ({ resource }) => resource.spec.replicas > 0 });
