import type { Outline } from "../../src/core/outline/format.ts";
import { indexOutline } from "../../src/core/outline/tree.ts";
import { figureOf, type Part } from "./figure.ts";
import type { Line } from "./scene.ts";

/** A Mermaid state diagram. No name from the chart is used as an id, and all text is escaped. */
export function toMermaid(outline: Outline): string {
  const { root, links, framed } = figureOf(indexOutline(outline));
  const ids = new Map(outline.states.map(({ path }, index) => [path, `s${index}`]));
  const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);

  const inside = ({ initial, shape, parts }: Part): string[] => [
    ...(initial === undefined ? [] : [`[*] --> ${ids.get(initial)}`]),
    ...parts.flatMap((part, index) => [...(shape === "parallel" && index > 0 ? ["--"] : []), ...stateOf(part)]),
  ];
  const stateOf = (part: Part): string[] => {
    const id = ids.get(part.path);
    const text = [escaped(part.name), ...part.lines.map(wordsOf)].join(part.parts.length > 0 ? " · " : "<br>");
    const declared = `state "${text}" as ${id}`;
    if (part.parts.length > 0) return [`${declared} {`, ...indented(inside(part)), "}"];
    return part.shape === "final" ? [declared, `${id} --> [*]`] : [declared];
  };
  const transitions = links.map(
    ({ source, target, lines }) => `${ids.get(source)} --> ${ids.get(target)}: ${lines.map(wordsOf).join("<br>")}`,
  );
  return ["stateDiagram-v2", ...indented([...(framed ? stateOf(root) : inside(root)), ...transitions]), ""].join("\n");
}

function wordsOf({ icon, text, guard }: Line): string {
  return escaped([icon === "task" || icon === "stream" ? `do / ${text}` : text, guard].filter(Boolean).join(" "));
}

/** Mermaid reads labels as Markdown and HTML, and finds its own keyword `direction` anywhere in a line. */
function escaped(text: string): string {
  return text.replace(/[^\p{L}\p{N} .,/]|d(?=irection)/giu, (character) => `#${character.codePointAt(0)};`);
}
