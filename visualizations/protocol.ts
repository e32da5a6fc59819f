import type { CommandOutcome, HistoryEntry } from "../src/core/checkpoint/checkpoint.ts";
import type { Countdown } from "../src/analysis/describe/countdown.ts";
import type { Explanation } from "../src/analysis/describe/explain.ts";
import type { Outline } from "../src/core/outline/format.ts";
import type { DisplayedHealth } from "../src/analysis/describe/object-summary.ts";
import type { Scene } from "./chart/scene.ts";

// What the server and the page tell each other. Both come from one build, so none of this is public.

/** How a watch is doing. While it is `reconnecting`, what it last saw is still shown. */
export type Access = { is: "loading" | "live" } | { is: "forbidden" | "missing" | "reconnecting"; message: string };

export interface KindEntry {
  id: string;
  kind: string;
  group: string;
  /** Changes with its chart. */
  revision: string;
  /** Absent until its objects are known. */
  total?: number | undefined;
  troubled?: number | undefined;
}

export interface Catalog {
  /** The API server's URL, unless this is a simulation. */
  server: string | undefined;
  namespace: string | undefined;
  readOnly: boolean;
  access: Access;
  kinds: KindEntry[];
}

/** A chart may be readable, and yet too hard to lay out. */
export interface ChartAnswer {
  outline?: Outline;
  scene?: Scene;
  problem?: string;
}

export interface FleetQuery {
  state?: string | undefined;
  health?: string | undefined;
  namespace?: string | undefined;
  name?: string | undefined;
  labels?: string | undefined;
  page?: string | undefined;
}

export interface Row {
  name: string;
  namespace: string | undefined;
  leaves: string[];
  since: number;
  health: DisplayedHealth;
  why: string;
}

export interface FleetView {
  view: "fleet";
  access: Access;
  /** What is wrong with the query. */
  problem?: string | undefined;
  /** Of the kind, whatever the query. */
  total: number;
  /** Of the objects that pass the filters: by the path of each active state, and by health. */
  states: [path: string, count: number, troubled: number][];
  healths: Partial<Record<DisplayedHealth, number>>;
  /** Some of the namespaces, to suggest. */
  namespaces: string[];
  /** How many are in the chosen state, and one page of them from the `first` on. */
  matching: number;
  first: number;
  pageSize: number;
  rows: Row[];
}

export interface TimelineEntry extends HistoryEntry {
  /** It happened in a lap or in memory, and is in no checkpoint. */
  unstored?: boolean;
}

export interface EventRow {
  type: string;
  reason: string;
  message: string;
  count: number;
  at: number;
}

export interface Dependent {
  name: string;
  namespace: string | undefined;
  createdAt: number;
  summary: string;
  /** All of it, unless it is a Secret or very large. */
  content: unknown;
}

export interface DependentGroup {
  kind: string;
  access: Access;
  /** Its content never leaves the cluster. */
  secret: boolean;
  total: number;
  objects: Dependent[];
}

/** One object and its machine. */
export interface Subject extends Explanation {
  name: string;
  namespace: string | undefined;
  uid: string;
  generation: number | undefined;
  labels: Record<string, string>;
  leaves: string[];
  since: number;
  message: string | undefined;
  tasks: { id: string; runId: string; done?: true; error?: string; terminal?: true }[];
  timers: Countdown[];
  lastCommand: CommandOutcome | undefined;
  timeline: TimelineEntry[];
  conditions: Record<string, unknown>[];
  context: unknown;
  /** Without the checkpoint and the conditions. */
  status: unknown;
  spec: unknown;
}

export interface ObjectView {
  view: "object";
  access: Access;
  /** Absent if there is no such object. */
  subject: Subject | undefined;
  events: { access: Access; rows: EventRow[] };
  dependents: DependentGroup[];
}

/** The messages of a stream, by their event names. */
export interface Messages {
  catalog: Catalog;
  view: FleetView | ObjectView;
  failure: string;
}

export interface CommandRequest {
  kind: string;
  name: string;
  namespace?: string | undefined;
  /** Of the object as its sender saw it. */
  uid: string;
  ifGeneration?: number | undefined;
  type: string;
  data?: unknown;
}

/** One thing that a person does in a simulation. */
export type Move =
  | { do: "finish"; task: string; output?: unknown; example?: string }
  | { do: "fail"; task: string; message: string; as?: "TerminalError" | "Interrupted" | "Superseded" }
  | { do: "emit"; task: string; value: unknown }
  | { do: "command"; type: string; data?: unknown }
  | { do: "wait"; milliseconds: number }
  | { do: "edit"; spec: unknown }
  | { do: "put"; object: unknown }
  | { do: "remove"; kind: string; name: string }
  | { do: "poke" | "delete" | "pause" | "resume" | "restart" };

export interface Simulated extends ObjectView {
  subject: Subject;
  /** The virtual time. */
  now: number;
  /** It has been deleted, and nothing keeps it. */
  gone: boolean;
  deleting: boolean;
  /** The tasks that a move can end or speak for. */
  running: { id: string; name: string; emits: "events" | "snapshots" | undefined; examples: string[] }[];
}
