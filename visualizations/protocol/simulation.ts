import type { ObjectDetails } from "./object-details.ts";
import type { ObjectView } from "./views.ts";

/** Names an object of the simulated cluster. */
export interface ObjectRef {
  apiVersion: string;
  kind: string;
  name: string;
  namespace?: string | undefined;
}

/** A move that answers a waiting task. With `run`, a task that touches only the cluster does its own work. */
export type TaskMove =
  | { do: "finish"; task: string; output?: unknown; example?: string }
  | { do: "fail"; task: string; message: string; as?: "TerminalError" | "Interrupted" | "Superseded" }
  | { do: "emit"; task: string; value?: unknown; example?: string }
  | { do: "run"; task: string };

/** One thing that a person does in a simulation. */
export type SimulationMove =
  | TaskMove
  /** Only as the first move: the spec with which the object is created. */
  | { do: "create"; spec: unknown }
  | { do: "command"; type: string; data?: unknown }
  | { do: "wait"; milliseconds: number }
  | { do: "edit"; spec: unknown }
  | { do: "set"; path: (string | number)[]; value: boolean }
  | { do: "put"; object: unknown }
  | { do: "remove"; object: ObjectRef }
  | { do: "pods"; of: ObjectRef; outcome: "up" | "fail" }
  /** From `hold` until `release`, the object's tasks wait for an answer even if they touch only the cluster. */
  | { do: "touch" | "delete" | "pause" | "resume" | "restart" | "hold" | "release" };

/** A task, a callback or an observable that waits for a move. */
export interface WaitingTask {
  /** The name by which a move refers to it. That of another object's task begins with that object. */
  id: string;
  name: string;
  emits: "events" | "snapshots" | undefined;
  examples: string[];
  /** It touches only the cluster, so the move `run` can let it do its own work. */
  mayRun: boolean;
}

/** A boolean field of the spec, with the value that it does not have. */
export interface SpecSwitch {
  path: (string | number)[];
  value: boolean;
}

/** The view of a simulated object after all its moves. */
export interface SimulatedView extends ObjectView {
  details: ObjectDetails;
  /** The virtual time. */
  now: number;
  /** The object has been deleted, and no finalizer keeps it. */
  gone: boolean;
  deleting: boolean;
  paused: boolean;
  /** Whether the move `hold` is in force. */
  holding: boolean;
  tasks: WaitingTask[];
  /** The workloads with Pods that are starting or running, and the outcome that was chosen for them. */
  workloads: { of: ObjectRef; outcome: "up" | "fail" | undefined }[];
  /** The closed windows of the permits that it waits for. */
  windows: { pool: string; opensAt: number }[];
  switches: SpecSwitch[];
  /** Its children, the objects of the kinds that it watches, and the other examples. */
  removable: ObjectRef[];
  /** For each kind that its controller owns or watches, an object to fill in and `put`. */
  drafts: { apiVersion: string; kind: string; metadata: object }[];
  /** Why some of the other examples could not be created. */
  refusedExamples: string[];
}

/** The simulation cannot begin, since the API server refuses its object. The move `create` gives another spec. */
export interface RefusedObject {
  view: "refused";
  reason: string;
  spec: unknown;
}

export type SimulationAnswer = SimulatedView | RefusedObject;
