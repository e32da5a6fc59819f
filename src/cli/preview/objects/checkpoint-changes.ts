import { PATH_SEPARATOR } from "../../../core/chart/child-actions.ts";
import { formatStateValue } from "../../../core/chart/state-nodes.ts";
import { type Checkpoint, FORMAT, type StoredCheckpoint } from "../../../core/checkpoint/checkpoint.ts";
import { findMachine, flattenRecords, listMachines } from "../../../core/checkpoint/machine-tree.ts";
import { listOutlinedChildren, listStoredLeaves } from "../../../core/outline/child-machines.ts";
import type { OutlineTree } from "../../../core/outline/tree.ts";
import type { Statement } from "../report/report.ts";
import type { ObjectContext } from "./context.ts";

type Charts = Pick<ObjectContext, "controller" | "deployed">;

/** Says how loading changes a stored checkpoint, and what that means for a rollback. */
export function listMigrations({ controller }: Charts, stored: StoredCheckpoint, loaded: Checkpoint): Statement[] {
  const statements = listMachines(controller.chart, loaded).flatMap(({ path, chart, machine }): Statement[] => {
    const old = findMachine(stored, path) as Pick<StoredCheckpoint, "version" | "state"> | undefined;
    if (!old || old.version === chart.version) return [];
    const [from, to] = [formatStateValue(old.state), formatStateValue(machine.state)];
    const which = path.length > 0 ? `the child machine ${(machine as { src?: string }).src}` : "the machine";
    return [
      {
        group: "migrated",
        message: `From version ${old.version} of ${which} to ${chart.version}${from === to ? "" : `, and from ${from} to ${to}`}.`,
      },
      {
        group: "no-rollback",
        message: `From their next status write on, a release with version ${old.version} of ${which} cannot read their checkpoints.`,
      },
    ];
  });
  const dropped = listDropped(stored, loaded);
  return dropped.length > 0
    ? [...statements, { group: "migrated", message: `Drops ${dropped.join(", ")}.` }]
    : statements;
}

/** Says why the deployed release could not read the checkpoint that this one would store at once. */
export function listRollbackFaults(
  { controller: { chart }, deployed }: Charts,
  stored: StoredCheckpoint | undefined,
  written: Checkpoint,
): Statement[] {
  // A migration says so already.
  if (stored && stored.version < chart.version) return [];
  const faults = deployed ? listUnknownParts(deployed, written) : [];
  if (!stored && deployed && deployed.outline.version < chart.version) {
    faults.splice(
      0,
      Infinity,
      `The deployed release has version ${deployed.outline.version} of the machine, and cannot read their checkpoints.`,
    );
  }
  if (written.children && stored?.format === FORMAT && !deployed?.outline.machines) {
    faults.push("Their checkpoints would get child machines and so format 2, which kubactor 0.1 cannot read.");
  }
  return faults.map((message) => ({ group: "no-rollback", message }));
}

export function listRunIds(checkpoint: Checkpoint | undefined): Set<string> {
  return new Set(Object.values(flattenRecords(checkpoint, "tasks")).map(({ runId }) => runId));
}

function listUnknownParts(deployed: OutlineTree, written: Checkpoint): string[] {
  const root = { names: [], tree: deployed, leaves: listStoredLeaves(written) };
  const children = listOutlinedChildren(deployed, written.children).filter(({ machine }) => !machine.done);
  return [root, ...children].flatMap(({ names, tree, leaves }) => {
    const unknown = tree
      ? leaves.filter((leaf) => !tree.states.has(leaf)).map((leaf) => `state ${[...names, leaf].join(PATH_SEPARATOR)}`)
      : [`child machine ${names.join(PATH_SEPARATOR)}`];
    return unknown.map((part) => `The deployed chart has no ${part}, so that release cannot read their checkpoints.`);
  });
}

/** Lists the unfinished tasks, deadlines and child machines that loading leaves out. One that is renamed is kept. */
function listDropped(stored: Checkpoint, loaded: Checkpoint): string[] {
  const runIds = listRunIds(loaded);
  const timers = flattenRecords(loaded, "timers");
  const deadlines = new Set(Object.values(timers).map(({ at }) => at));
  const kinds = new Set(Object.values(loaded.children ?? {}).map(({ src }) => src));
  return [
    ...Object.entries(flattenRecords(stored, "tasks")).flatMap(([id, { runId, done }]) =>
      done || runIds.has(runId) ? [] : `the task ${id}`,
    ),
    ...Object.entries(flattenRecords(stored, "timers")).flatMap(([id, { at, fired }]) =>
      fired || timers[id] || deadlines.has(at) ? [] : `the timer ${id}`,
    ),
    ...Object.values(stored.children ?? {}).flatMap(({ src, done }) =>
      done || kinds.has(src) ? [] : `the child machine ${src}`,
    ),
  ].sort();
}
