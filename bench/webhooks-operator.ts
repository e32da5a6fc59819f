import { defineController, defineResource } from "kubactor";
import { setup } from "xstate";
import { z } from "zod";

const GROUP = { group: "bench.example.com", version: "v1" } as const;
const spec = z.object({ replicas: z.int(), zone: z.string() });

const Plain = defineResource({ ...GROUP, kind: "Plain", spec });
const Checked = defineResource({
  ...GROUP,
  kind: "Checked",
  spec: spec.refine(({ zone }) => zone !== "nowhere"),
});
const Versioned = defineResource({
  ...GROUP,
  kind: "Versioned",
  spec,
  previous: {
    v1alpha1: {
      spec: z.object({ size: z.int() }),
      up: ({ size }) => ({ replicas: size, zone: "west" }),
      down: ({ replicas }) => ({ size: replicas }),
    },
  },
});

const machine = setup({}).createMachine({ initial: "Running", states: { Running: { tags: "ready" } } });

export default [
  defineController({ resource: Plain, machine }),
  defineController({
    resource: Checked,
    machine,
    validate: ({ resource }) => (resource.spec.replicas < 0 ? "spec.replicas must not be negative." : undefined),
  }),
  defineController({ resource: Versioned, machine }),
];
