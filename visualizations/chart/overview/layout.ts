import type { OutlineTree } from "../../../src/core/outline/tree.ts";
import { clip, labelTasks, listNotes } from "../labels.ts";
import { BRIEF } from "../metrics.ts";
import { isOperandGraph } from "../operand-graph.ts";
import type { Arrow, Box, BriefState, ChartLayout, Section, Tile } from "../shapes.ts";
import { moveTile } from "../tiles.ts";
import { joinCaptions } from "./captions.ts";
import { assignColumns, findSectionTop, SECTION_PADDING, type Slot, stackColumns } from "./columns.ts";
import { type Edge, indexItems, listEdges, listEdgesFrom } from "./edges.ts";
import { type Entrance, groupBy, groupEntrances, pickEdges } from "./entrances.ts";
import { type Item, listOuter, listVisible } from "./items.ts";
import { hasTag, isFailure } from "./main-path.ts";
import { type OverviewPlan, planOverview } from "./plan.ts";
import { drawCourses, drawStart, measureGap, planCourses, toRectangle } from "./routes.ts";

export interface OverviewOptions {
  /** The paths of the items that are open. */
  open: ReadonlySet<string>;
  /** The keys of transitions that must have an arrow, and the paths of the states in which they may have been taken. */
  taken?: { keys: ReadonlySet<string>; sources: ReadonlySet<string> } | undefined;
  /** The path of a state whose ways out are drawn in place of all other arrows. No box moves for that. */
  selected?: string | undefined;
}

const MARGIN = 14;
/** An overview draws more than the usual transitions only if at most so many arrows are then not straight. */
const MOST_DETOURS = 9;
/** Parallel states and child machines start open if the overview is then no taller than this. */
const TALLEST_OPEN = 640;
/** Only a chart with no more items than this is tried with those open. */
const MOST_OPEN = 16;

const SECTION_NAMES: Record<Section["role"], string> = {
  failure: "Failures",
  deletion: "Deletion",
  other: "Other states",
  machine: "Child machines",
};

/** Lists all items of a plan, those inside closed ones included. */
export function listAllItems({ main, beside }: OverviewPlan): Item[] {
  return listVisible([...main, ...beside.map(({ item }) => item)], () => true);
}

/** Lists the paths of the items that are open at first: operands on the main path and, in a small chart, whatever runs
 * side by side. */
export function listOpenAtFirst(plan: OverviewPlan): Set<string> {
  const items = listAllItems(plan);
  const toPaths = (some: readonly Item[]): string[] => some.map(({ path }) => path);
  const graphs = items.filter(
    (item) => isOperandGraph(item.state) && plan.main.includes(listOuter(item).at(-1) as Item),
  );
  const needed = toPaths([...graphs.flatMap(listOuter), ...(plan.main.length === 1 ? plan.main : [])]);
  if (items.length > MOST_OPEN) return new Set(needed);
  const concurrent = items.filter(({ state, tree }) => state.parent?.type === "parallel" || tree.names.length > 0);
  const open = new Set([...needed, ...toPaths(concurrent.flatMap(listOuter))]);
  return layOutOverview(plan, { open }).height <= TALLEST_OPEN ? open : new Set(needed);
}

/** Lays out the overview as it first opens, if the chart has one. */
export function layOutFirstView(tree: OutlineTree): ChartLayout | undefined {
  const plan = planOverview(tree);
  return plan && layOutOverview(plan, { open: listOpenAtFirst(plan) });
}

