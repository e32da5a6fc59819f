import type { Link, Part } from "./figure.ts";
import type { Arrow, Point, Scene } from "./scene.ts";

/** Boxes and arrows that have their places within a rectangle at the origin. */
export type Tile = Omit<Scene, "title">;

const FEWEST = 3;
const GAP = 14;
/** The shape that a grid aims at. The states around it add height. */
const ASPECT = 2.6;

/**
 * Whether a parallel state's regions are laid out one by one, and then put in a grid. ELK would put any number in one
 * row, in an order of its own. It takes regions that no transition leads into or out of.
 */
export function isTiled({ shape, parts }: Part, links: readonly Link[]): boolean {
  if (shape !== "parallel" || parts.length < FEWEST) return false;
  return links.every(({ source, target }) => parts.every((part) => holds(part, source) === holds(part, target)));
}

export function holds({ path }: Part, other: string): boolean {
  return other === path || other.startsWith(`${path}.`);
}

/** A region with the transitions from itself to its own states as lines of its heading, where they take less room. */
export function folded(region: Part, links: readonly Link[]): { region: Part; links: Link[] } {
  const inner = links.filter(({ source }) => holds(region, source));
  const lines = inner
    .filter(({ source }) => source === region.path)
    .flatMap(({ target, lines: own }) => {
      const to = ` → ${target.slice(region.path.length + 1)}`;
      return own.map((line) => ({
        ...line,
        ...(line.guard ? { guard: line.guard + to } : { text: line.text + to }),
        title: line.title + to,
      }));
    });
  return {
    region: { ...region, lines: [...region.lines, ...lines] },
    links: inner.filter(({ source }) => source !== region.path),
  };
}

/** The tiles in reading order, in rows of equal length. */
export function gridOf(tiles: readonly Tile[]): Tile {
  const width = Math.max(...tiles.map((tile) => tile.width));
  const tallest = Math.max(...tiles.map((tile) => tile.height));
  const rows = Math.max(1, Math.round(Math.sqrt((tiles.length * width) / (tallest * ASPECT))));
  const columns = Math.ceil(tiles.length / rows);
  const grid: Tile = { width: 0, height: 0, boxes: [], arrows: [] };
  for (let first = 0; first < tiles.length; first += columns) {
    const place = { x: 0, y: first === 0 ? 0 : grid.height + GAP };
    for (const tile of tiles.slice(first, first + columns)) {
      const { boxes, arrows } = moved(tile, place);
      grid.boxes.push(...boxes);
      grid.arrows.push(...arrows);
      grid.width = Math.max(grid.width, place.x + tile.width);
      grid.height = Math.max(grid.height, place.y + tile.height);
      place.x += tile.width + GAP;
    }
  }
  return grid;
}

export function moved(tile: Tile, by: Point): Tile {
  const shift = <T extends Point>(thing: T): T => ({ ...thing, x: thing.x + by.x, y: thing.y + by.y });
  const arrows = tile.arrows.map(
    (arrow): Arrow => ({ ...arrow, points: arrow.points.map(shift), label: arrow.label && shift(arrow.label) }),
  );
  return { ...tile, boxes: tile.boxes.map(shift), arrows };
}
