import { PATH_SEPARATOR } from "../../core/chart/child-actions.ts";
import type { OutlinedChild } from "../../core/outline/child-machines.ts";

/** Items that are alike, so that the first can stand for all. */
export type Group<T> = [T, ...T[]];

/** How many ids `formatChildIds` shows. */
const MOST_IDS = 3;

export function groupBy<T>(items: readonly T[], toKey: (item: T) => unknown): Group<T>[] {
  const groups = new Map<string, Group<T>>();
  for (const item of items) {
    const key = JSON.stringify(toKey(item));
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Groups the child machines that have the same chart and are in the same state. */
export function groupByState(children: readonly OutlinedChild[]): Group<OutlinedChild>[] {
  return groupBy(children, ({ names, leaves, machine }) => [names, leaves.toSorted(), machine.done]);
}

export function formatChildId({ path }: OutlinedChild): string {
  return path.join(PATH_SEPARATOR);
}

/** Lists the ids of a group, as in `i0, i1, i2 and 197 more`. */
export function formatChildIds(group: Group<OutlinedChild>): string {
  const ids = group.slice(0, MOST_IDS).map(formatChildId).join(", ");
  return group.length > MOST_IDS ? `${ids} and ${group.length - MOST_IDS} more` : ids;
}
