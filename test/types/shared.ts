import { defineResource } from "kubactor";
import { z } from "zod";

export const Database = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Database",
  spec: z.object({
    engine: z.enum(["postgres", "mysql"]),
    replicas: z.int().default(1),
    secret: z.string().optional(),
  }),
  status: z.object({ host: z.string(), size: z.number().optional() }),
  commands: { Resize: z.object({ size: z.number() }), Restart: z.undefined() },
});

export const Bare = defineResource({ group: "example.com", version: "v1", kind: "Bare", spec: z.object({}) });
