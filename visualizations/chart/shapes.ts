import type { IconName } from "./icons.tsx";

// The shapes of a chart that has been laid out. Coordinates are absolute, in pixels.

export interface Point {
  x: number;
  y: number;
}

export interface Rectangle extends Point {
  width: number;
  height: number;
}

/** A task or a transition, in words. */
export interface TextLine {
  icon: IconName;
  text: string;
  /** The guard in brackets. It is drawn beside the text or, if that would be too wide, `below` it. */
  guard?: string | undefined;
  below?: boolean;
  /** The full text for a tooltip, since `text` and `guard` may be cut short. */
  title: string;
  /** Identifies the transition, if the line is one. See `transitionKey`. */
  key?: string;
}

export interface Box extends Rectangle {
  /** For a state of a child machine, it begins with that machine's name. See `toChartPath`. */
  path: string;
  name: string;
  shape: "state" | "final" | "history" | "group" | "parallel" | "region";
  /** The state's tags, and notes such as `final` and `clean-up`. */
  notes: string[];
  /** The state's tasks, and its transitions that lead to no other state. */
  lines: TextLine[];
}

export interface Arrow {
  points: Point[];
  /** The paths of its ends. An arrow to an initial state has no source. */
  source: string | undefined;
  target: string;
  label?: (Rectangle & { lines: TextLine[] }) | undefined;
}

export interface ChartLayout {
  title: string;
  width: number;
  height: number;
  /** Each box comes before the boxes inside it. */
  boxes: Box[];
  arrows: Arrow[];
}

/** Names the transition at `index` among those of a state. */
export function transitionKey(path: string, index: number): string {
  return `${index}:${path}`;
}
