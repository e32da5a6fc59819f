import { defineResource } from "kubactor";
import { z } from "zod";

export const Website = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Website",
  spec: z.object({ html: z.string() }),
  status: z.object({ url: z.string().optional() }),
  commands: { Suspend: z.undefined(), Resume: z.undefined() },
});
