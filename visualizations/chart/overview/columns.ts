import { clip } from "../labels.ts";
import { BRIEF, FONT, ICON, LINE, linesWidth, measureText } from "../metrics.ts";
import { isOperandGraph, layOutOperands } from "../operand-graph.ts";
import type { Section, Tile } from "../shapes.ts";
import { CAPTION_WIDTH } from "./captions.ts";
import type { Entrance } from "./entrances.ts";
import { isInitial, type Item, listOuter, listVisible } from "./items.ts";
import type { OverviewPlan } from "./plan.ts";

// An overview has three columns: what is set to the left, the main path, and what is set to the right. This file
// decides their order from top to bottom and their widths, which do not depend on how the arrows run.

export const INDENT = 8;
export const SECTION_PADDING = 8;
/** The distance from the line on which a column's arrows enter to their labels. */
export const LABEL_OFFSET = 7;
const SECTION_HEADING = 20;
/** The least distance between two items with an arrow between them. It is smaller if a column has many items. */
const GAPS = { roomy: 38, tight: 26 };
/** The room for an arrowhead below the labels of an item. */
const HEAD_ROOM = 5;

/** The vertical place of an item. Its labels lie between `gapTop` and `top`. */
export interface Slot {
  item: Item;
  column: Column;
  depth: number;
  gapTop: number;
  top: number;
  bottom: number;
  operands: Tile | undefined;
}

export interface Column {
  side: "left" | "main" | "right";
  slots: Slot[];
  sections: { role: Section["role"]; slots: Slot[] }[];
  x: number;
  width: number;
  /** The distance from `x` to the line on which arrows enter its items. */
  spine: number;
}

export interface ColumnInput {
  isOpen(this: void, item: Item): boolean;
  /** Whether any transition leads to the item. If so, it needs room for a label when another state is selected. */
  isEntered(this: void, item: Item): boolean;
  getEntrances(this: void, item: Item): Entrance[];
}

/** Sorts the outermost items into columns. Deletion goes right. Failures go left or, if there are none, the other states do. */
export function assignColumns({ main, beside }: OverviewPlan): Record<Column["side"], Item[]> {
  const listItems = (role: Section["role"]): Item[] => beside.flatMap((one) => (one.role === role ? one.item : []));
  const [failures, deletion, others] = [listItems("failure"), listItems("deletion"), listItems("other")];
  const othersGoLeft = failures.length === 0;
  return {
    left: othersGoLeft ? others : failures,
    main,
    right: [...(othersGoLeft ? [] : others), ...listItems("machine"), ...deletion],
  };
}

export function measureEntrance({ lines }: Entrance): number {
  return lines.length * LINE + 3;
}

/** Stacks the items of each column. One beside the main path goes as near as it can to where it is entered from. */
export function stackColumns(plan: OverviewPlan, input: ColumnInput): Record<Column["side"], Column> {
  const assigned = assignColumns(plan);
  const isRoomy = Object.values(assigned).every(({ length }) => length <= 5) && !plan.main.some(isTall);
  const gap = isRoomy ? GAPS.roomy : GAPS.tight;
  const main = stackColumn("main", assigned.main, gap, input);
  const height = main.slots.reduce((lowest, { bottom }) => Math.max(lowest, bottom), 0);
  const stackBeside = (side: "left" | "right"): Column => {
    const column = stackColumn(side, assigned[side], gap, input);
    const outer = column.slots.filter(({ depth }) => depth === 0);
    const details = outer.map(({ item }) => plan.beside.find((one) => one.item === item));
    const spacing = details.map((one, index) =>
      one?.role === details[index - 1]?.role ? 0 : SECTION_HEADING + (index > 0 ? 2 * SECTION_PADDING + 2 : 0),
    );
    const slack = Math.max(0, height - (outer.at(-1)?.bottom ?? 0) - spacing.reduce((sum, one) => sum + one, 0));
    let [added, used] = [0, 0];
    for (const [index, slot] of outer.entries()) {
      const { role = "other", entry } = details[index] ?? {};
      added += spacing[index] as number;
      const source = main.slots.find(({ item }) => item === entry?.from);
      used = Math.min(slack, Math.max(used, source ? source.top - slot.gapTop - added : 0));
      const slots = column.slots.filter(({ item }) => listOuter(item).includes(slot.item));
      for (const one of slots) for (const edge of ["gapTop", "top", "bottom"] as const) one[edge] += added + used;
      if (spacing[index]) column.sections.push({ role, slots: [] });
      column.sections.at(-1)?.slots.push(...slots);
    }
    return column;
  };
  return { left: stackBeside("left"), main, right: stackBeside("right") };
}

function isTall({ state }: Item): boolean {
  return state.type === "parallel" && state.children.length > 1;
}

export function findSectionTop([first]: readonly Slot[]): number {
  return (first?.gapTop ?? 0) - SECTION_HEADING;
}

function stackColumn(
  side: Column["side"],
  items: readonly Item[],
  leastGap: number,
  { isOpen, isEntered, getEntrances }: ColumnInput,
): Column {
  const deepest = Math.max(0, ...listVisible(items, isOpen).map((item) => listOuter(item).length - 1));
  const column: Column = { side, slots: [], sections: [], x: 0, width: 0, spine: 16 + deepest * INDENT };
  let y = 0;
  const place = (item: Item, depth: number): void => {
    const entrances = getEntrances(item);
    const labels = entrances.reduce((sum, entrance) => sum + measureEntrance(entrance), 0);
    // An arrow that comes around needs room to turn before its head.
    const turn = entrances.some(({ route }) => route !== "straight") ? 6 : 0;
    const bare = isInitial(item) || isEntered(item) ? GAPS.tight : item.parent?.children[0] === item ? 0 : 10;
    const spare = depth === 0 ? leastGap - GAPS.tight : isInitial(item) ? 10 : 0;
    const gap = labels > 0 ? Math.max(GAPS.tight, labels + HEAD_ROOM + turn) + spare : bare;
    const operands = isOpen(item) && isOperandGraph(item.state) ? layOutOperands(item.tree, item.state) : undefined;
    const slot: Slot = { item, column, depth, gapTop: y, top: y + gap, bottom: 0, operands };
    column.slots.push(slot);
    y = slot.top + BRIEF + (operands ? operands.height + 14 : 0);
    if (isOpen(item) && item.children.length > 0) {
      for (const inner of item.children) place(inner, depth + 1);
      y += INDENT;
    }
    slot.bottom = y;
    const inset = 2 * depth * INDENT;
    column.width = Math.max(
      column.width,
      inset + measureText(clip(item.name), FONT.brief * 1.06) + (item.children.length > 0 || operands ? 70 : 42),
      inset + (operands ? operands.width + 28 : 0),
      ...entrances.map(({ lines }) => column.spine + LABEL_OFFSET + linesWidth(lines) + 10 + depth * INDENT),
      // The labels of a selected state's ways out must fit too, though they may reach into the next gap.
      column.spine + ICON + CAPTION_WIDTH - 16,
    );
  };
  for (const item of items) place(item, 0);
  return column;
}
