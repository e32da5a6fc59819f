import type { ObjectDetails } from "./object-details.ts";
import type { ObjectView } from "./views.ts";

/** One thing that a person does in a simulation. */
export type SimulationMove =
  | { do: "finish"; task: string; output?: unknown; example?: string }
  | { do: "fail"; task: string; message: string; as?: "TerminalError" | "Interrupted" | "Superseded" }
  | { do: "emit"; task: string; value: unknown }
  | { do: "command"; type: string; data?: unknown }
  | { do: "wait"; milliseconds: number }
  | { do: "edit"; spec: unknown }
  | { do: "put"; object: unknown }
  | { do: "remove"; kind: string; name: string }
  | { do: "poke" | "delete" | "pause" | "resume" | "restart" };

/** The view of a simulated object after all its moves. */
export interface SimulatedView extends ObjectView {
  details: ObjectDetails;
  /** The virtual time. */
  now: number;
  /** The object has been deleted, and no finalizer keeps it. */
  gone: boolean;
  deleting: boolean;
  /** The tasks that are running. A move can end one, or emit a value from it. */
  running: { id: string; name: string; emits: "events" | "snapshots" | undefined; examples: string[] }[];
  /** The permits that are waited for. The move `finish` grants one. */
  awaitedPermits: { id: string; pool: string }[];
}
