import { activeNodes, type Chart } from "../chart/chart.ts";
import { type ChartNode, isWithin } from "../chart/state-nodes.ts";
import type { Checkpoint, TaskRecord } from "../checkpoint/checkpoint.ts";
import { flattenRecords } from "../checkpoint/machine-tree.ts";

/**
 * Finds `status.phase`, and the states whose `meta` gives the reason and the message. Of those, the last one counts.
 *
 * Unless a state sets `meta.phase`, the phase is the name of the top-level state. If that state or the machine itself is
 * parallel, its name says little, so the phase is the state of one region: the first that is in trouble, or else at
 * work, or else ready. The regions of an elastic state are like items of a list, so there the name stays.
 */
export function findPhase(chart: Chart, checkpoint: Checkpoint): { phase: string | undefined; states: ChartNode[] } {
  const active = activeNodes(chart, checkpoint.state);
  const named: string | undefined = active.findLast((node) => node.meta?.phase !== undefined)?.meta.phase;
  const parallel =
    named === undefined
      ? active.slice(0, 2).find(({ type, meta }) => type === "parallel" && !meta?.elastic)
      : undefined;
  const notable = parallel && findNotableState(chart, checkpoint, active, parallel);
  const region = notable && active.find((node) => node.parent === parallel && isWithin(notable, node));
  if (!region) return { phase: named ?? active[1]?.key, states: active };
  const inside = active.filter((node) => isWithin(node, region));
  return { phase: (inside[1] ?? region).key, states: [...active.filter((node) => !inside.includes(node)), ...inside] };
}

function findNotableState(
  chart: Chart,
  checkpoint: Checkpoint,
  active: readonly ChartNode[],
  parallel: ChartNode,
): ChartNode | undefined {
  const inRegions = active.filter((node) => node !== parallel && isWithin(node, parallel));
  const runs = Object.entries(checkpoint.tasks).map(([id, record]) => ({ task: chart.tasks.get(id), record }));
  const findChildren = (node: ChartNode): NonNullable<Checkpoint["children"]>[string][] =>
    chart.invokedMachines.flatMap((invoked) => (invoked.node === node && checkpoint.children?.[invoked.id]) || []);
  const listRecords = (node: ChartNode): TaskRecord[] => [
    ...runs.flatMap(({ task, record }) => (task?.node === node ? record : [])),
    ...findChildren(node).flatMap((child) => Object.values(flattenRecords(child, "tasks"))),
  ];
  const tests: ((node: ChartNode) => boolean)[] = [
    (node) => node.tags.includes("stalled") || listRecords(node).some(({ terminal }) => terminal),
    (node) => listRecords(node).some(({ error }) => error !== undefined),
    (node) => runs.some(({ task, record }) => task?.node === node && task.work.type === "promise" && !record.done),
    (node) => findChildren(node).some(({ done }) => !done),
    (node) => node.tags.includes("ready"),
  ];
  return tests.map((test) => inRegions.find(test)).find(Boolean);
}
