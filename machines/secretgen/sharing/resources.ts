import { defineResource, type ObjectOf } from "kubactor";
import { z } from "zod";
import { genericStatus, printerColumns } from "../status.ts";

const common = { group: "secretgen.carvel.dev", version: "v1alpha1", printerColumns };

const selector = z.object({
  key: z.string().describe("A JSONPath into the Namespace, without the leading dot, such as metadata.labels.team."),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(z.string()).optional(),
  // secretgen-controller prunes it, and has it in an example, which kubectl would otherwise refuse.
  value: z.string().optional().describe("Ignored. Use values."),
});

export const SecretExport = defineResource({
  ...common,
  kind: "SecretExport",
  description: "Offers the Secret of the same name to other namespaces.",
  spec: z.object({
    toNamespace: z.string().optional().describe("A namespace, or * for all."),
    toNamespaces: z.array(z.string()).optional(),
    dangerousToNamespacesSelector: z
      .array(selector)
      .optional()
      .describe(
        "Also offers the Secret to each namespace that matches all of these. Whoever may edit a Namespace can make it match.",
      ),
  }),
  status: genericStatus.extend({ observedSecretResourceVersion: z.string().optional() }),
});
export type SecretExport = ObjectOf<typeof SecretExport>;

export const SecretImport = defineResource({
  ...common,
  kind: "SecretImport",
  description: "Copies the Secret of the same name from a namespace that exports it to this one.",
  spec: z.object({ fromNamespace: z.string().optional() }),
  status: genericStatus,
});
export type SecretImport = ObjectOf<typeof SecretImport>;
