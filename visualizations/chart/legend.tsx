import type { JSX } from "preact";
import { ArrowPath } from "./drawing.tsx";
import { Glyph, type IconName } from "./icons.tsx";
import type { Arrow, ChartLayout } from "./shapes.ts";

/** One symbol and its meaning. The symbol is SVG content of the given `width`, and 14 pixels high. */
export interface LegendEntry {
  symbol: JSX.Element | undefined;
  width: number;
  text: string;
}

const ICON_MEANINGS: Partial<Record<IconName, string>> = {
  command: "A command",
  held: "A change in the cluster",
  task: "Runs a task",
  done: "Its work has ended",
  error: "Its work has failed",
  always: "As soon as it holds",
  after: "A timer",
  schedule: "A schedule",
  stream: "Listens to a stream",
  child: "Waits for a child resource",
  machine: "A child machine",
  lock: "A permit",
  send: "Sends commands",
  again: "The state before",
  ready: "Ready",
  stop: "Stalled",
};

const ARROW_MEANINGS: Record<NonNullable<Arrow["role"]>, string> = {
  main: "The main path",
  several: "From several states",
  dependency: "Order of operands",
};

/** Explains the symbols that a layout uses, and no others. */
export function listLegend({ boxes, arrows }: ChartLayout): LegendEntry[] {
  const lines = [...boxes, ...arrows.flatMap(({ label }) => label ?? [])].flatMap((one) => one.lines);
  const icons = new Set([...lines.map(({ icon }) => icon), ...boxes.map(({ brief }) => brief?.icon)]);
  const roles = new Set(arrows.map(({ role }) => role));
  const toText = (symbol: string, text: string, width: number): LegendEntry => ({
    symbol: (
      <text class="inner-count" x={width / 2} y={11}>
        {symbol}
      </text>
    ),
    width,
    text,
  });
  return [
    ...(Object.entries(ARROW_MEANINGS) as [Arrow["role"], string][])
      .filter(([role]) => roles.has(role))
      .map(([role, text]) => ({ symbol: <SampleArrow role={role} />, width: 24, text })),
    ...(Object.entries(ICON_MEANINGS) as [IconName, string][])
      .filter(([icon]) => icons.has(icon))
      .map(([icon, text]) => ({ symbol: <Glyph name={icon} x={1} y={1} />, width: 14, text })),
    ...(lines.some(({ guard }) => guard) ? [toText("[…]", "Only if", 22)] : []),
    ...(lines.some(({ text }) => text.endsWith("↻")) ? [toText("↻", "To the same state", 14)] : []),
    ...(boxes.some(({ brief }) => brief?.inner?.open === false) ? [toText("+3", "States inside", 18)] : []),
  ];
}

function SampleArrow({ role }: Pick<Arrow, "role">): JSX.Element {
  const points = [5, 12, 24].map((x) => ({ x, y: 7 }));
  return (
    <g class={`sample ${role}`}>
      <ArrowPath arrow={{ source: "", target: "", points, role }} />
    </g>
  );
}