/** Lays out an overview. It takes milliseconds and needs no layout library, so the page does it at each click. */
export function layOutOverview(plan: OverviewPlan, { open, taken, selected }: OverviewOptions): ChartLayout {
  const isOpen = ({ path }: Item): boolean => open.has(path);
  const stacks = Object.values(assignColumns(plan)).map((items) => listVisible(items, isOpen));
  const visible = stacks.flat();
  const above = new Map(stacks.flatMap((stack) => stack.map((item, index) => [item, stack[index - 1]] as const)));
  const roles = new Map(plan.beside.map(({ item, role }) => [item, role]));
  // A straight arrow must not cross the heading of an open item or of a section.
  const isAbove = (from: Item, to: Item): boolean => {
    const outer = listOuter(above.get(to));
    const isInSection = roles.get(outer.at(-1) as Item) === roles.get(listOuter(to).at(-1) as Item);
    return isInSection && above.get(to) !== to.parent && outer.includes(from) && !listOuter(to).includes(from);
  };
  const isTaken = ({ from, way }: Edge): boolean =>
    taken?.keys.has(way.line.key ?? "") === true &&
    (listOuter(from).some(({ state }) => state === way.source) || taken.sources.has(from.path));
  const toEntrances = (some: readonly Edge[]): Entrance[] =>
    groupBy(some, ({ to }) => to).flatMap((group) =>
      groupEntrances(plan, group, (from) => isAbove(from, (group[0] as Edge).to), isTaken),
    );

  const edges = listEdges(visible).sort((a, b) => Number(isTaken(b)) - Number(isTaken(a)));
  const usual = new Set(pickEdges(plan, edges, isTaken));
  const sides = new Map(stacks.flatMap((stack, side) => stack.map((item) => [item, side] as const)));
  const measureSpan = ({ from, to }: Edge): number => Math.abs((sides.get(from) ?? 0) - (sides.get(to) ?? 0));
  const isOnMain = (item: Item): boolean => sides.get(item) === 1;
  const isOutcome = ({ way }: Edge): boolean => way.transition.on === "done";
  // The first of these that does not crowd the picture is drawn.
  const choices = [
    edges.filter((edge) => usual.has(edge) || measureSpan(edge) < 2),
    edges.filter((edge) => usual.has(edge) || (isOnMain(edge.to) && (isOnMain(edge.from) || isOutcome(edge)))),
    edges.filter((edge) => usual.has(edge) || (isOnMain(edge.from) && isOnMain(edge.to))),
  ];
  const drawn = choices.find((some) => some.length <= 200 && countDetours(toEntrances(some)) <= MOST_DETOURS) ?? [
    ...usual,
  ];
  const entrances = toEntrances(drawn);
  const byTarget = new Map(groupBy(entrances, ({ to }) => to).map((group) => [group[0]?.to, group]));

  const byState = indexItems(visible);
  const entered = new Set(visible.flatMap((item) => listEdgesFrom(item, byState).map(({ to }) => to)));
  const columns = stackColumns(plan, {
    isOpen,
    isEntered: (item) => entered.has(item),
    getEntrances: (item) => byTarget.get(item) ?? [],
  });
  const { left, main, right } = columns;
  const slots = new Map(
    [main, left, right].flatMap((column) => column.slots.map((slot) => [slot.item, slot] as const)),
  );
  const courses = planCourses(columns, slots, entrances);
  left.x = SECTION_PADDING;
  main.x = left.width > 0 ? left.x + left.width + measureGap(courses, "left") : 0;
  right.x = main.x + main.width + measureGap(courses, "right");

  const chosen = visible.find(({ path }) => path === selected);
  const waysOut = groupBy(chosen ? listEdgesFrom(chosen, byState) : [], ({ to }) => to).map((group): Entrance => {
    const { from, to } = group[0] as Edge;
    const lines = [joinCaptions(group)];
    return { to, lines, edges: group, route: isAbove(from, to) ? "straight" : "around", isMain: false };
  });
  const placed = [...slots.values()];
  const graphs = placed.flatMap((slot) => placeOperands(slot) ?? []);
  const arrows: Arrow[] = [
    ...(chosen ? [] : placed.flatMap((slot) => drawStart(slot, byTarget.get(slot.item) ?? []))),
    ...drawCourses(columns, slots, chosen ? planCourses(columns, slots, waysOut, true) : courses),
    ...graphs.flatMap((graph) => graph.arrows),
  ];
  // Arrows into one item overlap at their ends, so the more important are drawn later.
  const rank = ({ role, keys }: Arrow): number =>
    keys?.some((key) => taken?.keys.has(key)) ? 2 : Number(role === "main");
  arrows.sort((a, b) => rank(a) - rank(b));
  const boxes = placed.flatMap((slot) => [toBox(slot, isOpen(slot.item)), ...(placeOperands(slot)?.boxes ?? [])]);
  const sections = [left, right].flatMap((column) =>
    column.sections.map(({ role, slots: own }): Section => {
      const y = findSectionTop(own);
      const height = Math.max(...own.map(({ bottom }) => bottom)) + SECTION_PADDING - y;
      const [x, width] = [column.x - SECTION_PADDING, column.width + 2 * SECTION_PADDING];
      return { name: SECTION_NAMES[role], role, x, y, width, height };
    }),
  );
  const bottom = [...boxes, ...sections].reduce((lowest, { y, height }) => Math.max(lowest, y + height), 0);
  const width = right.width > 0 ? right.x + right.width + SECTION_PADDING : right.x - MARGIN;
  const tile = { width: width + 2 * MARGIN, height: bottom + 2 * MARGIN + 4, boxes, arrows };
  return {
    title: clip(plan.title),
    ...moveTile(tile, { x: MARGIN, y: MARGIN + 4 }),
    sections: sections.map((section) => ({ ...section, x: section.x + MARGIN, y: section.y + MARGIN + 4 })),
    partial: drawn.length < edges.length,
  };
}

function countDetours(entrances: readonly Entrance[]): number {
  const counts = entrances.map(({ route, edges }) =>
    route === "around" ? new Set(edges.map(({ from }) => from)).size : Number(route === "several"),
  );
  return counts.reduce((sum, count) => sum + count, 0);
}

function placeOperands(slot: Slot): Tile | undefined {
  const { x, y, width } = toRectangle(slot);
  return (
    slot.operands && moveTile(slot.operands, { x: x + Math.round((width - slot.operands.width) / 2), y: y + BRIEF + 4 })
  );
}

function toBox(slot: Slot, isOpen: boolean): Box {
  const { path, name, state, children } = slot.item;
  const count = isOperandGraph(state) ? state.children.length : children.length;
  const open = isOpen && count > 0;
  const notes = listNotes(state);
  const sentences = [state.description, ...labelTasks(state).map((line) => line.title), notes.join(", ")];
  const title = clip([path || name, ...sentences].filter(Boolean).join(" — "), 600);
  const brief: BriefState = {
    icon: chooseIcon(slot.item, open),
    title,
    inner: count > 0 ? { count, open } : undefined,
  };
  const frame = state.type === "parallel" ? "parallel" : state.parent?.type === "parallel" ? "region" : "group";
  const shape = open ? frame : state.type === "final" ? "final" : "state";
  return { path, name: clip(name), shape, notes: [], lines: [], brief, ...toRectangle(slot) };
}

function chooseIcon({ state, tree }: Item, open: boolean): BriefState["icon"] {
  if (!state.parent && tree.names.length > 0) return "machine";
  if (state.type?.endsWith("history")) return "again";
  if (open) return undefined;
  if (isFailure(state)) return "stop";
  if (hasTag(state, "ready")) return "ready";
  const first = state.children.find(({ path }) => path === state.initial);
  return [state, first].flatMap((one) => (one ? labelTasks(one) : []))[0]?.icon;
}
