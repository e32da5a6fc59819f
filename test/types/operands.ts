import { ConfigMap, Deployment, defineResource, externalResource, type ObjectOf, Secret, Service } from "kubactor";
import { defineComposite, defineOperands, type Operand } from "kubactor/operands";
import { setup } from "xstate";
import { z } from "zod";

const Shop = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Shop",
  spec: z.object({ host: z.string().optional(), size: z.int() }),
  status: z.object({ url: z.string().optional() }),
  commands: { Stop: z.undefined() },
});
const Certificate = externalResource("cert-manager.io/v1", "Certificate");
const metadata = { name: "a" };

const shared: Operand<ObjectOf<typeof Shop>, typeof ConfigMap> = {
  name: "shared",
  kind: ConfigMap,
  objects: ({ spec }) => ({ metadata, data: { size: spec.size.toFixed() } }),
};

defineComposite({ resource: Shop, operands: [shared, { name: "next", requires: ["shared"] }] });

defineComposite({
  resource: Shop,
  defaults: ({ metadata, spec }) => ({ host: spec.host ?? metadata.name }),
  validate: ({ spec }) => (spec.host.length > spec.size ? "Too long." : undefined),
  status: ({ resource, operands }) => ({ url: operands.web === "Ready" ? resource.spec.host : undefined }),
  watches: [{ resource: Secret, map: ({ object }) => Object.keys(object.data ?? {}) }],
  operands: [
    { name: "config", kind: ConfigMap, objects: ({ spec }) => ({ metadata, data: { host: spec.host } }) },
    { name: "certificate", kind: Certificate, objects: async () => [{ metadata, spec: { secretName: "a" } }] },
    {
      name: "web",
      requires: ["config"],
      after: ["certificate"],
      kind: Deployment,
      objects: () => [],
      ready: ({ status }, { spec }) => (status?.readyReplicas ?? 0) >= spec.size,
      ensure: async ({ kube, resource }) => {
        await kube.get(Secret, resource.spec.host);
      },
      delete: () => ({ reason: "Deleted", message: "Gone." }),
    },
    {
      name: "both",
      kind: [Service, ConfigMap],
      objects: () => [{ apiVersion: "v1", kind: "ConfigMap", metadata, data: {} }],
    },
  ],
});

defineComposite({
  resource: Shop,
  // @ts-expect-error: no such operand
  status: ({ operands }) => ({ url: operands.wbe }),
  operands: [
    { name: "config", kind: ConfigMap, objects: () => ({ metadata }) },
    {
      name: "web",
      // @ts-expect-error: no such operand
      requires: ["confg"],
    },
    {
      name: "data",
      kind: ConfigMap,
      // @ts-expect-error: a ConfigMap holds text
      objects: ({ spec }) => ({ metadata, data: { size: spec.size } }),
    },
    {
      name: "field",
      // @ts-expect-error: no such field
      wanted: ({ spec }) => spec.enabled,
    },
    {
      name: "kindless",
      // @ts-expect-error: it needs a kind
      objects: () => ({ metadata }),
    },
    {
      name: "async",
      kind: ConfigMap,
      // @ts-expect-error: ready is a guard
      ready: async () => true,
    },
  ],
});

defineComposite({
  resource: Shop,
  operands: [
    {
      name: "misspelt",
      // @ts-expect-error: it is `requires`
      require: ["config"],
    },
  ],
});

const parts = defineOperands({ resource: Shop, operands: [{ name: "config" }] });
const machine = setup({ types: Shop.types<{ url?: string }>() }).createMachine({
  context: ({ input }) => input,
  initial: "Open",
  states: {
    Open: { ...parts.keep, on: { Stop: "Closing" } },
    Closing: { ...parts.remove, onDone: "Closed" },
    Closed: {},
  },
});
parts.defineController({ machine, owns: [Secret], status: ({ url }) => ({ url }) });
// @ts-expect-error: not in the context
parts.defineController({ machine, status: ({ host }) => ({ url: host }) });
