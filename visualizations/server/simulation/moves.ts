import { z } from "zod";
import type { SimulationMove } from "../../protocol/simulation.ts";

const MOST_MOVES = 1000;
const DEEPEST_PATH = 64;
const TEN_YEARS = 3653 * 86_400_000;

const task = z.string();
const object = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  namespace: z.string().optional(),
});
const path = z
  .array(z.union([z.string(), z.int().min(0)]))
  .min(1)
  .max(DEEPEST_PATH);

/** Validates the moves that the page sends for a simulation. */
export const movesSchema: z.ZodType<SimulationMove[]> = z
  .array(
    z.discriminatedUnion("do", [
      z.object({ do: z.literal("finish"), task, output: z.unknown().optional(), example: z.string().optional() }),
      z.object({
        do: z.literal("fail"),
        task,
        message: z.string(),
        as: z.enum(["TerminalError", "Interrupted", "Superseded"]).optional(),
      }),
      z.object({ do: z.literal("emit"), task, value: z.unknown().optional(), example: z.string().optional() }),
      z.object({ do: z.literal("run"), task }),
      z.object({ do: z.literal("command"), type: z.string(), data: z.unknown().optional() }),
      z.object({ do: z.literal("wait"), milliseconds: z.number().min(0).max(TEN_YEARS) }),
      z.object({ do: z.enum(["create", "edit"]), spec: z.unknown() }),
      z.object({ do: z.literal("set"), path, value: z.boolean() }),
      z.object({ do: z.literal("put"), object: z.unknown() }),
      z.object({ do: z.literal("remove"), object }),
      z.object({ do: z.literal("pods"), of: object, outcome: z.enum(["up", "fail"]) }),
      z.object({ do: z.enum(["touch", "delete", "pause", "resume", "restart", "hold", "release"]) }),
    ]),
  )
  .max(MOST_MOVES);
