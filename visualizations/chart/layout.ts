import { createRequire } from "node:module";
import type { ELK, ElkExtendedEdge, ElkNode } from "elkjs";
import type { Outline } from "../../src/core/outline/format.ts";
import {
  type OutlineNode,
  type OutlineTree,
  indexOutline,
  listTrees,
  toChartPath,
} from "../../src/core/outline/tree.ts";
import { type ChartGraph, buildGraph, type GraphEdge, type GraphNode } from "./graph.ts";
import { findBackwardEdges, listEnteredStates } from "./edge-direction.ts";
import { LABEL_PADDING, linesHeight, linesWidth, measureStateText } from "./metrics.ts";
import type { Arrow, Box, Point, Rectangle, ChartLayout, Tile } from "./shapes.ts";
import { foldRegionEdges, arrangeInGrid, containsState, isTiled, moveTile } from "./tiles.ts";
import { layOutOperands } from "./operand-graph.ts";
import { clip } from "./labels.ts";

const MARGIN = 20;
const INSET = 18;
const START = 10;
const HISTORY = 34;
const NARROWEST = 112;
const SIDESTEP = 6;
const NARROWEST_ROW = 900;
/** With more operands than this, their graph is drawn in place of their states, which are nearly alike. */
const MOST_OPERAND_REGIONS = 12;

const LAYERED = {
  "elk.algorithm": "layered",
  "elk.direction": "DOWN",
  "elk.hierarchyHandling": "INCLUDE_CHILDREN",
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
  "elk.layered.spacing.nodeNodeBetweenLayers": "16",
  "elk.layered.spacing.edgeNodeBetweenLayers": "14",
  "elk.layered.spacing.edgeEdgeBetweenLayers": "8",
  "elk.spacing.nodeNode": "20",
  "elk.spacing.edgeNode": "14",
  "elk.spacing.edgeEdge": "10",
  "elk.layered.thoroughness": "12",
};

/**
 * Positions each state and transition with ELK. The charts of child machines go below the controller's own. The same
 * outline always gives the same layout.
 */
export async function layOut(outline: Outline): Promise<ChartLayout> {
  // The bundle is loaded with `require`, since Node cannot detect its exports without running it.
  const Elk = createRequire(import.meta.url)("elkjs/lib/elk.bundled.js") as new () => ELK;
  const elk = new Elk();
  const tiles: Tile[] = [];
  for (const tree of listTrees(indexOutline(outline))) {
    tiles.push(withChartPaths(tree, await arrange(elk, tree, buildGraph(tree, MOST_OPERAND_REGIONS), MARGIN)));
  }
  return { title: clip(outline.kind), ...arrangeInRows(tiles) };
}

/** Makes the paths of a child machine's states differ from those of every other machine. */
function withChartPaths(tree: OutlineTree, tile: Tile): Tile {
  const rename = (path: string): string => toChartPath(tree, path);
  return {
    ...tile,
    boxes: tile.boxes.map((box) => ({ ...box, path: rename(box.path) })),
    arrows: tile.arrows.map(({ source, target, ...arrow }) => ({
      source: source === undefined ? source : rename(source),
      target: rename(target),
      ...arrow,
    })),
  };
}

/** Gives the first tile a row of its own, and fills the rows below it with the others. */
function arrangeInRows(tiles: readonly Tile[]): Tile {
  const widest = Math.max(NARROWEST_ROW, ...tiles.map(({ width }) => width));
  const whole: Tile = { width: 0, height: 0, boxes: [], arrows: [] };
  let next: Point = { x: 0, y: 0 };
  for (const [index, tile] of tiles.entries()) {
    if (index === 1 || next.x + tile.width > widest) next = { x: 0, y: whole.height };
    const { boxes, arrows } = moveTile(tile, next);
    whole.boxes.push(...boxes);
    whole.arrows.push(...arrows);
    whole.width = Math.max(whole.width, next.x + tile.width);
    whole.height = Math.max(whole.height, next.y + tile.height);
    next = { ...next, x: next.x + tile.width };
  }
  return whole;
}

/** Lays out the regions of each tiled state in or below this one. */
async function layOutGrids(
  elk: ELK,
  tree: OutlineTree,
  node: GraphNode,
  edges: readonly GraphEdge[],
): Promise<[GraphNode, Tile][]> {
  // `withChartPaths` adds the machine's name to the paths later.
  if (node.asOperands) return [[node, layOutOperands({ names: [] }, tree.states.get(node.path) as OutlineNode)]];
  if (!isTiled(node, edges)) {
    return (await Promise.all(node.children.map((inner) => layOutGrids(elk, tree, inner, edges)))).flat();
  }
  const tiles = node.children.map((inner) => {
    const { region, edges: own } = foldRegionEdges(inner, edges);
    return arrange(elk, tree, { root: region, edges: own, framed: true }, 0);
  });
  return [[node, arrangeInGrid(await Promise.all(tiles))]];
}

