import type { Outline } from "../../src/core/outline/format.ts";
import {
  indexOutline,
  listAncestorStates,
  listTrees,
  type OutlineNode,
  type OutlineTree,
} from "../../src/core/outline/tree.ts";
import { buildGraph, type GraphNode } from "./graph.ts";
import { clip } from "./labels.ts";
import type { TextLine } from "./shapes.ts";
import { containsPath } from "./ways-out.ts";

/** The outline of a state with one of these tags. Its text and fill are left to Mermaid's theme. */
const TAG_STYLES = { ready: "stroke:#2da160,stroke-width:2px", stalled: "stroke:#e5484d,stroke-width:2px" };

/** Writes a chart as a Mermaid state diagram. No name from the chart is used as an id, and all text is escaped. */
export function toMermaid(outline: Outline): string {
  const machines = listTrees(indexOutline(outline)).flatMap((tree, index) =>
    formatMachine(tree, index > 0 ? `m${index}s` : "s"),
  );
  const styles = Object.entries(TAG_STYLES)
    .filter(([tag]) => machines.some((line) => line.startsWith("class ") && line.endsWith(` ${tag}`)))
    .map(([tag, style]) => `classDef ${tag} ${style}`);
  return ["stateDiagram-v2", ...indented([...machines, ...styles]), ""].join("\n");
}

function formatMachine(tree: OutlineTree, idPrefix: string): string[] {
  const { root, edges, framed } = buildGraph(tree);
  const ids = new Map([...tree.states.keys()].map((path, index) => [path, `${idPrefix}${index}`]));

  // Mermaid loses or misplaces an arrow between a state and one inside it. So the outer end of such an arrow is a
  // stand-in for the outer state, which is declared in it.
  const standIns = new Map<string, Set<string>>();
  const findEnd = (path: string, other: string, role: "any" | "again"): string | undefined => {
    if (!containsPath({ path }, other)) return ids.get(path);
    const state = tree.states.get(path) as OutlineNode;
    // A parallel state holds only regions, so its stand-in goes into the one that has the other end.
    const around = listAncestorStates(tree.states.get(other)).filter((one) => containsPath(state, one.path));
    const holder = around.findLast(({ type, children }) => type !== "parallel" && children.length > 0) ?? state;
    const id = `${ids.get(path)}${role}${holder === state ? "" : ids.get(holder.path)}`;
    const name = clip(state.name || tree.names.at(-1) || tree.outline.kind);
    const text = escapeText(role === "any" ? `any state of ${name}` : `${name}, from its start`);
    standIns.set(holder.path, (standIns.get(holder.path) ?? new Set<string>()).add(`state "${text}" as ${id}`));
    return id;
  };
  const transitions = edges.map(({ source, target, lines }) => {
    const label = lines.map(formatLine).join("<br>");
    return `${findEnd(source, target, "any")} --> ${findEnd(target, source, "again")}: ${label}`;
  });

  const classes: string[] = [];
  const inside = ({ path, initial, shape, children }: GraphNode): string[] => [
    ...(initial === undefined ? [] : [`[*] --> ${ids.get(initial)}`]),
    ...(standIns.get(path) ?? []),
    ...children.flatMap((node, index) => [...(shape === "parallel" && index > 0 ? ["--"] : []), ...formatState(node)]),
  ];
  const formatState = (node: GraphNode): string[] => {
    const id = ids.get(node.path);
    const isGroup = node.children.length > 0;
    const notes = node.notes.length > 0 ? [`«${escapeText(node.notes.join(", "))}»`] : [];
    const text = [escapeText(node.name), ...notes, ...node.lines.map(formatLine)].join(isGroup ? " · " : "<br>");
    const declared = `state "${text}" as ${id}`;
    if (isGroup) return [`${declared} {`, ...indented(inside(node)), "}"];
    for (const tag of Object.keys(TAG_STYLES)) if (node.notes.includes(tag)) classes.push(`class ${id} ${tag}`);
    return node.shape === "final" ? [declared, `${id} --> [*]`] : [declared];
  };
  return [...(framed ? formatState(root) : inside(root)), ...transitions, ...classes];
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
