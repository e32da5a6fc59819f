import type { GraphEdge, GraphNode } from "./graph.ts";
import type { Arrow, Point, Tile } from "./shapes.ts";

const FEWEST = 3;
const GAP = 14;
/** The ratio of width to height that a grid aims at. It is wide, since the states around the grid add height. */
const ASPECT = 2.6;

/**
 * Whether a parallel state's regions are laid out one by one, and then put in a grid. ELK would put any number of them
 * in one row, in an order of its own. This is possible only if no transition leads into or out of a region.
 */
export function isTiled({ shape, children }: GraphNode, edges: readonly GraphEdge[]): boolean {
  if (shape !== "parallel" || children.length < FEWEST) return false;
  return edges.every(({ source, target }) =>
    children.every((node) => containsState(node, source) === containsState(node, target)),
  );
}

export function containsState({ path }: GraphNode, other: string): boolean {
  return other === path || other.startsWith(`${path}.`);
}

/** Turns the transitions from a region to its own states into lines of its heading, where they take less room. */
export function foldRegionEdges(
  region: GraphNode,
  edges: readonly GraphEdge[],
): { region: GraphNode; edges: GraphEdge[] } {
  const inner = edges.filter(({ source }) => containsState(region, source));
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
    edges: inner.filter(({ source }) => source !== region.path),
  };
}

/** Arranges the tiles in reading order, in rows of equal length. */
export function arrangeInGrid(tiles: readonly Tile[]): Tile {
  const width = Math.max(...tiles.map((tile) => tile.width));
  const tallest = Math.max(...tiles.map((tile) => tile.height));
  const rows = Math.max(1, Math.round(Math.sqrt((tiles.length * width) / (tallest * ASPECT))));
  const columns = Math.ceil(tiles.length / rows);
  const grid: Tile = { width: 0, height: 0, boxes: [], arrows: [] };
  for (let first = 0; first < tiles.length; first += columns) {
    const place = { x: 0, y: first === 0 ? 0 : grid.height + GAP };
    for (const tile of tiles.slice(first, first + columns)) {
      const { boxes, arrows } = moveTile(tile, place);
      grid.boxes.push(...boxes);
      grid.arrows.push(...arrows);
      grid.width = Math.max(grid.width, place.x + tile.width);
      grid.height = Math.max(grid.height, place.y + tile.height);
      place.x += tile.width + GAP;
    }
  }
  return grid;
}

export function moveTile(tile: Tile, by: Point): Tile {
  const shift = <T extends Point>(thing: T): T => ({ ...thing, x: thing.x + by.x, y: thing.y + by.y });
  const arrows = tile.arrows.map(
    (arrow): Arrow => ({ ...arrow, points: arrow.points.map(shift), label: arrow.label && shift(arrow.label) }),
  );
  return { ...tile, boxes: tile.boxes.map(shift), arrows };
}
