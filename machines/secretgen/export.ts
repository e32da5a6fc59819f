import { type Controller, type Dependents, defineController, Secret } from "kubactor";
import { not, setup } from "xstate";
import { ALL_SECRETS } from "./secrets.ts";
import { projection } from "./status.ts";
import { getExportFaults, throwIfInvalid } from "./sharing/offers.ts";
import { SecretExport } from "./sharing/resources.ts";

function secretOf({ resource, dependents }: { resource: SecretExport; dependents: Dependents }): Secret | undefined {
  return dependents.get(Secret, resource.metadata.name);
}

const machine = setup({
  types: SecretExport.types(),
  actors: { validate: SecretExport.task(({ resource }): void => throwIfInvalid(getExportFaults(resource))) },
  guards: { hasSecret: ({ context }) => secretOf(context) !== undefined },
}).createMachine({
  context: ({ input }) => input,
  initial: "Validating",
  on: { "resource.changed": ".Validating" },
  states: {
    Validating: { tags: "idempotent", invoke: { src: "validate", onDone: "Offered" } },
    Offered: { tags: "ready", always: { guard: not("hasSecret"), target: "AwaitingSecret" } },
    AwaitingSecret: {
      tags: "stalled",
      meta: { message: "Missing exported secret" },
      always: { guard: "hasSecret", target: "Offered" },
    },
  },
});

/**
 * The controller of SecretExports only reports their status. Imports and placeholders read an export's spec directly.
 */
export const exporter: Controller = defineController({
  resource: SecretExport,
  machine,
  watches: [{ ...ALL_SECRETS, refs: ({ metadata }) => [metadata.name] }],
  projection,
  clusterOnly: true,
  status: (context) => ({
    observedSecretResourceVersion:
      getExportFaults(context.resource).length > 0 ? undefined : secretOf(context)?.metadata.resourceVersion,
  }),
});
