import type { JSX } from "preact";
import { Glyph } from "../../chart/icons.tsx";
import { BRIEF, FONT, PADDING, measureText } from "../../chart/metrics.ts";
import type { Box } from "../../chart/shapes.ts";
import type { ChartFinding } from "../../protocol/diagnostics.ts";
import { type Badge, formatFinding } from "./marks.ts";

const BADGE_ICON = 14;

function measureBadge({ text, troubled }: Badge): number {
  return 12 + (troubled ? BADGE_ICON : 0) + text.length * 7;
}

/** Draws a state's badges, leftwards from its upper right corner or, if they fit, from the end of its one line. */
export function Badges({ box, badges }: { box: Box; badges: readonly Badge[] }): JSX.Element | null {
  if (badges.length === 0) return null;
  const end = box.brief?.inner ? -31 : -2;
  const room = box.width + end - measureText(box.name, FONT.brief) - (box.brief?.icon ? 29 : 11);
  const isInline = box.brief !== undefined && badges.reduce((sum, badge) => sum + measureBadge(badge) + 3, 0) <= room;
  let left = isInline ? end : 13;
  const y = box.y + (isInline ? 19.5 : box.brief ? 3 : 0);
  return (
    <g transform={`translate(${box.x + box.width} ${y})`} aria-hidden="true" data-badge={box.path}>
      <g class="badge">
        {badges.map(({ text, troubled }) => {
          const icon = troubled ? BADGE_ICON : 0;
          const width = measureBadge({ text, troubled });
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

/** Marks a state that `verify` has findings about, on its upper left corner. */
export function FindingMarker({ box, findings }: { box: Box; findings: readonly ChartFinding[] }): JSX.Element | null {
  if (findings.length === 0) return null;
  return (
    <g class="finding" transform={`translate(${box.x} ${box.y})`} aria-hidden="true" data-finding={box.path}>
      <g>
        <title>{findings.map(formatFinding).join("\n")}</title>
        <circle r={10} />
        <Glyph name="warning" x={-6} y={-6.5} />
      </g>
    </g>
  );
}

/** Opens or closes a state of the overview that has others inside it. */
export function OpenButton(props: {
  box: Box;
  onOpen(this: void, path: string, open: boolean): void;
  onFocus(this: void): void;
}): JSX.Element | null {
  const { path, name, x, y, width, brief } = props.box;
  if (!brief?.inner) return null;
  const { open, count } = brief.inner;
  const label = `${open ? "Close" : "Open"} ${path || name}`;
  return (
    <g class="opener" transform={`translate(${x + width - 31} ${y + 3})`}>
      <g
        aria-label={label}
        aria-expanded={open}
        onFocus={(event) => event.currentTarget.matches(":focus-visible") && props.onFocus()}
        {...toButton(() => props.onOpen(path, !open))}
      >
        <title>{label}</title>
        <rect width={28} height={BRIEF - 6} rx={5} />
      </g>
      {open ? (
        <Glyph name="minus" x={8} y={5} />
      ) : (
        <text x={14} y={15} aria-hidden="true">
          {count > 99 ? "+" : `+${count}`}
        </text>
      )}
    </g>
  );
}

interface ButtonAttributes {
  role: "button";
  tabindex: number;
  onClick(this: void): void;
  onKeyDown(this: void, event: KeyboardEvent): void;
}

/** Makes an SVG element act as a button. */
export function toButton(press: () => void): ButtonAttributes {
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    press();
  };
  return { role: "button", tabindex: 0, onClick: press, onKeyDown };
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
