import type { JSX } from "preact";
import { Glyph } from "../chart/icons.tsx";
import { FONT, PADDING, measureText } from "../chart/metrics.ts";
import type { Box } from "../chart/shapes.ts";

export interface Badge {
  text: string;
  troubled: boolean;
}

/** Draws a state's badges, leftwards from its upper right corner. */
export function Badges({ box, badges }: { box: Box; badges: readonly Badge[] }): JSX.Element | null {
  if (badges.length === 0) return null;
  let left = 13;
  return (
    <g transform={`translate(${box.x + box.width} ${box.y})`} aria-hidden="true" data-badge={box.path}>
      <g class="badge">
        {badges.map(({ text, troubled }) => {
          const icon = troubled ? 14 : 0;
          const width = 12 + icon + text.length * 7;
          left -= width + 3;
          return (
            <g transform={`translate(${left} -15)`}>
              <rect class={troubled ? "badge-trouble" : "badge-count"} width={width} height={19} rx={9.5} />
              {troubled && <Glyph name="warning" x={6} y={3} />}
              <text x={(icon + width) / 2} y={13.5}>
                {text}
              </text>
            </g>
          );
        })}
      </g>
    </g>
  );
}

/** A state's name in large type, which replaces its text when the chart is zoomed out. */
export function LargeName({ box: { x, y, width, height, name, shape } }: { box: Box }): JSX.Element | null {
  if (shape === "history") return null;
  const size = Math.min(24, ((width - PADDING) / measureText(name, FONT.name)) * FONT.name);
  const simple = shape === "state" || shape === "final";
  return (
    <text
      class={simple ? "large-name" : "large-name heading"}
      x={simple ? x + width / 2 : x + PADDING / 2}
      y={simple ? y + height / 2 : y + 17}
      style={{ fontSize: `${size}px` }}
    >
      {name}
    </text>
  );
}
