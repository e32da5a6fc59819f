import { BRIEF, LINE, linesWidth } from "../metrics.ts";
import type { Arrow, Point, Rectangle } from "../shapes.ts";
import { type Column, INDENT, LABEL_OFFSET, measureEntrance, type Slot } from "./columns.ts";
import type { Edge } from "./edges.ts";
import { type Entrance, groupBy } from "./entrances.ts";
import { isInitial, type Item } from "./items.ts";

// Every arrow enters its target from above, and is labelled there. One that does not come straight down runs along a
// track, which is a vertical line in the gap to the left or to the right of the main column.

type Side = "left" | "right";
type Columns = Record<Column["side"], Column>;

const TRACK_SPACING = 11;
const GAP_MARGIN = 18;

/** The stretch of a gap that the arrows of one entrance share. */
interface Track {
  side: Side;
  top: number;
  bottom: number;
  lane: number;
}

/** The vertical course of the arrow from one item. `crossing` is where it passes through the main column, if it must. */
interface Course {
  entrance: Entrance;
  edges: Edge[];
  labelTop: number;
  start: number;
  tracks: Track[];
  crossing: number | undefined;
}

export function toRectangle({ column, depth, top, bottom }: Slot): Rectangle {
  return { x: column.x + depth * INDENT, y: top, width: column.width - 2 * depth * INDENT, height: bottom - top };
}

/** Decides the vertical course of each arrow. With `oneTrack`, all share one track, as suits arrows from one state. */
export function planCourses(
  columns: Columns,
  slots: ReadonlyMap<Item, Slot>,
  entrances: readonly Entrance[],
  oneTrack: boolean = false,
): Course[] {
  const labelTops = new Map<Entrance, number>();
  for (const group of groupBy(entrances, ({ to }) => to)) {
    const { gapTop, top } = slots.get((group[0] as Entrance).to) as Slot;
    const room = top - gapTop - group.reduce((sum, entrance) => sum + measureEntrance(entrance), 0);
    let y = top - Math.max(group.at(-1)?.route === "straight" ? 3 : 6, Math.round(room / 2));
    for (const entrance of group.toReversed()) labelTops.set(entrance, (y -= measureEntrance(entrance)));
  }
  const levels = entrances.flatMap((one) => (one.route === "around" ? findLevel(one, labelTops.get(one) ?? 0) : []));
  const starts = new Map<Slot, number>();
  // Two horizontal lines at one height would look like one.
  const findStart = (slot: Slot): number => {
    const heights = [0, 5, -5, 9, -9].map((offset) => slot.top + BRIEF / 2 + offset);
    const isFree = (y: number): boolean => [...levels, ...starts.values()].every((other) => Math.abs(other - y) > 4);
    return starts.set(slot, starts.get(slot) ?? heights.find(isFree) ?? (heights[0] as number)).get(slot) as number;
  };

  const all: Track[] = [];
  const courses = entrances.flatMap((entrance) => {
    const labelTop = labelTops.get(entrance) as number;
    const level = findLevel(entrance, labelTop);
    const to = slots.get(entrance.to) as Slot;
    const own: Partial<Record<Side, Track>> = {};
    const extend = (side: Side, a: number, b: number): Track => {
      if (!own[side]) all.push((own[side] = { side, top: a, bottom: a, lane: 0 }));
      const track = own[side];
      return Object.assign(track, { top: Math.min(track.top, a, b), bottom: Math.max(track.bottom, a, b) });
    };
    return groupBy(entrance.edges, ({ from }) => entrance.route === "around" && from).map((edges): Course => {
      const course = { entrance, edges, labelTop, start: 0, tracks: [], crossing: undefined };
      if (entrance.route !== "around") return course;
      const from = slots.get((edges[0] as Edge).from) as Slot;
      const isLevel = from.column !== to.column && Math.abs(level - from.top - BRIEF / 2) < BRIEF / 2 - 5;
      const start = isLevel ? level : findStart(from);
      const [first = "right", second = first] = [from, to].flatMap(({ column: { side } }) =>
        side === "main" ? [] : side,
      );
      if (first === second) return { ...course, start, tracks: [extend(first, start, level)] };
      const crossing = findCrossing(columns.main, level);
      return { ...course, start, crossing, tracks: [extend(first, start, crossing), extend(second, crossing, level)] };
    });
  });
  if (!oneTrack) assignLanes(all);
  return courses;
}

function findLevel({ lines }: Entrance, labelTop: number): number {
  return labelTop + (lines.length * LINE) / 2 + 1;
}

