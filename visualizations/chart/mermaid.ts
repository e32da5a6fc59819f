import type { Outline } from "../../src/core/outline/format.ts";
import { indexOutline, listTrees, type OutlineTree } from "../../src/core/outline/tree.ts";
import { buildGraph, type GraphNode } from "./graph.ts";
import type { TextLine } from "./shapes.ts";

/** Writes a chart as a Mermaid state diagram. No name from the chart is used as an id, and all text is escaped. */
export function toMermaid(outline: Outline): string {
  const machines = listTrees(indexOutline(outline)).flatMap((tree, index) =>
    formatMachine(tree, index > 0 ? `m${index}s` : "s"),
  );
  return ["stateDiagram-v2", ...indented(machines), ""].join("\n");
}

function formatMachine(tree: OutlineTree, idPrefix: string): string[] {
  const { root, edges, framed } = buildGraph(tree);
  const ids = new Map([...tree.states.keys()].map((path, index) => [path, `${idPrefix}${index}`]));

  const inside = ({ initial, shape, children }: GraphNode): string[] => [
    ...(initial === undefined ? [] : [`[*] --> ${ids.get(initial)}`]),
    ...children.flatMap((node, index) => [...(shape === "parallel" && index > 0 ? ["--"] : []), ...formatState(node)]),
  ];
  const formatState = (node: GraphNode): string[] => {
    const id = ids.get(node.path);
    const text = [escapeText(node.name), ...node.lines.map(formatLine)].join(node.children.length > 0 ? " · " : "<br>");
    const declared = `state "${text}" as ${id}`;
    if (node.children.length > 0) return [`${declared} {`, ...indented(inside(node)), "}"];
    return node.shape === "final" ? [declared, `${id} --> [*]`] : [declared];
  };
  const transitions = edges.map(
    ({ source, target, lines }) => `${ids.get(source)} --> ${ids.get(target)}: ${lines.map(formatLine).join("<br>")}`,
  );
  return [...(framed ? formatState(root) : inside(root)), ...transitions];
}

function indented(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

function formatLine({ icon, text, guard }: TextLine): string {
  const isInvoked = ["task", "stream", "child", "machine"].includes(icon);
  return escapeText([isInvoked ? `do / ${text}` : text, guard].filter(Boolean).join(" "));
}

/** Mermaid reads labels as Markdown and HTML, and finds its own keyword `direction` anywhere in a line. */
function escapeText(text: string): string {
  return text.replace(/[^\p{L}\p{N} .,/]|d(?=irection)/giu, (character) => `#${character.codePointAt(0)};`);
}
