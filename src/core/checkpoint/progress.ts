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
  /** Where the machine is; absent until it has started. */
  checkpoint?: Checkpoint;
  /** The last checkpoint that was stored, or that said nothing new. Only during a lap does it differ from `checkpoint`. */
  stored?: Checkpoint;
  /** The lap under way, with the effects that wait for its end and the ids of the timers that it has fired. */
  lap?: { effects: readonly Effect[]; fired: readonly string[] };
  dependents?: HeldDependentsEvent;
  /** The state that took `resource.deleting` without leading to clean-up, so that it is not offered there again. */
  deletionTakenIn?: string;
  /** The fingerprint when no command was last waiting. */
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

/** Lifts a checkpoint of any older version to the machine's. It must be pure: it runs at each start until the next write. */
export type Migrate = (checkpoint: Migratable & { version: number }) => {
  [K in keyof Migratable]?: K extends "state" ? StateValue : Partial<Migratable[K]>;
};

/** Takes up a stored checkpoint. Throws a `Stall` if it cannot be read. */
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
    const lifted = version < chart.version && migrate ? migrated(found, version, migrate) : found;
    if (version === chart.version) remedy = `Raise the machine's version above ${version} and add a migrate`;
    else {
      remedy = `${migrate ? "Make migrate lift" : "Add a migrate that lifts"} this from version ${version} to ${chart.version}`;
    }
    const state = toStateValue(
      chart.machine.root,
      activeNodes(chart, fitElasticRegions(chart.machine.root, lifted.state)),
    );
    const restored = uid !== object.uid;
    // A backup taken during clean-up must not go on to destroy what the restored object stands for.
    if (restored && !object.deleting && isCleaningUp(chart, { ...lifted, state })) return {};

    const observed = restored ? undefined : lifted.observed;
    const context = toJson(lifted.context, "context") as JsonObject;
    const settled = { ...lifted, state, context, observed, historyStates: knownHistory(chart, lifted) };
    const checkpoint = withoutStaleTimers(chart, withTasks(chart, settled, { newId }));
    return { stored: settled, checkpoint, beforeCommand: observed };
  } catch (error) {
    throw new Stall(
      "UnreadableCheckpoint",
      `The checkpoint cannot be read: ${messageOf(error)}. ${remedy}, or drop it with \`kubactor reset\`.`,
    );
  }
}

function migrated(found: Checkpoint, version: number, migrate: Migrate): Checkpoint {
  try {
    const { state, context, tasks, timers, historyStates } = structuredClone(found);
    const changes = toJson(
      migrate({ version, state, context, tasks, timers, historyStates }),
      "checkpoint",
    ) as JsonObject;
    const {
      format: _format,
      version: _version,
      ...lifted
    } = parseCheckpoint({ ...found, ...changes, format: FORMAT, version });
    return lifted;
  } catch (error) {
    throw new Error(`migrate failed on version ${version}: ${messageOf(error)}`);
  }
}

/** A history state forgets what the machine could no longer return to, and falls back on its default. */
function knownHistory(chart: Chart, { historyStates }: Checkpoint): Checkpoint["historyStates"] {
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
