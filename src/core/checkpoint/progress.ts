import type { StateValue } from "xstate";
import { messageOf } from "../../resource/errors.ts";
import { isCleaningUp, withoutStaleTimers, withTasks } from "../step/advance.ts";
import { activeNodes, type Chart } from "../chart/chart.ts";
import { type Checkpoint, FORMAT, parseCheckpoint } from "./checkpoint.ts";
import type { Effect } from "../step/checkpoint-draft.ts";
import { fitElasticRegions } from "../chart/elastic-regions.ts";
import { type JsonObject, toJson } from "./json.ts";
import { canCoexist, isWithin, type ChartNode, toStateValue } from "../chart/state-nodes.ts";
import type { HeldDependentsEvent } from "../step/held-dependents-event.ts";
import { Stall } from "../step/stall.ts";

/** What an actor carries from one step to the next. A restart keeps only the checkpoint. */
export interface Progress {
  /** Where the machine is now. Absent until the machine has started. */
  checkpoint?: Checkpoint;
  /**
   * The last checkpoint that was stored, or that needed no write. It differs from `checkpoint` only while a write is
   * deferred.
   */
  stored?: Checkpoint;
  /**
   * Present while a write is deferred: the effects that wait for the write, and the ids of the timers that have fired
   * meanwhile.
   */
  deferredWrite?: { effects: readonly Effect[]; fired: readonly string[] };
  /** Present while a `dependents.changed` is held. */
  dependents?: HeldDependentsEvent;
  /**
   * The state that took `resource.deleting` without starting clean-up. The event is not offered in that state again.
   */
  deletionTakenIn?: string;
  /**
   * The fingerprint at the last step that left no command waiting. It shows whether a change arrived with a command.
   */
  beforeCommand?: string;
}

/** The part of a checkpoint that a migration may rewrite. */
export interface Migratable {
  state: StateValue;
  context: Record<string, unknown>;
  /** Keyed by `State/name`. Rename a key along with its state to keep its run or its deadline. */
  tasks: Checkpoint["tasks"];
  timers: Checkpoint["timers"];
  historyStates: Checkpoint["historyStates"];
}

/**
 * Upgrades a checkpoint of any older version to the machine's version. It must be pure, because it runs again at each
 * start of the process until the checkpoint is next written.
 */
export type Migrate = (checkpoint: Migratable & { version: number }) => {
  [K in keyof Migratable]?: K extends "state" ? StateValue : Partial<Migratable[K]>;
};

/**
 * Turns `status.machine` into the progress to continue from, migrating it if need be. It throws a `Stall` if the
 * checkpoint cannot be read.
 */
export function restoreCheckpoint(
  { chart, migrate }: { chart: Chart; migrate?: Migrate | undefined },
  stored: unknown,
  object: { uid: string; deleting: boolean },
  newId: () => string,
): Progress {
  if (stored === undefined) return {};
  let remedy = "Run a controller that can read it";
  try {
    const { format: _format, writeId: _writeId, version, uid, ...found } = parseCheckpoint(stored);
    if (version > chart.version) {
      throw new Error(`it is of version ${version} of the machine, and this controller has version ${chart.version}`);
    }
    const migrated = version < chart.version && migrate ? runMigration(found, version, migrate) : found;
    if (version === chart.version) remedy = `Raise the machine's version above ${version} and add a migrate`;
    else {
      remedy = `${migrate ? "Make migrate upgrade" : "Add a migrate that upgrades"} the checkpoint from version ${version} to ${chart.version}`;
    }
    const state = toStateValue(
      chart.machine.root,
      activeNodes(chart, fitElasticRegions(chart.machine.root, migrated.state)),
    );
    const restored = uid !== object.uid;
    // The object was restored from a backup taken during its clean-up. Continuing would destroy what it manages, so the
    // machine starts afresh.
    if (restored && !object.deleting && isCleaningUp(chart, { ...migrated, state })) return {};

    const observed = restored ? undefined : migrated.observed;
    const context = toJson(migrated.context, "context") as JsonObject;
    const adapted = { ...migrated, state, context, observed, historyStates: dropUnknownHistory(chart, migrated) };
    const checkpoint = withoutStaleTimers(chart, withTasks(chart, adapted, { newId }));
    return { stored: adapted, checkpoint, beforeCommand: observed };
  } catch (error) {
    throw new Stall(
      "UnreadableCheckpoint",
      `The checkpoint cannot be read: ${messageOf(error)}. ${remedy}, or drop it with \`kubactor reset\`.`,
    );
  }
}

function runMigration(found: Checkpoint, version: number, migrate: Migrate): Checkpoint {
  try {
    const { state, context, tasks, timers, historyStates } = structuredClone(found);
    const changes = toJson(
      migrate({ version, state, context, tasks, timers, historyStates }),
      "checkpoint",
    ) as JsonObject;
    const {
      format: _format,
      version: _version,
      ...migrated
    } = parseCheckpoint({ ...found, ...changes, format: FORMAT, version });
    return migrated;
  } catch (error) {
    throw new Error(`migrate failed on version ${version}: ${messageOf(error)}`);
  }
}

/**
 * Drops the history that names states to which the machine can no longer return. Such a history state then uses its
 * default target.
 */
function dropUnknownHistory(chart: Chart, { historyStates }: Checkpoint): Checkpoint["historyStates"] {
  const known = Object.entries(historyStates).filter(([path, remembered]) => {
    const history = chart.nodes.get(path);
    const parent = history?.type === "history" ? history.parent : undefined;
    const nodes = remembered.map((other) => chart.nodes.get(other));
    const isInside = (node: ChartNode | undefined): node is ChartNode =>
      parent !== undefined && node?.parent !== undefined && node.type !== "history" && isWithin(node.parent, parent);
    return nodes.length > 0 && nodes.every(isInside) && nodes.every((a) => nodes.every((b) => canCoexist(a, b)));
  });
  return Object.fromEntries(known);
}
