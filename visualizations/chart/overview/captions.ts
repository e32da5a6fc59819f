import { clipToWidth, FONT, measureText } from "../metrics.ts";
import type { TextLine } from "../shapes.ts";
import type { Edge } from "./edges.ts";
import { isFailure } from "./main-path.ts";

/** The widest text of a label. With it, three columns fit into 680 pixels. */
export const CAPTION_WIDTH = 152;

/** Words a transition for the overview, on one short line. The tooltip keeps the whole text. */
export function toCaption({ to, way: { line, transition } }: Edge, isMain: boolean = false): TextLine {
  const { on } = transition;
  const { icon, text, guard, title, key } = line;
  const caption = { icon, title, key };
  const clip = (words: string): string => clipToWidth(words, FONT.line, CAPTION_WIDTH);
  // A fallback that is no failure is the usual outcome, and needs no word on its guard.
  const isUsual = guard === "[else]" && (isMain || (on !== "always" && on !== "event" && !isFailure(to.state)));
  if (guard === undefined || isUsual) return { ...caption, text: clip(text) };
  const isAutomatic = on === "always" || on === "done" || on === "final";
  if (isAutomatic && guard === "[else]") return { ...caption, icon: "event", text: "otherwise" };
  if (measureText(`${text} ${guard}`, FONT.line) <= CAPTION_WIDTH) return { ...caption, text, guard };
  // The icon says enough about a transition that needs no event, so its guard gets the room.
  if (isAutomatic) return { ...caption, text: clip(`if ${guard.slice(1, -1)}`).replace(/ (and|or)( \S*)?…$/, " $1 …") };
  return { ...caption, text: clipToWidth(text, FONT.line, CAPTION_WIDTH - 20), guard: "[…]" };
}

/** Words several transitions on one line. */
export function joinCaptions(edges: readonly Edge[]): TextLine {
  const first = toCaption(edges[0] as Edge);
  if (edges.length === 1) return first;
  const ways = edges.map(({ way }) => way);
  const texts = [...new Set(ways.map(({ line }) => line.text))];
  const more = ` +${texts.length - 1}`;
  const joined = texts.join(", ");
  const fits = measureText(joined, FONT.line) <= CAPTION_WIDTH;
  const text = fits ? joined : clipToWidth(texts[0] as string, FONT.line, CAPTION_WIDTH - 20) + (texts[1] ? more : "");
  return { icon: ways[0]?.line.icon ?? first.icon, text, title: ways.map(({ line }) => line.title).join("\n") };
}
