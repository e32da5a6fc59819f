import { defineResource, type ObjectOf } from "kubactor";
import { z } from "zod";
import { strings } from "../limits.ts";
import { genericStatus, printerColumns } from "../status.ts";

const MOST_INPUTS = 100;

const input = z.object({
  name: z.string().describe("What expressions call it."),
  ref: z.object({
    apiVersion: z.string(),
    kind: z.string(),
    name: z.string().describe("In this namespace. It may use expressions over earlier inputs."),
  }),
});

export const SecretTemplate = defineResource({
  group: "secretgen.carvel.dev",
  version: "v1alpha1",
  kind: "SecretTemplate",
  description: "A Secret of the same name, made from other objects with $(JSONPath) expressions.",
  spec: z.object({
    inputResources: z
      .array(input)
      .refine((inputs) => inputs.length <= MOST_INPUTS, `must have at most ${MOST_INPUTS} entries`),
    serviceAccountName: z
      .string()
      .optional()
      .describe("Inputs are read as this account. Without it, only Secrets can be."),
    template: z
      .object({
        type: z.string().optional(),
        data: strings.optional().describe("Each value must expand to base64."),
        stringData: strings.optional(),
        metadata: z.object({ labels: strings.optional(), annotations: strings.optional() }).optional(),
      })
      .optional(),
  }),
  status: genericStatus.extend({
    secret: z.object({ name: z.string().optional() }).optional(),
    observedSecretResourceVersion: z.string().optional(),
  }),
  printerColumns,
});

export type SecretTemplate = ObjectOf<typeof SecretTemplate>;
