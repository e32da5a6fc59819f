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
  /** No run of a test has taken the transition. */
  unreached?: boolean;
}

export interface Box extends Rectangle {
  /** For a state of a child machine, it begins with that machine's name. See `toChartPath`. */
  path: string;
  name: string;
  shape: "state" | "final" | "history" | "group" | "parallel" | "region" | "operand";
  /** The state's tags, and notes such as `final` and `clean-up`. */
  notes: string[];
  /** The state's tasks, and its transitions that lead to no other state. */
  lines: TextLine[];
  /** Present if the state is drawn as in the overview: on one line, with neither `notes` nor `lines`. */
  brief?: BriefState;
}

export interface BriefState {
  icon: IconName | undefined;
  /** The tooltip. */
  title: string;
  /** Present if the state can be opened and closed. `count` is the number of states directly inside it. */
  inner?: { count: number; open: boolean } | undefined;
}

/** The backdrop and the heading of the states that are set beside the main path. */
export interface Section extends Rectangle {
  name: string;
  role: "failure" | "deletion" | "other" | "machine";
}

export interface Arrow {
  points: Point[];
  /** The paths of its ends. An arrow to an initial state has no source. */
  source: string | undefined;
  target: string;
  /** A `plain` label has no frame. `tie` is the length of a line that leads to it from the left. */
  label?: (Rectangle & { lines: TextLine[]; plain?: boolean; tie?: number | undefined }) | undefined;
  /** The keys of its transitions, if `label` does not have them all. */
  keys?: string[];
  /** It is part of the `main` path, stands for arrows from `several` states, or is a `dependency` between operands. */
  role?: "main" | "several" | "dependency" | undefined;
}

export interface ChartLayout {
  title: string;
  width: number;
  height: number;
  /** Each box comes before the boxes inside it. */
  boxes: Box[];
  arrows: Arrow[];
  sections?: Section[];
  /** Whether some transitions between its boxes have no arrow. */
  partial?: boolean;
}

/** Boxes and arrows that have their places within a rectangle at the origin. */
export type Tile = Omit<ChartLayout, "title">;

/** Names the transition at `index` among those of a state. */
export function transitionKey(path: string, index: number): string {
  return `${index}:${path}`;
}
