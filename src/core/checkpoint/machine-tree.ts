import type { Chart, Task } from "../chart/chart.ts";
import { PATH_SEPARATOR } from "../chart/child-actions.ts";
import type { ChildCheckpoint, MachineState, TaskRecord } from "./checkpoint.ts";

// A checkpoint holds a tree of machines: the controller's own at the root, and the child machines below it.

/** The ids of the child machines that lead from the root to one machine. The root's own path is empty. */
export type MachinePath = readonly string[];

export const ROOT_PATH: MachinePath = [];

/** One running machine of a checkpoint, with its chart. */
export interface RunningMachine {
  path: MachinePath;
  chart: Chart;
  machine: MachineState;
}

/** The current run of one task, in any machine of a checkpoint. */
export interface RecordedRun {
  path: MachinePath;
  task: Task;
  record: TaskRecord;
}

/** Lists a machine's children by id. The API server does not keep the order of keys, so nothing may depend on that. */
function listChildren({ children = {} }: MachineState): [string, ChildCheckpoint][] {
  return Object.keys(children)
    .sort()
    .map((id) => [id, children[id] as ChildCheckpoint]);
}

/** Lists the machines that have not finished, each before its children. */
export function listMachines(chart: Chart, machine: MachineState, path: MachinePath = ROOT_PATH): RunningMachine[] {
  const found = [{ path, chart, machine }];
  if (!machine.children) return found;
  for (const [id, child] of listChildren(machine)) {
    const childChart = child.done ? undefined : chart.childMachines.get(child.src)?.chart;
    if (childChart) found.push(...listMachines(childChart, child, [...path, id]));
  }
  return found;
}

export function listRuns(chart: Chart, root: MachineState | undefined): RecordedRun[] {
  if (!root) return [];
  return listMachines(chart, root).flatMap(({ path, chart: { tasks }, machine }) =>
    Object.entries(machine.tasks).flatMap(([id, record]) => {
      const task = tasks.get(id);
      return task ? { path, task, record } : [];
    }),
  );
}

/** Returns the machine at a path, unless it is missing or has finished. */
export function findMachine(root: MachineState | undefined, path: MachinePath = ROOT_PATH): MachineState | undefined {
  let machine = root;
  for (const id of path) {
    const child = machine?.children && Object.hasOwn(machine.children, id) ? machine.children[id] : undefined;
    machine = child?.done ? undefined : child;
  }
  return machine;
}

/** Like `findMachine`, and also finds the machine's chart. */
export function findRunningMachine(
  rootChart: Chart,
  root: MachineState,
  path: MachinePath,
): RunningMachine | undefined {
  let [chart, machine] = [rootChart, root];
  for (const id of path) {
    const child = findMachine(machine, [id]) as ChildCheckpoint | undefined;
    const childChart = child && chart.childMachines.get(child.src)?.chart;
    if (!child || !childChart) return undefined;
    [chart, machine] = [childChart, child];
  }
  return { path, chart, machine };
}

/** Returns a copy of the tree in which the machine at `path`, which must exist, has these changes. */
export function amendMachine<T extends MachineState>(root: T, path: MachinePath, changes: Partial<MachineState>): T {
  const [id, ...rest] = path;
  const child = id === undefined ? undefined : root.children?.[id];
  if (id === undefined || !child) return { ...root, ...changes };
  return { ...root, children: { ...root.children, [id]: amendMachine(child, rest, changes) } };
}

/**
 * Returns the tree in which `update` has been applied to each running machine. Where it returns undefined, the machine
 * stays the same object, so that it need not be measured and compared again.
 */
export function updateMachines<T extends MachineState>(
  chart: Chart,
  root: T,
  update: (running: RunningMachine) => Partial<MachineState> | undefined,
  path: MachinePath = ROOT_PATH,
): T {
  const changes = update({ path, chart, machine: root });
  const updated = changes ? { ...root, ...changes } : root;
  if (!root.children) return updated;
  const changed = listChildren(root).flatMap(([id, child]) => {
    const childChart = child.done ? undefined : chart.childMachines.get(child.src)?.chart;
    const next = childChart ? updateMachines(childChart, child, update, [...path, id]) : child;
    return next === child ? [] : [[id, next]];
  });
  return changed.length > 0 ? { ...updated, children: { ...root.children, ...Object.fromEntries(changed) } } : updated;
}

/** Names a task, a timer or a state of the machine at `path`, as in `backup>Copying/copy`. */
export function qualify(path: MachinePath, name: string): string {
  return path.length === 0 ? name : [...path, name].join(PATH_SEPARATOR);
}

/** The tasks or the timers of all machines, under their qualified ids. This needs no chart. */
export function flattenRecords<K extends "tasks" | "timers">(
  root: MachineState | undefined,
  member: K,
): MachineState[K] {
  if (!root?.children) return root?.[member] ?? {};
  const inner = listChildren(root).flatMap(([childId, child]) =>
    Object.entries(flattenRecords(child, member)).map(([id, record]) => [qualify([childId], id), record]),
  );
  return { ...root[member], ...Object.fromEntries(inner) };
}
