import type { JSX } from "preact";

/** The SVG path of each icon, drawn as strokes on a grid of 12 by 12. */
const ICONS = {
  task: "M3 1.8v8.4L10 6z",
  stream: "M1 6c1.2-4 2.3-4 3.3 0s2.2 4 3.4 0S9.9 2 11 6",
  machine: "M1 1.5h4.5v3.5H1zM6.5 7H11v3.5H6.5zM3.2 5v3.8h3.3",
  child: "M6 1l4.5 2.5v5L6 11 1.5 8.5v-5zM1.5 3.5 6 6l4.5-2.5M6 6v5",
  send: "M11 1 1 5l4 2 2 4zM11 1 5 7",
  command: "M6.8 1 2.2 6.8h3.4L5.2 11l4.6-5.8H6.4z",
  held: "M6 1.2 10.8 6 6 10.8 1.2 6z",
  event: "M1.5 6h9M7 2.5 10.5 6 7 9.5",
  done: "M1.8 6.4l2.8 2.8 5.6-6.4",
  ready: "M6 1a5 5 0 1 0 0 10A5 5 0 0 0 6 1zM3.8 6.2l1.6 1.6 2.9-3.3",
  error: "M2.5 2.5l7 7M9.5 2.5l-7 7",
  after: "M6 1.2a4.8 4.8 0 1 0 0 9.6 4.8 4.8 0 0 0 0-9.6zM6 3.5V6l1.8 1.3",
  schedule: "M1.5 2.5h9v8h-9zM1.5 5h9M4 1v2.5M8 1v2.5",
  always: "M2 2.5 5.5 6 2 9.5M6.5 2.5 10 6 6.5 9.5",
  again: "M10 6a4 4 0 1 1-1.4-3M10 1v2.6H7.4",
  warning: "M6 1.3 11.2 10.5H.8zM6 5v2.4M6 8.9v.1",
  stop: "M4 1h4l3 3v4l-3 3H4L1 8V4zM6 3.7v2.8M6 8.3v.1",
  pause: "M4 2v8M8 2v8",
  unplugged: "M6 1.2a4.8 4.8 0 1 0 0 9.6 4.8 4.8 0 0 0 0-9.6zM2.6 9.4l6.8-6.8",
  close: "M3 3l6 6M9 3 3 9",
  dots: "M2 6v.1M6 6v.1M10 6v.1",
  plus: "M6 2v8M2 6h8",
  minus: "M2 6h8",
  fit: "M1.5 4.5v-3h3M7.5 1.5h3v3M10.5 7.5v3h-3M4.5 10.5h-3v-3",
  left: "M7.5 2 3.5 6l4 4",
  right: "M4.5 2l4 4-4 4",
  download: "M6 1.5v6M3.3 5 6 7.7 8.7 5M2 10.5h8",
  lock: "M2.5 5.5h7v5h-7zM4 5.5V3.5a2 2 0 0 1 4 0v2",
  theme: "M6 1.2a4.8 4.8 0 1 0 0 9.6 4.8 4.8 0 0 0 0-9.6zM6 1.2v9.6M6 4h4.3M6 6h4.8M6 8h4.3",
} as const;

export type IconName = keyof typeof ICONS;

export function Glyph({ name, x = 0, y = 0 }: { name: IconName; x?: number; y?: number }): JSX.Element {
  return <path class={`glyph glyph-${name}`} d={ICONS[name]} transform={`translate(${x} ${y})`} />;
}
