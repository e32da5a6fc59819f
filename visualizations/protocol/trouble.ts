import type { DisplayedHealth } from "../../src/analysis/describe/object-summary.ts";
import type { ObjectLink, PoolLink } from "./relations.ts";

export interface TroubledObject extends ObjectLink {
  leaves: string[];
  since: number;
  /** Its own message, if that differs from the group's. */
  cause: string | undefined;
  /** The whole explanation. */
  why: string;
}

/** The objects of all kinds that are in trouble for one cause. */
export interface CauseGroup {
  /** Selects these objects in the view of a fleet. */
  id: string;
  health: DisplayedHealth;
  /** An ellipsis stands for each part that differs between the objects. */
  cause: string;
  count: number;
  kinds: { id: string; kind: string; count: number }[];
  /** The few that have waited longest. */
  examples: TroubledObject[];
}

/** The first page: all that is in trouble, across kinds. */
export interface TroubleView {
  view: "trouble";
  /** The number of objects in trouble, and of their causes. `groups` has the largest of those. */
  troubled: number;
  causes: number;
  groups: CauseGroup[];
  /** The counts of each kind that has objects. */
  kinds: { id: string; kind: string; healths: Partial<Record<DisplayedHealth, number>> }[];
  pools: (PoolLink & { held: number; waiting: number })[];
  namespaces: string[];
}
