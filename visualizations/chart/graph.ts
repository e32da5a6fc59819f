import type { OutlineNode, OutlineTree } from "../../src/core/outline/tree.ts";
import { isOperandGraph } from "./operand-graph.ts";
import type { Box, TextLine } from "./shapes.ts";
import { clip, listNotes, labelMachine, labelTasks, labelTransitions } from "./labels.ts";

/** What is to be drawn of a state, before layout gives it a position. */
export interface GraphNode extends Pick<Box, "path" | "name" | "shape" | "notes" | "lines"> {
  initial: string | undefined;
  children: GraphNode[];
  /** Whether the state's regions are left out, so that its graph of operands can be drawn in their place. */
  asOperands?: boolean;
}

/** All the transitions from one state to another. */
export interface GraphEdge {
  source: string;
  target: string;
  lines: TextLine[];
}

/** A chart as nested nodes and the edges between them, which is the input of layout and of Mermaid. */
export interface ChartGraph {
  root: GraphNode;
  edges: GraphEdge[];
  /** Whether the root has anything of its own to show. */
  framed: boolean;
}

/** The most lines in one box or label. */
const MOST_LINES = 12;

/** Builds the graph of one machine. A state with more than `mostOperands` operands gets no inner nodes. */
export function buildGraph(tree: OutlineTree, mostOperands: number = Infinity): ChartGraph {
  const edges = new Map<string, GraphEdge>();
  const toNode = (state: OutlineNode): GraphNode => {
    const lines = [...(state.parent ? [] : labelMachine(tree)), ...labelTasks(state)];
    for (const { line, targets } of labelTransitions(tree, state)) {
      const others = targets.filter((target) => target !== state.path);
      // A transition to the state itself becomes a line in its box, since a loop would take much room to say little.
      if (others.length === 0) lines.push(targets.length > 0 ? { ...line, text: `${line.text} ↻` } : line);
      for (const target of others) {
        const key = JSON.stringify([state.path, target]);
        const edge = edges.get(key) ?? { source: state.path, target, lines: [] };
        edge.lines.push(line);
        edges.set(key, edge);
      }
    }
    const asOperands = state.children.length > mostOperands && isOperandGraph(state);
    return {
      path: state.path,
      name:
        state.type === "deep history"
          ? "H*"
          : state.type === "history"
            ? "H"
            : clip(state.name || tree.names.join(" > ") || tree.outline.kind),
      shape: chooseShape(state),
      notes: [...(!state.parent && tree.names.length > 0 ? ["child machine"] : []), ...listNotes(state)],
      lines: limitLines(lines),
      initial: state.initial,
      children: asOperands ? [] : state.children.map(toNode),
      asOperands,
    };
  };
  const root = toNode(tree.root);
  const all = [...edges.values()].map((edge) => ({ ...edge, lines: limitLines(edge.lines) }));
  const plain = root.shape === "group" && root.lines.length === 0 && root.notes.length === 0;
  return { root, edges: all, framed: !plain || all.some(({ source, target }) => source === "" || target === "") };
}

function chooseShape({ type, children, parent }: OutlineNode): Box["shape"] {
  if (children.length > 0) return type === "parallel" ? type : parent?.type === "parallel" ? "region" : "group";
  if (type === "history" || type === "deep history") return "history";
  return type === "final" ? type : "state";
}

function limitLines(lines: TextLine[]): TextLine[] {
  if (lines.length <= MOST_LINES) return lines;
  const text = `and ${lines.length - MOST_LINES + 1} more`;
  return [...lines.slice(0, MOST_LINES - 1), { icon: "dots", text, title: text }];
}
