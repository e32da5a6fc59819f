import type { TextLine } from "../shapes.ts";
import { containsPath } from "../ways-out.ts";
import { toCaption } from "./captions.ts";
import type { Edge } from "./edges.ts";
import { findOutermost, type Item } from "./items.ts";
import type { OverviewPlan } from "./plan.ts";

/** One label above an item, and the arrows that lead through it into the item. */
export interface Entrance {
  to: Item;
  lines: TextLine[];
  edges: Edge[];
  /** The arrow comes `straight` from the item above, `around` through a gap between columns, or from `several` items. */
  route: "straight" | "around" | "several";
  isMain: boolean;
}

/** With more sources than this, an entrance gets one short arrow that stands for them all. */
const MOST_SOURCES = 3;
const MOST_LINES = 4;

export function isMainEdge({ steps }: OverviewPlan, { from, way }: Edge): boolean {
  return steps.some((step) => step.way === way && containsPath(from.state, step.state.path));
}

/**
 * Picks the edges that explain a chart which has too many to draw: the main path, the most usual way into each item
 * beside it, those within an open item, and those that are `wanted`.
 */
export function pickEdges(plan: OverviewPlan, edges: readonly Edge[], wanted: (edge: Edge) => boolean): Edge[] {
  const entries = new Map(plan.beside.map(({ item, entry }) => [item, entry]));
  const isEntry = ({ from, to, way }: Edge): boolean => {
    const entry = entries.get(findOutermost(to));
    if (!entry) return false;
    if (way === entry.way && [entry.from, ...plan.main].includes(findOutermost(from))) return true;
    // Several states of the main path often take the same event or fail alike, and then share one label.
    return (
      way.transition.on !== "always" &&
      plan.main.includes(findOutermost(from)) &&
      way.line.title === entry.way.line.title
    );
  };
  return edges.filter(
    (edge) =>
      isMainEdge(plan, edge) || isEntry(edge) || findOutermost(edge.from) === findOutermost(edge.to) || wanted(edge),
  );
}

/** Groups the edges into one item, so that each label is written once. A `wanted` edge always shows its source. */
export function groupEntrances(
  plan: OverviewPlan,
  edges: readonly Edge[],
  isAbove: (from: Item) => boolean,
  wanted: (edge: Edge) => boolean,
): Entrance[] {
  const captions = new Map(edges.map((edge) => [edge, toCaption(edge, isMainEdge(plan, edge))]));
  const wordsOf = (edge: Edge): string => `${captions.get(edge)?.text} ${captions.get(edge)?.guard}`;
  const listSources = (group: readonly Edge[]): string[] => [...new Set(group.map(({ from }) => from.path))].sort();
  const toEntrance = (group: Edge[], route: Entrance["route"]): Entrance => {
    const from = route === "several" ? `, from ${[...new Set(group.map((edge) => edge.from.name))].join(", ")}` : "";
    const lines = groupBy(group, wordsOf).map((same) => {
      const titles = [...new Set(same.map(({ way }) => way.line.title))];
      return { ...(captions.get(same[0] as Edge) as TextLine), title: titles.join("\n") + from };
    });
    const isMain = group.some((edge) => isMainEdge(plan, edge));
    return { to: (group[0] as Edge).to, lines: limitLines(lines), edges: group, route, isMain };
  };

  const byWords = groupBy(edges, wordsOf);
  const isShared = (group: readonly Edge[]): boolean => listSources(group).length > MOST_SOURCES;
  const standsOut = (edge: Edge): boolean => wanted(edge) || isMainEdge(plan, edge);
  const shared = new Set(byWords.filter(isShared).flatMap((group) => group.filter((edge) => !standsOut(edge))));
  const above = edges.find((edge) => !shared.has(edge) && isAbove(edge.from))?.from;
  const straight = edges.filter((edge) => !shared.has(edge) && edge.from === above);
  const around = edges.filter((edge) => !shared.has(edge) && edge.from !== above);
  const bySources = groupBy(groupBy(around, wordsOf), (group) => JSON.stringify(listSources(group)));
  return [
    ...(straight.length > 0 ? [toEntrance(straight, "straight")] : []),
    ...(shared.size > 0 ? [toEntrance([...shared], "several")] : []),
    ...bySources.map((groups) => toEntrance(groups.flat(), "around")),
  ];
}

function limitLines(lines: TextLine[]): TextLine[] {
  if (lines.length <= MOST_LINES) return lines;
  const rest = lines.slice(MOST_LINES - 1);
  const title = rest.map((line) => line.title).join("\n");
  return [...lines.slice(0, MOST_LINES - 1), { icon: "dots", text: `and ${rest.length} more`, title }];
}

export function groupBy<T>(values: readonly T[], keyOf: (value: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const value of values) if (!groups.get(keyOf(value))?.push(value)) groups.set(keyOf(value), [value]);
  return [...groups.values()];
}
