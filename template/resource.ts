import { defineResource } from "kubactor";
import { z } from "zod";

/** The CRD, and the types of the machine and its tasks, are derived from these schemas. */
export const Widget = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Widget",
  spec: z.object({ message: z.string().describe("What the ConfigMap holds.") }),
  status: z.object({ configMap: z.string().optional() }),
  commands: { Suspend: z.undefined(), Resume: z.undefined() },
});
