import { z } from "zod";
import type { SimulationMove } from "../../protocol/simulation.ts";

const MOST_MOVES = 1000;
const TEN_YEARS = 3653 * 86_400_000;

const task = z.string();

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
      z.object({ do: z.literal("emit"), task, value: z.unknown() }),
      z.object({ do: z.literal("command"), type: z.string(), data: z.unknown().optional() }),
      z.object({ do: z.literal("wait"), milliseconds: z.number().min(0).max(TEN_YEARS) }),
      z.object({ do: z.literal("edit"), spec: z.unknown() }),
      z.object({ do: z.literal("put"), object: z.unknown() }),
      z.object({ do: z.literal("remove"), kind: z.string(), name: z.string() }),
      z.object({ do: z.enum(["poke", "delete", "pause", "resume", "restart"]) }),
    ]),
  )
  .max(MOST_MOVES);
