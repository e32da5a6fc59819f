import { defineResource } from "kubactor";
import { z } from "zod";

export const Game = defineResource({
  group: "app.example.com",
  version: "v1alpha1",
  kind: "Game",
  spec: z.object({
    foo: z.string().optional().describe("An example field. Nothing reads it."),
    configMapName: z
      .string()
      .max(253)
      .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/)
      .default("game-demo")
      .describe("The name of the Game's ConfigMap. No two Games of a namespace can share one."),
  }),
});
