import { createRequire } from "node:module";
import type { ELK, ElkExtendedEdge, ElkNode } from "elkjs";
import type { Outline } from "../../src/core/outline/format.ts";
import { type OutlineTree, indexOutline } from "../../src/core/outline/tree.ts";
import { type Figure, figureOf, type Link, type Part } from "./figure.ts";
import { backwardLinks, statesEntered } from "./flow.ts";
import { LABEL_PADDING, linesHeight, linesWidth, textSizeOf } from "./metrics.ts";
import type { Arrow, Box, Point, Rectangle, Scene } from "./scene.ts";
import { folded, gridOf, holds, isTiled, moved, type Tile } from "./tiles.ts";
import { clipped } from "./wording.ts";

const MARGIN = 20;
const INSET = 18;
const START = 10;
const HISTORY = 34;
const NARROWEST = 112;
const SIDESTEP = 6;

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

/** Gives each state and transition its place. The same outline always gives the same scene. */
export async function layOut(outline: Outline): Promise<Scene> {
  // Node finds no exports in this bundle but by running it.
  const Elk = createRequire(import.meta.url)("elkjs/lib/elk.bundled.js") as new () => ELK;
  const tree = indexOutline(outline);
  return { title: clipped(outline.kind), ...(await arrange(new Elk(), tree, figureOf(tree), MARGIN)) };
}

/** Lays out the regions of each tiled state in or below this one. */
async function gridsIn(elk: ELK, tree: OutlineTree, part: Part, links: readonly Link[]): Promise<[Part, Tile][]> {
  if (!isTiled(part, links)) {
    return (await Promise.all(part.parts.map((inner) => gridsIn(elk, tree, inner, links)))).flat();
  }
  const tiles = part.parts.map((inner) => {
    const { region, links: own } = folded(inner, links);
    return arrange(elk, tree, { root: region, links: own, framed: true }, 0);
  });
  return [[part, gridOf(await Promise.all(tiles))]];
}

async function arrange(elk: ELK, tree: OutlineTree, figure: Figure, margin: number): Promise<Tile> {
  const { root, framed } = figure;
  const grids = new Map(await gridsIn(elk, tree, root, figure.links));
  const tiled = [...grids.keys()].flatMap(({ parts }) => parts);
  const links = figure.links.filter(({ source }) => !tiled.some((region) => holds(region, source)));
  const backward = backwardLinks(tree, links);
  const ends = (link: Link): [string, string] =>
    backward.has(link) ? [link.target, link.source] : [link.source, link.target];
  const entered = new Set(links.flatMap((link) => statesEntered(tree, ...ends(link))));
  const parts = new Map<string, Part>();
  const drawn = new Map<string, Link | { source: undefined; target: string; lines: [] }>();
  const edges: ElkExtendedEdge[] = [];

  const nodeOf = (part: Part): ElkNode => {
    const id = `state ${part.path}`;
    parts.set(id, part);
    const { width, height } = textSizeOf(part);
    if (part.shape === "history") return { id, width: HISTORY, height: HISTORY };
    if (part.parts.length === 0) return { id, width: Math.max(NARROWEST, width), height };
    const grid = grids.get(part);
    if (grid) return { id, width: Math.max(width, grid.width + 2 * INSET), height: height + 4 + grid.height + INSET };
    const children = part.parts.map(nodeOf);
    if (part.initial !== undefined) {
      const start = `start ${part.path}`;
      children.unshift({ id: start, width: START, height: START });
      edges.push({ id: `from ${start}`, sources: [start], targets: [`state ${part.initial}`] });
      drawn.set(`from ${start}`, { source: undefined, target: part.initial, lines: [] });
    }
    const inset = part === root && !framed ? 0 : INSET;
    // Links come in from above, and would run through a heading there.
    const [top, left] = entered.has(part.path) ? [INSET + 8, width] : [inset && height + 4, inset];
    const layoutOptions = {
      ...LAYERED,
      "elk.padding": `[top=${top},left=${left},bottom=${inset},right=${inset}]`,
      "elk.nodeSize.constraints": "MINIMUM_SIZE",
      // ELK turns a nested graph on its side to lay it out, but not this size with it.
      "elk.nodeSize.minimum": `(${height + INSET}, ${width})`,
    };
    return { id, children, layoutOptions };
  };

  const top = nodeOf(root);
  for (const [index, link] of links.entries()) {
    const id = `link ${index}`;
    const size = { width: linesWidth(link.lines) + 2 * LABEL_PADDING, height: linesHeight(link.lines) + 6 };
    const labels = [{ ...size, text: id, layoutOptions: { "elk.edgeLabels.inline": "true" } }];
    const [from, to] = ends(link);
    edges.push({ id, sources: [`state ${from}`], targets: [`state ${to}`], labels });
    drawn.set(id, link);
  }

  const graph = await elk.layout<ElkNode>({
    id: "chart",
    children: [top],
    edges,
    layoutOptions: {
      ...LAYERED,
      "elk.padding": `[top=${margin},left=${margin},bottom=${margin},right=${margin}]`,
      "elk.json.shapeCoords": "ROOT",
      "elk.json.edgeCoords": "ROOT",
    },
  });

  const tiledArrows: Arrow[] = [];
  const boxesIn = (node: ElkNode): Box[] => {
    const part = parts.get(node.id);
    const inner = (node.children ?? []).flatMap(boxesIn);
    if (!part || (part === root && !framed)) return inner;
    const { path, name, shape, notes, lines } = part;
    const place = placeOf(node);
    const grid = grids.get(part);
    const placed = grid && moved(grid, { x: place.x + INSET, y: place.y + textSizeOf(part).height + 4 });
    tiledArrows.push(...(placed?.arrows ?? []));
    return [{ path, name, shape, notes, lines, ...place }, ...(placed?.boxes ?? inner)];
  };
  const arrows = (graph.edges ?? []).map(({ id, sections: [section] = [], labels: [label] = [] }): Arrow => {
    const link = drawn.get(id) as Link;
    const { source, target, lines } = link;
    const points = section ? [section.startPoint, ...(section.bendPoints ?? []), section.endPoint] : [];
    if (backward.has(link)) points.reverse();
    return {
      source,
      target,
      points: straightened(points.map(({ x, y }) => ({ x: Math.round(x), y: Math.round(y) }))),
      label: label && { ...placeOf(label), lines },
    };
  });
  const { width, height } = placeOf(graph);
  const boxes = boxesIn(graph);
  return { width, height, boxes, arrows: [...arrows, ...tiledArrows] };
}

/** ELK leaves sidesteps of a few pixels. Next to an end, they go by moving that end along its border. */
function straightened(points: Point[]): Point[] {
  const fromStart = ([end, bend, next, ...rest]: Point[]): Point[] | undefined =>
    end && bend && next && rest.length > 0 && bend.y === next.y && Math.abs(bend.x - next.x) <= SIDESTEP
      ? [{ x: next.x, y: end.y }, ...rest]
      : undefined;
  const begun = fromStart(points) ?? points;
  return fromStart(begun.toReversed())?.reverse() ?? begun;
}

function placeOf({ x = 0, y = 0, width = 0, height = 0 }: Partial<Rectangle>): Rectangle {
  return { x: Math.round(x), y: Math.round(y), width: Math.round(width), height: Math.round(height) };
}
