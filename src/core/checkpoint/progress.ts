import type { StateValue } from "xstate";
import { messageOf } from "../../resource/errors.ts";
import { isCleaningUp, withoutStaleTimers, withTasks } from "../step/advance.ts";
import { activeNodes, type Chart, shareStateValue } from "../chart/chart.ts";
import { PATH_SEPARATOR } from "../chart/child-actions.ts";
import { type Checkpoint, type ChildCheckpoint, FORMAT, type MachineState, parseCheckpoint } from "./checkpoint.ts";
import { type MachinePath, ROOT_PATH, updateMachines } from "./machine-tree.ts";
import type { Effect } from "../step/checkpoint-draft.ts";
import { fitElasticRegions } from "../chart/elastic-regions.ts";
import { type JsonObject, toJson } from "./json.ts";
import { canCoexist, isWithin, type ChartNode, toStateValue } from "../chart/state-nodes.ts";
import type { RegionTakers } from "../step/region-takers.ts";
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
  dependents?: RegionTakers;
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
  /** The child machines, by id. An invoked one with no id of its own has `State/name`, so rename that with its state. */
  children?: Checkpoint["children"];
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
  try {
    const { format: _format, writeId: _writeId, version, uid, ...found } = parseCheckpoint(stored);
    const upgraded = upgradeMachine(chart, migrate, found, version, ROOT_PATH);
    const restored = uid !== object.uid;
    // The object was restored from a backup taken during its clean-up. Continuing would destroy what it manages, so the
    // machine starts afresh.
    if (restored && !object.deleting && isCleaningUp(chart, upgraded)) return {};

    const adapted = restored ? { ...upgraded, observed: undefined, partlyObserved: undefined } : upgraded;
    const checkpoint = updateMachines(chart, adapted, (running) =>
      withoutStaleTimers(running.chart, withTasks(running.chart, running.machine, { newId })),
    );
    return { stored: adapted, checkpoint, beforeCommand: adapted.observed };
  } catch (error) {
    const remedy = error instanceof UpgradeError ? error.remedy : RUN_ANOTHER;
    throw new Stall(
      "UnreadableCheckpoint",
      `The checkpoint cannot be read: ${messageOf(error)}. ${remedy}, or drop it with \`kubactor reset\`.`,
    );
  }
}

const RUN_ANOTHER = "Run a controller that can read it";

/** Says why one machine of a checkpoint does not fit its chart, and what would help. */
class UpgradeError extends Error {
  readonly remedy: string;

  constructor(path: MachinePath, cause: string, remedy: string) {
    super(path.length > 0 ? `in the child machine ${path.join(PATH_SEPARATOR)}, ${cause}` : cause);
    this.remedy = remedy;
  }
}

/** Fits one stored machine, and the child machines below it, to today's charts. */
function upgradeMachine<T extends MachineState>(
  chart: Chart,
  migrate: Migrate | undefined,
  found: T,
  version: number,
  path: MachinePath,
): T {
  let remedy = RUN_ANOTHER;
  try {
    if (version > chart.version) {
      throw new Error(`it is of version ${version} of the machine, and this controller has version ${chart.version}`);
    }
    const migrated = version < chart.version && migrate ? runMigration(found, version, migrate) : found;
    if (version === chart.version) remedy = `Raise the machine's version above ${version} and add a migrate`;
    else {
      remedy = `${migrate ? "Make migrate upgrade" : "Add a migrate that upgrades"} the checkpoint from version ${version} to ${chart.version}`;
    }
    const active = activeNodes(chart, fitElasticRegions(chart.machine.root, migrated.state));
    const upgraded = {
      ...migrated,
      state: shareStateValue(chart, toStateValue(chart.machine.root, active)),
      context: toJson(migrated.context, "context") as JsonObject,
      historyStates: dropUnknownHistory(chart, migrated),
    };
    if (migrated.children) upgraded.children = upgradeChildren(chart, migrated.children, active, path);
    return upgraded;
  } catch (error) {
    throw error instanceof UpgradeError ? error : new UpgradeError(path, messageOf(error), remedy);
  }
}

/** A child that no active state invokes any more is dropped, like the task of a state that has been removed. */
function upgradeChildren(
  parent: Chart,
  children: Record<string, ChildCheckpoint>,
  active: readonly ChartNode[],
  path: MachinePath,
): MachineState["children"] {
  const upgraded = Object.entries(children).flatMap(([id, child]): [string, ChildCheckpoint][] => {
    const definition = parent.childMachines.get(child.src);
    if (!definition) {
      if (child.done) return [];
      throw new Error(`its child machine ${id} runs "${child.src}", which is not among the actors given to setup()`);
    }
    const isInvoked = parent.invokedMachines.some(
      (invoked) => invoked.id === id && invoked.src === child.src && active.includes(invoked.node),
    );
    if (!child.spawned && !isInvoked) return [];
    if (child.done) return [[id, child]];
    const { chart, migrate } = definition;
    const machine = upgradeMachine(chart, migrate as Migrate | undefined, child, child.version, [...path, id]);
    return [[id, { ...machine, version: chart.version }]];
  });
  return upgraded.length > 0 ? Object.fromEntries(upgraded) : undefined;
}

function runMigration<T extends MachineState>(found: T, version: number, migrate: Migrate): T {
  try {
    const { state, context, tasks, timers, historyStates, children } = structuredClone(found);
    const before = { state, context, tasks, timers, historyStates, ...(children && { children }) };
    const changes = toJson(migrate({ version, ...before }), "checkpoint") as JsonObject;
    const parsed = parseCheckpoint({ ...found, ...changes, format: FORMAT, version });
    const { format: _format, version: _version, history: _history, ...migrated } = parsed;
    return { ...found, ...migrated };
  } catch (error) {
    throw new Error(`migrate failed on version ${version}: ${messageOf(error)}`);
  }
}

/**
 * Drops the history that names states to which the machine can no longer return. Such a history state then uses its
 * default target.
 */
function dropUnknownHistory(chart: Chart, { historyStates }: MachineState): Checkpoint["historyStates"] {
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
