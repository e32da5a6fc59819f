import { listLeafPaths } from "../chart/state-nodes.ts";
import type { ChildCheckpoint, MachineState } from "../checkpoint/checkpoint.ts";
import type { MachinePath } from "../checkpoint/machine-tree.ts";
import type { OutlineTree } from "./tree.ts";

/** A child machine of a checkpoint, with its part of the outline if that is known. */
export interface OutlinedChild {
  path: MachinePath;
  /** The names among `actors` that lead to its chart. */
  names: readonly string[];
  tree: OutlineTree | undefined;
  machine: ChildCheckpoint;
  /** The paths of its innermost active states or, if it has ended, of those in which it did. */
  leaves: string[];
}

/** Lists all child machines below a machine, each before its own children. It includes those that have ended. */
export function listOutlinedChildren(
  parentTree: OutlineTree | undefined,
  children: MachineState["children"],
  parent: Pick<OutlinedChild, "path" | "names"> = { path: [], names: [] },
): OutlinedChild[] {
  return Object.entries(children ?? {}).flatMap(([id, machine]) => {
    const tree = parentTree?.machines.get(machine.src);
    const [path, names] = [
      [...parent.path, id],
      [...parent.names, machine.src],
    ];
    const child = { path, names, tree, machine, leaves: listStoredLeaves(machine) };
    return [child, ...listOutlinedChildren(tree, machine.children, child)];
  });
}

/** Lists no states if the stored value is nested so deeply that it overflows the stack. */
export function listStoredLeaves({ state }: MachineState): string[] {
  try {
    return listLeafPaths(state);
  } catch {
    return [];
  }
}
