import type { ForbiddenCommand } from "../../src/remote/command-rights.ts";
import type { DisplayedHealth } from "../../src/analysis/describe/object-summary.ts";
import type { Diagnostics, KindDiagnostics } from "./diagnostics.ts";
import type { ObjectDetails } from "./object-details.ts";
import type { PoolView, Relations } from "./relations.ts";
import type { SelectedObject } from "./selection.ts";
import type { TroubleView } from "./trouble.ts";

// This folder has the messages between the visualizer's server and its page. Both come from one build, so none is public.

/** The status of a watch. While it is `reconnecting`, the page still shows what the watch last saw. */
export type WatchStatus =
  { is: "loading" | "live" } | { is: "forbidden" | "missing" | "reconnecting"; message: string };

/** One kind in the sidebar. */
export interface KindEntry extends KindDiagnostics {
  id: string;
  kind: string;
  group: string;
  /** A hash that changes when the kind's chart does. */
  revision: string;
  /** The counts are absent until the kind's objects have been listed. */
  total?: number | undefined;
  troubled?: number | undefined;
  /** The status of the watch on its objects. A simulation has none. */
  access?: WatchStatus;
}

/** What the sidebar shows: the cluster, and its kinds that have a chart. */
export interface Catalog extends Diagnostics {
  /** The API server's URL, unless this is a simulation. */
  server: string | undefined;
  namespace: string | undefined;
  readOnly: boolean;
  access: WatchStatus;
  kinds: KindEntry[];
}

export interface FleetQuery {
  state?: string | undefined;
  health?: string | undefined;
  namespace?: string | undefined;
  name?: string | undefined;
  labels?: string | undefined;
  /** The id of a group on the first page. */
  cause?: string | undefined;
  page?: string | undefined;
}

export interface FleetRow extends SelectedObject {
  leaves: string[];
  since: number;
  health: DisplayedHealth;
  isDeleting?: true | undefined;
  /** The shortest text that says why it is as it is. `why` is the whole explanation. */
  cause: string;
  why: string;
}

/** The view of a fleet, which is all the objects of one kind: their counts, and one page of them. */
export interface FleetView {
  view: "fleet";
  access: WatchStatus;
  /** What is wrong with the query. */
  problem?: string | undefined;
  /** The text of the cause that the query names. It is empty if no object of the kind has that cause any more. */
  cause?: string | undefined;
  /** The number of objects of the kind, whatever the query. */
  total: number;
  /** Counts of the objects that pass the filters: by each active state, and by health within the chosen state. */
  states: [path: string, count: number, troubled: number][];
  healths: Partial<Record<DisplayedHealth, number>>;
  /** Some of the objects' namespaces, for the filter to suggest. */
  namespaces: string[];
  /** How many objects are in the chosen state. `rows` is one page of them, from the index `first` on. */
  matching: number;
  first: number;
  pageSize: number;
  rows: FleetRow[];
}

export interface EventRow {
  type: string;
  reason: string;
  message: string;
  count: number;
  at: number;
}

export interface DependentDetails {
  name: string;
  namespace: string | undefined;
  createdAt: number;
  summary: string;
  /** The whole object, unless it is a Secret or very large. */
  content: unknown;
}

export interface DependentGroup {
  kind: string;
  access: WatchStatus;
  /** The kind is Secret, so the content of its objects is never read from the cluster. */
  secret: boolean;
  total: number;
  objects: DependentDetails[];
}

/** The view of one object, with its Events and its dependents. */
export interface ObjectView {
  view: "object";
  access: WatchStatus;
  /** Absent if there is no such object. */
  details: ObjectDetails | undefined;
  events: { access: WatchStatus; rows: EventRow[] };
  dependents: DependentGroup[];
  /** The commands that the user has no right to send. */
  forbidden?: ForbiddenCommand[];
  /** Absent in a simulation. `forbidden` says why the user may not pause or resume the object. */
  pause?: { isPaused: boolean; forbidden: string | undefined } | undefined;
  /** When its deletion was asked for. */
  deletedAt?: number | undefined;
  /** They are watched only while the page shows them. */
  relations?: Relations | undefined;
}

/** The messages of a stream, by their event names. */
export interface Messages {
  catalog: Catalog;
  view: TroubleView | FleetView | ObjectView | PoolView;
  failure: string;
}

export interface CommandRequest {
  kind: string;
  name: string;
  namespace?: string | undefined;
  /** The UID and generation of the object as the sender saw it. */
  uid: string;
  ifGeneration?: number | undefined;
  type: string;
  data?: unknown;
}