/** Finds the height nearest to `y` at which a line can pass through the main column without touching a box. */
function findCrossing({ slots }: Column, y: number): number {
  const bottoms = slots.filter(({ depth }) => depth === 0).map(({ bottom }) => bottom + 3);
  const last = bottoms.at(-1) ?? 0;
  return y > last + 6 ? y : bottoms.reduce((a, b) => (Math.abs(b - y) < Math.abs(a - y) ? b : a), last);
}

/** Gives the short tracks the lanes nearest to the main column, so that long ones pass around them. */
function assignLanes(tracks: Track[]): void {
  const placed: Track[] = [];
  for (const track of tracks.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    const near = placed.filter(
      ({ side, top, bottom }) => side === track.side && top < track.bottom + 8 && track.top < bottom + 8,
    );
    const taken = new Set(near.map(({ lane }) => lane));
    while (taken.has(track.lane)) track.lane++;
    placed.push(track);
  }
}

/** Returns the width that the gap on one side of the main column needs. */
export function measureGap(courses: readonly Course[], side: Side): number {
  const lanes = courses.flatMap(({ tracks }) => tracks.flatMap((track) => (track.side === side ? track.lane : [])));
  return 2 * GAP_MARGIN + lanes.reduce((most, lane) => Math.max(most, lane), 0) * TRACK_SPACING;
}

/** Turns courses into arrows, once the columns have their places. Each label goes with the first of its arrows. */
export function drawCourses({ main }: Columns, slots: ReadonlyMap<Item, Slot>, courses: readonly Course[]): Arrow[] {
  const findX = ({ side, lane }: Track): number =>
    side === "left" ? main.x - 14 - lane * TRACK_SPACING : main.x + main.width + 14 + lane * TRACK_SPACING;
  return courses.map(({ entrance, edges, labelTop, start, tracks, crossing }, index): Arrow => {
    const { lines, route } = entrance;
    const [from, to] = [(edges[0] as Edge).from, entrance.to].map((item) => slots.get(item)) as [Slot, Slot];
    const spine = to.column.x + to.column.spine;
    const level = findLevel(entrance, labelTop);
    const isJoined = courses.some((other) => other.entrance !== entrance && other.entrance.to === entrance.to);
    const points: Point[] = [];
    if (route === "straight") points.push({ x: spine, y: from.bottom });
    else if (route === "several") {
      points.push(...(isJoined ? [{ x: spine - 10, y: level }] : []), { x: spine, y: level });
    } else {
      const [first, second] = tracks.map(findX) as [number, number | undefined];
      const { x, width } = toRectangle(from);
      points.push({ x: first < x ? x : x + width, y: start }, { x: first, y: start });
      if (second !== undefined && crossing !== undefined) {
        points.push({ x: first, y: crossing }, { x: second, y: crossing });
      }
      points.push({ x: second ?? first, y: level }, { x: spine, y: level });
    }
    points.push({ x: spine, y: to.top });
    // An arrow from the left turns down before it reaches its label, so a short line joins the two.
    const tie = route === "around" && (points.at(-3)?.x ?? spine) < spine ? LABEL_OFFSET + 8 : undefined;
    const size = { width: linesWidth(lines) + 10, height: lines.length * LINE + 2 };
    const label = { x: spine + LABEL_OFFSET, y: labelTop, ...size, lines, plain: route === "straight", tie };
    return {
      source: from.item.path,
      target: to.item.path,
      points: points.filter((point, at) => point.x !== points[at - 1]?.x || point.y !== points[at - 1]?.y),
      label: courses[index - 1]?.entrance === entrance ? undefined : label,
      keys: edges.flatMap(({ way }) => way.line.key ?? []),
      role: route === "several" ? route : entrance.isMain ? "main" : undefined,
    };
  });
}

/** Draws the dot and the arrow that mark an initial state. */
export function drawStart(slot: Slot, entrances: readonly Entrance[]): Arrow[] {
  const { item, column, gapTop, top, depth } = slot;
  if (!isInitial(item)) return [];
  // The dot goes above the labels of other arrows or, if one of those comes from the item above, to the far end.
  const isAside = entrances.some(({ route }) => route === "straight");
  const box = toRectangle(slot);
  const x = isAside ? box.x + box.width - 10 : column.x + column.spine;
  const y = isAside || entrances.length === 0 ? top - 11 : gapTop + (depth === 0 ? -4 : 9);
  const points = [y, top].map((height) => ({ x, y: height }));
  return [{ source: undefined, target: item.path, points, role: depth === 0 ? "main" : undefined }];
}