async function arrange(elk: ELK, tree: OutlineTree, graph: ChartGraph, margin: number): Promise<Tile> {
  const { root, framed } = graph;
  const grids = new Map(await layOutGrids(elk, tree, root, graph.edges));
  const tiled = [...grids.keys()].flatMap(({ children }) => children);
  const edges = graph.edges.filter(({ source }) => !tiled.some((region) => containsState(region, source)));
  const backward = findBackwardEdges(tree, edges);
  const ends = (edge: GraphEdge): [string, string] =>
    backward.has(edge) ? [edge.target, edge.source] : [edge.source, edge.target];
  const entered = new Set(edges.flatMap((edge) => listEnteredStates(tree, ...ends(edge))));
  const nodes = new Map<string, GraphNode>();
  const drawn = new Map<string, GraphEdge | { source: undefined; target: string; lines: [] }>();
  const elkEdges: ElkExtendedEdge[] = [];

  const toElkNode = (node: GraphNode): ElkNode => {
    const id = `state ${node.path}`;
    nodes.set(id, node);
    const { width, height } = measureStateText(node);
    if (node.shape === "history") return { id, width: HISTORY, height: HISTORY };
    const grid = grids.get(node);
    if (grid) return { id, width: Math.max(width, grid.width + 2 * INSET), height: height + 4 + grid.height + INSET };
    if (node.children.length === 0) return { id, width: Math.max(NARROWEST, width), height };
    const elkChildren = node.children.map(toElkNode);
    if (node.initial !== undefined) {
      const start = `start ${node.path}`;
      elkChildren.unshift({ id: start, width: START, height: START });
      elkEdges.push({ id: `from ${start}`, sources: [start], targets: [`state ${node.initial}`] });
      drawn.set(`from ${start}`, { source: undefined, target: node.initial, lines: [] });
    }
    const inset = node === root && !framed ? 0 : INSET;
    // Edges come in from above and would cross the heading, so the inner states go beside it.
    const [top, left] = entered.has(node.path) ? [INSET + 8, width] : [inset && height + 4, inset];
    const layoutOptions = {
      ...LAYERED,
      "elk.padding": `[top=${top},left=${left},bottom=${inset},right=${inset}]`,
      "elk.nodeSize.constraints": "MINIMUM_SIZE",
      // Width and height are swapped, since ELK rotates a nested graph to lay it out, but does not rotate this size.
      "elk.nodeSize.minimum": `(${height + INSET}, ${width})`,
    };
    return { id, children: elkChildren, layoutOptions };
  };

  const top = toElkNode(root);
  for (const [index, edge] of edges.entries()) {
    const id = `link ${index}`;
    const size = { width: linesWidth(edge.lines) + 2 * LABEL_PADDING, height: linesHeight(edge.lines) + 6 };
    const labels = [{ ...size, text: id, layoutOptions: { "elk.edgeLabels.inline": "true" } }];
    const [from, to] = ends(edge);
    elkEdges.push({ id, sources: [`state ${from}`], targets: [`state ${to}`], labels });
    drawn.set(id, edge);
  }

  const laidOut = await elk.layout<ElkNode>({
    id: "chart",
    children: [top],
    edges: elkEdges,
    layoutOptions: {
      ...LAYERED,
      "elk.padding": `[top=${margin},left=${margin},bottom=${margin},right=${margin}]`,
      "elk.json.shapeCoords": "ROOT",
      "elk.json.edgeCoords": "ROOT",
    },
  });

  const tiledArrows: Arrow[] = [];
  const collectBoxes = (elkNode: ElkNode): Box[] => {
    const node = nodes.get(elkNode.id);
    const inner = (elkNode.children ?? []).flatMap(collectBoxes);
    if (!node || (node === root && !framed)) return inner;
    const { path, name, shape, notes, lines } = node;
    const place = roundRectangle(elkNode);
    const grid = grids.get(node);
    const placed = grid && moveTile(grid, { x: place.x + INSET, y: place.y + measureStateText(node).height + 4 });
    tiledArrows.push(...(placed?.arrows ?? []));
    return [{ path, name, shape, notes, lines, ...place }, ...(placed?.boxes ?? inner)];
  };
  const arrows = (laidOut.edges ?? []).map(({ id, sections: [section] = [], labels: [label] = [] }): Arrow => {
    const edge = drawn.get(id) as GraphEdge;
    const { source, target, lines } = edge;
    const points = section ? [section.startPoint, ...(section.bendPoints ?? []), section.endPoint] : [];
    if (backward.has(edge)) points.reverse();
    return {
      source,
      target,
      points: straighten(points.map(({ x, y }) => ({ x: Math.round(x), y: Math.round(y) }))),
      label: label && { ...roundRectangle(label), lines },
    };
  });
  const { width, height } = roundRectangle(laidOut);
  const boxes = collectBoxes(laidOut);
  return { width, height, boxes, arrows: [...arrows, ...tiledArrows] };
}

/** Removes the jogs of a few pixels that ELK leaves next to an end of an edge, by moving that end along its border. */
function straighten(points: Point[]): Point[] {
  const fromStart = ([end, bend, next, ...rest]: Point[]): Point[] | undefined =>
    end && bend && next && rest.length > 0 && bend.y === next.y && Math.abs(bend.x - next.x) <= SIDESTEP
      ? [{ x: next.x, y: end.y }, ...rest]
      : undefined;
  const begun = fromStart(points) ?? points;
  return fromStart(begun.toReversed())?.reverse() ?? begun;
}

function roundRectangle({ x = 0, y = 0, width = 0, height = 0 }: Partial<Rectangle>): Rectangle {
  return { x: Math.round(x), y: Math.round(y), width: Math.round(width), height: Math.round(height) };
}
