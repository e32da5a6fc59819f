import type { Box, TextLine } from "./shapes.ts";

// Layout needs the size of text where there is no browser to ask. These estimates suit Inter, and leave room to spare
// for the sans-serif fonts that stand in for it.

export const FONT = { name: 14, line: 12, note: 11, brief: 13 } as const;
export const PADDING = 12;
export const LABEL_PADDING = 7;
export const HEADING = 34;
export const LINE = 18;
export const NOTES = 16;
export const ICON = 17;
/** The height of a state that is drawn on one line. */
export const BRIEF = 28;

export function measureText(text: string, size: number): number {
  let ems = 0;
  for (const character of text) {
    if (/[ .,:;'|!ijlI]/.test(character)) ems += 0.3;
    else if (/[[\]()ftr-]/.test(character)) ems += 0.41;
    else if (/[mwMW@%]/.test(character)) ems += 0.95;
    else if (/[A-Z&#<>=+~*]/.test(character)) ems += 0.72;
    else ems += character < "\u0500" ? 0.62 : 1.25;
  }
  return Math.ceil(ems * size);
}

/** Cuts a text short, so that it is no wider than `width`. */
export function clipToWidth(text: string, size: number, width: number): string {
  if (measureText(text, size) <= width) return text;
  const characters = Array.from(text);
  while (characters.length > 1 && measureText(`${characters.join("")}m`, size) > width) characters.pop();
  return `${characters.join("").trimEnd()}…`;
}

export function linesWidth(lines: readonly TextLine[]): number {
  const widths = lines.map(({ text, guard = "", below }) =>
    below
      ? Math.max(measureText(text, FONT.line), measureText(guard, FONT.line))
      : measureText(guard ? `${text} ${guard}` : text, FONT.line),
  );
  return ICON + Math.max(0, ...widths);
}

export function linesHeight(lines: readonly TextLine[]): number {
  return lines.reduce((height, { below }) => height + (below ? 2 : 1) * LINE, 0);
}

/** Returns the size of a state's own text: its name, notes and lines. */
export function measureStateText({ name, notes, lines }: Pick<Box, "name" | "notes" | "lines">): {
  width: number;
  height: number;
} {
  const widths = [measureText(name, FONT.name * 1.06), measureText(notes.join(" · "), FONT.note), linesWidth(lines)];
  return {
    width: 2 * PADDING + Math.max(...widths),
    height: HEADING + (notes.length > 0 ? NOTES : 0) + (lines.length > 0 ? linesHeight(lines) + 12 : 4),
  };
}
