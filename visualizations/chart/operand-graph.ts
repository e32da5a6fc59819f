import { type OutlineNode, type OutlineTree, toChartPath } from "../../src/core/outline/tree.ts";
import { clip } from "./labels.ts";
import { BRIEF, FONT, measureText } from "./metrics.ts";
import type { Arrow, Box, Point, Tile } from "./shapes.ts";

const MOST_OPERANDS = 200;
/** A wider layer of the graph takes several rows, so that the graph fits beside the rest of a chart. */
const MOST_COLUMNS = 3;
const GAP = { x: 18, y: 20 };
/** The room beside an operand's name for that of its state. */
const STATE_WIDTH = 104;

/** Whether a state's regions are operands. */
export function isOperandGraph({ type, children }: OutlineNode): boolean {
  const isSized = children.length > 0 && children.length <= MOST_OPERANDS;
  return type === "parallel" && isSized && children.every(({ waitsFor }) => waitsFor);
}

/** Places each operand below those that it waits for. A wait that follows from two others gets no arrow. */
export function layOutOperands(tree: Pick<OutlineTree, "names">, { children }: OutlineNode): Tile {
  const { awaited, depths } = reduceGraph(children);
  const names = new Map(children.map((operand) => [operand, clip(operand.name, 28)]));
  const width = STATE_WIDTH + Math.max(...[...names.values()].map((name) => measureText(name, FONT.brief)));
  const layers: OutlineNode[][] = [];
  for (const operand of children) (layers[depths.get(operand) ?? 0] ??= []).push(operand);
  const columns = Math.min(Math.max(...layers.map(({ length }) => length)), MOST_COLUMNS);

  const boxes = new Map<OutlineNode, Box>();
  let y = 0;
  for (const layer of layers) {
    const averageX = (operand: OutlineNode): number => {
      const above = awaited.get(operand) ?? [];
      return above.reduce((sum, other) => sum + (boxes.get(other)?.x ?? 0), 0) / (above.length || 1);
    };
    layer.sort((a, b) => averageX(a) - averageX(b));
    for (let first = 0; first < layer.length; first += columns) {
      const row = layer.slice(first, first + columns);
      const skipped = Math.floor((columns - row.length) / 2);
      for (const [index, operand] of row.entries()) {
        const waits = operand.waitsFor?.length ? `, which waits for ${operand.waitsFor.join(", ")}` : "";
        boxes.set(operand, {
          path: toChartPath(tree, operand.path),
          name: names.get(operand) as string,
          shape: "operand",
          notes: [],
          lines: [],
          brief: {
            icon: undefined,
            title: clip(`The operand ${operand.name}${waits}`, 300),
          },
          x: (skipped + index) * (width + GAP.x),
          y,
          width,
          height: BRIEF,
        });
      }
      y += BRIEF + GAP.y;
    }
  }
  const arrows = children.flatMap((operand) =>
    (awaited.get(operand) ?? []).map((other): Arrow => {
      const [from, to] = [boxes.get(other) as Box, boxes.get(operand) as Box];
      return { source: from.path, target: to.path, role: "dependency", points: routeDependency(from, to) };
    }),
  );
  return { width: columns * (width + GAP.x) - GAP.x, height: y - GAP.y, boxes: [...boxes.values()], arrows };
}

/** An arrow to the next row is straight. A longer one runs down the gap to the left of its target's column. */
function routeDependency(from: Box, to: Box): Point[] {
  const lean = Math.sign(to.x - from.x) * (from.width / 3);
  const [start, end] = [
    { x: from.x + from.width / 2 + lean, y: from.y + from.height },
    { x: to.x + to.width / 2 - lean, y: to.y },
  ];
  if (end.y - start.y <= GAP.y) return [start, end];
  const [x, y, middle] = [to.x - GAP.x / 2 - 1, start.y + GAP.y / 3, to.y + to.height / 2];
  return [start, { x: start.x, y }, { x, y }, { x, y: middle }, { x: to.x, y: middle }];
}

/** Finds each operand's direct waits and its depth. A stored chart may be wrong, so unknown names and cycles are ignored. */
function reduceGraph(operands: readonly OutlineNode[]): {
  awaited: Map<OutlineNode, OutlineNode[]>;
  depths: Map<OutlineNode, number>;
} {
  const byName = new Map(operands.map((operand) => [operand.name, operand]));
  const [awaited, depths] = [new Map<OutlineNode, OutlineNode[]>(), new Map<OutlineNode, number>()];
  const allAwaited = new Map<OutlineNode, Set<OutlineNode>>();
  const visit = (operand: OutlineNode): void => {
    if (allAwaited.has(operand)) return;
    const all = new Set<OutlineNode>();
    allAwaited.set(operand, all);
    const named = [...new Set(operand.waitsFor)].flatMap((name) => byName.get(name) ?? []);
    named.forEach(visit);
    const earlier = named.filter((other) => depths.has(other));
    for (const other of earlier) for (const indirect of allAwaited.get(other) ?? []) all.add(indirect);
    const direct = earlier.filter((other) => !all.has(other));
    for (const other of direct) all.add(other);
    awaited.set(operand, direct);
    depths.set(operand, Math.max(0, ...direct.map((other) => (depths.get(other) as number) + 1)));
  };
  operands.forEach(visit);
  return { awaited, depths };
}
