import {
  ConfigMap,
  Deployment,
  defineController,
  defineOperator,
  externalResource,
  type KubeObject,
  type ObjectOf,
  type Resource,
  Secret,
} from "kubactor";
import { expectTypeOf } from "vitest";
import { type AnyStateMachine, setup } from "xstate";
import { z } from "zod";
import { Bare, Database } from "./shared.ts";

const machine = setup({ types: Database.types<{ host?: string }>() }).createMachine({ context: ({ input }) => input });
const base = { resource: Database, machine };

const controller = defineController({
  resource: Database,
  machine,
  filter: (database) => database.spec.engine === "postgres",
  fingerprint: (database) => database.spec.replicas,
  owns: [
    ConfigMap,
    {
      resource: Deployment,
      when: ({ previous, current }) => {
        expectTypeOf(current).toEqualTypeOf<Deployment | undefined>();
        return previous?.status?.readyReplicas !== current?.status?.readyReplicas;
      },
      trim: (deployment) => ({ ...deployment, spec: undefined }),
    },
    { resource: Secret, metadataOnly: true },
  ],
  watches: [
    {
      resource: Secret,
      filter: (secret) => secret.type === "Opaque",
      map: ({ object }, databases) => {
        expectTypeOf(object).toEqualTypeOf<Secret>();
        expectTypeOf(databases.list()).toEqualTypeOf<ObjectOf<typeof Database>[]>();
        return databases.list(object.metadata.namespace).filter(({ spec }) => spec.secret === object.metadata.name);
      },
    },
    { resource: ConfigMap, name: "defaults", map: ({ object }) => [{ name: object.data?.database ?? "main" }] },
  ],
  status: ({ host, resource }) => ({ host, size: resource.spec.replicas, conditions: { Sized: { status: "True" } } }),
  projection: ({ phase, ready }) => ({
    phase,
    conditions: { Up: { status: ready ? "True" : "False" }, Ready: undefined },
  }),
  commands: {
    read: ({ status }) => (status?.size === 0 ? { type: "Restart" } : undefined),
    clear: () => ({ size: undefined }),
  },
  migrate: ({ version, context }) => (version === 1 ? { context: { host: context.address } } : {}),
});

// @ts-expect-error: a host is text
defineController({ ...base, status: () => ({ host: 1 }) });
// @ts-expect-error: the status has no such field
defineController({ ...base, status: () => ({ port: 5432 }) });
// @ts-expect-error: the context has no such field
defineController({ ...base, status: ({ port }) => ({ size: port }) });
// @ts-expect-error: a condition's status is text
defineController({ ...base, projection: ({ ready }) => ({ conditions: { Up: { status: ready } } }) });
// @ts-expect-error: a ConfigMap has no spec
defineController({ ...base, owns: [{ resource: ConfigMap, filter: (map) => map.spec }] });
// @ts-expect-error: a kind is not given by its name
defineController({ ...base, owns: ["ConfigMap"] });
// @ts-expect-error: a watch needs a map
defineController({ ...base, watches: [{ resource: Secret }] });
defineController({ ...base, watches: [{ resource: Secret, map: ({ object }) => [object.metadata.name] }] });
// @ts-expect-error: a map gives names or objects
defineController({ ...base, watches: [{ resource: Secret, map: ({ object }) => [object.metadata.generation] }] });
// @ts-expect-error: the machine is written for another resource
defineController({ resource: Bare, machine });

const Certificate = externalResource<{ status?: { notAfter?: string } }>("cert-manager.io/v1", "Certificate");
defineController({
  resource: Certificate,
  machine: setup({ types: Certificate.types() }).createMachine({ context: ({ input }) => input }),
  checkpoint: "memory",
  status: ({ resource }) => ({ notAfter: resource.metadata.creationTimestamp }),
});

// A machine that asks nothing of its resource fits any.
defineController({ resource: Bare, machine: setup({}).createMachine({}) });

export function controllerFor<T extends KubeObject>(resource: Resource<T>) {
  const generic = setup({ types: resource.types() }).createMachine({ context: ({ input }) => input });
  return defineController({ resource, machine: generic, checkpoint: "memory" });
}

export function controllerOf(untyped: AnyStateMachine) {
  return defineController({ resource: Database, machine: untyped });
}

defineOperator({
  options: z.object({ workers: z.number().default(4), file: z.string().optional() }),
  controllers: async ({ options, signal }) => {
    expectTypeOf(options).toEqualTypeOf<{ workers: number; file?: string | undefined }>();
    expectTypeOf(signal).toEqualTypeOf<AbortSignal>();
    return [controller];
  },
});
defineOperator({ controllers: [controller] });
// @ts-expect-error: there is no such option
defineOperator({ options: z.object({ file: z.string() }), controllers: ({ options }) => (options.dir ? [] : []) });
// @ts-expect-error: a machine is not a controller
defineOperator({ controllers: [machine] });
