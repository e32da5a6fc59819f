import type { ComponentChildren, JSX } from "preact";
import { Glyph } from "./icons.tsx";
import { BRIEF, HEADING, ICON, LABEL_PADDING, LINE, linesHeight, NOTES, PADDING, measureStateText } from "./metrics.ts";
import type { Arrow, Box, BriefState, TextLine, Point, ChartLayout } from "./shapes.ts";

/** What the page, or the marks of coverage, add to a drawing. */
export interface Overlay {
  /** Wraps a state, to mark it or to make it a link. */
  state?(this: void, box: Box, drawn: JSX.Element): ComponentChildren;
  /** The class of a transition's line and label. */
  arrow?(this: void, arrow: Arrow): string;
}

/** Draws a laid-out chart, as the content of an `svg` element. The page and `kubactor diagram` both use it. */
export function Drawing({ layout, overlay = {} }: { layout: ChartLayout; overlay?: Overlay }): JSX.Element {
  const { state = (_, drawn) => drawn, arrow: classOf = () => "" } = overlay;
  return (
    <>
      {layout.sections?.map(({ name, role, x, y, width, height }) => (
        <g class={`section section-${role}`} transform={`translate(${x} ${y})`}>
          <rect width={width} height={height} rx={10} />
          <text x={width - 10} y={16}>
            {name}
          </text>
        </g>
      ))}
      {layout.boxes.map((box) => state(box, box.brief ? <Brief box={box} {...box.brief} /> : <State box={box} />))}
      {layout.arrows.map((arrow) => (
        <g class={["arrow", arrow.role, classOf(arrow)].filter(Boolean).join(" ")}>
          <ArrowPath arrow={arrow} />
        </g>
      ))}
      {layout.arrows.map((arrow) => arrow.label && <Label label={arrow.label} marks={classOf(arrow)} />)}
    </>
  );
}

function Label({ label, marks }: { label: NonNullable<Arrow["label"]>; marks: string }): JSX.Element {
  const { x, y, width, height, lines, plain, tie } = label;
  const padding = (height - linesHeight(lines)) / 2;
  return (
    <g class={["label", plain && "plain", marks].filter(Boolean).join(" ")} transform={`translate(${x} ${y})`}>
      {tie && <path class="route" d={`M0 ${height / 2}h${-tie}`} />}
      <rect width={width} height={height} rx={height > 30 ? 8 : height / 2} />
      <Lines lines={lines} x={Math.min(LABEL_PADDING, padding + 4)} y={padding} />
    </g>
  );
}

function Brief({ box, icon, title, inner }: { box: Box } & BriefState): JSX.Element {
  const { x, y, width, height, shape, name } = box;
  return (
    <g class={`state brief ${shape}${icon ? ` shows-${icon}` : ""}`} transform={`translate(${x} ${y})`}>
      <title>{title}</title>
      <rect class="frame" width={width} height={height} rx={7} />
      {shape === "final" && <rect class="inner" x={3} y={3} width={width - 6} height={height - 6} rx={4} />}
      {icon && <Glyph name={icon} x={10} y={BRIEF / 2 - 6} />}
      <text class="name" x={icon ? 29 : 11} y={18.5}>
        {name}
      </text>
      {inner && !inner.open && (
        <text class="inner-count" x={width - 18} y={18}>
          {`+${inner.count}`}
        </text>
      )}
    </g>
  );
}

function State({ box }: { box: Box }): JSX.Element {
  const { x, y, width, height, shape, name, notes, lines } = box;
  const tone = ["ready", "stalled"].find((tag) => notes.includes(tag));
  const rule = HEADING + (notes.length > 0 ? NOTES : 0);
  return (
    <g
      class={`state ${shape}${box.path === "" && shape !== "state" ? " root" : ""}${tone ? ` tagged-${tone}` : ""}`}
      transform={`translate(${x} ${y})`}
    >
      <rect class="frame" width={width} height={height} rx={shape === "history" ? width / 2 : 9} />
      {shape === "final" && <rect class="inner" x={3} y={3} width={width - 6} height={height - 6} rx={6} />}
      <text class="name" x={shape === "history" ? width / 2 : PADDING} y={shape === "history" ? 22 : 23}>
        {name}
      </text>
      {notes.length > 0 && (
        <text class="notes" x={PADDING} y={HEADING + 6}>
          {notes.join(" · ")}
        </text>
      )}
      {lines.length > 0 && (
        <>
          <path class="rule" d={`M1 ${rule}H${(shape === "state" ? width : measureStateText(box).width) - 1}`} />
          <Lines lines={lines} x={PADDING} y={rule + 6} />
        </>
      )}
    </g>
  );
}

function Lines({ lines, x, y }: { lines: TextLine[] } & Point): JSX.Element {
  return (
    <>
      {lines.map(({ icon, text, guard, below, title, unreached }, index) => {
        const top = y + linesHeight(lines.slice(0, index));
        return (
          <g class={`line line-${icon}${unreached ? " unreached" : ""}`}>
            <title>{title}</title>
            <Glyph name={icon} x={x} y={top + 3} />
            <text x={x + ICON} y={top + 13}>
              {guard && !below ? `${text} ` : text}
              {guard && (
                <tspan class="guard" {...(below && { x: x + ICON, dy: LINE - 2 })}>
                  {guard}
                </tspan>
              )}
            </text>
          </g>
        );
      })}
    </>
  );
}

const CORNER = 8;
const HEAD = 8;

export function ArrowPath({ arrow: { points, source, role } }: { arrow: Arrow }): JSX.Element | null {
  const [first, before, last] = [points[0], points.at(-2), points.at(-1)];
  if (!first || !before || !last) return null;
  const base = towards(last, before, HEAD);
  const [across, down] = [(last.y - base.y) / 2, (base.x - last.x) / 2];
  const corners = points.slice(1, -1).map((corner, index) => {
    const [from, to] = [points[index] as Point, points[index + 2] as Point];
    const radius = Math.min(CORNER, distance(from, corner) / 2, distance(corner, to) / 2);
    return `L${formatPoint(towards(corner, from, radius))}Q${formatPoint(corner)} ${formatPoint(towards(corner, to, radius))}`;
  });
  const wing = (side: number): string => formatPoint({ x: base.x + side * across, y: base.y + side * down });
  const start = towards(first, points[1] as Point, -5);
  return (
    <>
      {source === undefined && <circle class="start" cx={start.x} cy={start.y} r={5} />}
      <path class="route" d={`M${formatPoint(first)}${corners.join("")}L${formatPoint(base)}`} />
      {role === "several" && <circle class="origin" cx={first.x} cy={first.y - (points.length > 2 ? 0 : 2)} r={4} />}
      <path class="head" d={`M${formatPoint(last)}L${wing(1)}L${wing(-1)}z`} />
    </>
  );
}

function distance(a: Point, b: Point): number {
  return Math.hypot(a.x - b.x, a.y - b.y);
}

function towards(from: Point, to: Point, length: number): Point {
  const share = length / (distance(from, to) || 1);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function formatPoint({ x, y }: Point): string {
  return `${Number(x.toFixed(1))} ${Number(y.toFixed(1))}`;
}
