import { useMemo, useState } from "preact/hooks";
import { findChartState, listAncestorStates, type OutlineTree, toChartPath } from "../../../src/core/outline/tree.ts";
import { listOuter } from "../../chart/overview/items.ts";
import { layOutOverview, listAllItems, listOpenAtFirst } from "../../chart/overview/layout.ts";
import { planOverview } from "../../chart/overview/plan.ts";
import type { ChartLayout } from "../../chart/shapes.ts";

interface OverviewInput {
  /** The paths of the states that must not be hidden, unless the user closes what is around them. */
  shown: readonly string[];
  /** The paths of the states that the object has just left. */
  left: readonly string[];
  taken: ReadonlySet<string> | undefined;
  selected: string | undefined;
}

export interface Overview {
  /** Absent if the chart has no overview. */
  layout: ChartLayout | undefined;
  /** Lists the paths of the items that hide a state while they are closed. */
  listHiders(this: void, path: string): string[];
  setOpen(this: void, path: string, open: boolean): void;
}

/** Lays out a chart's overview, and keeps track of what is open in it. */
export function useOverview(tree: OutlineTree, { shown, left, taken, selected }: OverviewInput): Overview {
  const planned = useMemo(() => {
    const plan = planOverview(tree);
    const items = new Map(plan && listAllItems(plan).map((item) => [item.path, item]));
    return plan && { plan, items, openAtFirst: listOpenAtFirst(plan) };
  }, [tree]);
  const [choices, setChoices] = useState<ReadonlyMap<string, boolean>>(new Map());

  const listHiders = (path: string): string[] => {
    const [own, state] = findChartState(tree, path) ?? [];
    const paths = own ? listAncestorStates(state).map((outer) => toChartPath(own, outer.path)) : [];
    const nearest = paths.map((outer) => planned?.items.get(outer)).find(Boolean);
    return listOuter(nearest).flatMap((item) => (item.path === path ? [] : item.path));
  };
  const layout = useMemo(() => {
    if (!planned) return undefined;
    const open = new Set([...planned.openAtFirst, ...[...shown, selected ?? ""].flatMap(listHiders)]);
    for (const [path, isOpen] of choices) open[isOpen ? "add" : "delete"](path);
    const sources = new Set(left.flatMap((path) => [path, ...listHiders(path)]));
    return layOutOverview(planned.plan, { open, selected, taken: taken && { keys: taken, sources } });
  }, [planned, choices, JSON.stringify([shown, left, [...(taken ?? [])], selected])]);
  return { layout, listHiders, setOpen: (path, open) => setChoices(new Map(choices).set(path, open)) };
}
