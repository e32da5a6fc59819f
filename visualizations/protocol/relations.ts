import type { MessageSummary } from "../../src/analysis/describe/messages.ts";
import type { DisplayedHealth } from "../../src/analysis/describe/object-summary.ts";

/** Names an object of any kind. */
export interface ObjectLink {
  kind: string;
  name: string;
  namespace: string | undefined;
  /** The id of its kind in the catalog. Absent if the object has no page. */
  kindId?: string | undefined;
}

/** An object, and how it is doing as far as that is known. */
export interface RelatedObject extends ObjectLink {
  health?: DisplayedHealth | undefined;
  /** Its active states or, with no chart, a few words such as `1 of 2 ready`. */
  state?: string | undefined;
  /** Why it is not ready, or cannot be shown. */
  cause?: string | undefined;
}

export interface TreeNode extends RelatedObject {
  /** This is the object whose tree it is. */
  isSelf?: boolean;
  children: TreeNode[];
  /** How many more children it has than are shown. */
  omitted: number;
  /** Says which kinds of its children cannot be read. */
  problems: string[];
}

/** Names a pool of permits. Two operators may each have a pool of one name, so `kindId` is a kind that uses this one. */
export interface PoolLink {
  kindId: string;
  name: string;
  key?: string | undefined;
}

export interface RelatedMessage extends Omit<MessageSummary, "from"> {
  direction: "received" | "sent";
  /** The sender of a message that was received, or the receiver of one that was sent. */
  peer: RelatedObject;
}

/** What an object has to do with others. */
export interface Relations {
  /** It begins at the outermost owner. Of an owner, only the child that leads to the object is shown. */
  tree: TreeNode;
  /** Some children have yet to be listed. */
  isLoading: boolean;
  /** The first of `messageCount` messages, those that wait first. */
  messages: RelatedMessage[];
  messageCount: number;
  permits: (PoolLink & { isHeld: boolean })[];
}

export interface PoolEntry extends RelatedObject {
  rank: number | undefined;
  /** When it asked for the permit. */
  since: number | undefined;
  /** Why a waiter cannot have the permit even if one is free. */
  note: string | undefined;
}

/** A pool of permits, with its holders and its queue. */
export interface PoolView {
  view: "pool";
  /** Absent if the pool has no Lease, or that cannot be read. */
  limit: number | undefined;
  /** Says what may be missing from the lists. */
  caveats: string[];
  holders: PoolEntry[];
  /** The first of the `waiting` objects, in the order of the queue. */
  queue: PoolEntry[];
  waiting: number;
}
