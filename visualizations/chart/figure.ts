import type { OutlineNode, OutlineTree } from "../../src/core/outline/tree.ts";
import type { Box, Line } from "./scene.ts";
import { clipped, notesOf, tasksOf, transitionsOf } from "./wording.ts";

/** What is to be drawn of a state, before it has a place. */
export interface Part extends Pick<Box, "path" | "name" | "shape" | "notes" | "lines"> {
  initial: string | undefined;
  parts: Part[];
}

/** All the transitions from one state to another. */
export interface Link {
  source: string;
  target: string;
  lines: Line[];
}

export interface Figure {
  root: Part;
  links: Link[];
  /** Whether the root has anything of its own to show. */
  framed: boolean;
}

/** The most lines in one box or label. */
const MOST_LINES = 12;

export function figureOf(tree: OutlineTree): Figure {
  const links = new Map<string, Link>();
  const partOf = (state: OutlineNode): Part => {
    const lines = tasksOf(state);
    for (const { line, targets } of transitionsOf(tree, state)) {
      const others = targets.filter((target) => target !== state.path);
      // As a loop, a transition to the state itself would take much room to say little.
      if (others.length === 0) lines.push(targets.length > 0 ? { ...line, text: `${line.text} ↻` } : line);
      for (const target of others) {
        const key = JSON.stringify([state.path, target]);
        const link = links.get(key) ?? { source: state.path, target, lines: [] };
        link.lines.push(line);
        links.set(key, link);
      }
    }
    return {
      path: state.path,
      name:
        state.type === "deep history"
          ? "H*"
          : state.type === "history"
            ? "H"
            : clipped(state.name || tree.outline.kind),
      shape: shapeOf(state),
      notes: notesOf(state),
      lines: few(lines),
      initial: state.initial,
      parts: state.children.map(partOf),
    };
  };
  const root = partOf(tree.root);
  const all = [...links.values()].map((link) => ({ ...link, lines: few(link.lines) }));
  const plain = root.shape === "group" && root.lines.length === 0 && root.notes.length === 0;
  return { root, links: all, framed: !plain || all.some(({ source, target }) => source === "" || target === "") };
}

function shapeOf({ type, children, parent }: OutlineNode): Box["shape"] {
  if (children.length > 0) return type === "parallel" ? type : parent?.type === "parallel" ? "region" : "group";
  if (type === "history" || type === "deep history") return "history";
  return type === "final" ? type : "state";
}

function few(lines: Line[]): Line[] {
  if (lines.length <= MOST_LINES) return lines;
  const text = `and ${lines.length - MOST_LINES + 1} more`;
  return [...lines.slice(0, MOST_LINES - 1), { icon: "dots", text, title: text }];
}
